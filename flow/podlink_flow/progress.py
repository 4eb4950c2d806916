"""Progress of long work. It goes to the logger ``podlink``, which the command shows on stderr."""

import logging

LOGGER = logging.getLogger("podlink")


def step(message: str) -> None:
    """Announces a step that takes a while, such as a build."""
    LOGGER.info(message)


def update(message: str) -> None:
    """Says how far the present step is. Each update replaces the last, so call it freely."""
    LOGGER.info(message, extra={"transient": True})
