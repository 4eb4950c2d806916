"""The two ways in which a command fails."""


class InputError(ValueError):
    """The user's input is wrong. The message names the cause and what is allowed. Exit status 2."""


class RunError(RuntimeError):
    """A build or a run failed. Exit status 1."""
