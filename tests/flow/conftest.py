import pytest

from podlink.transport import SCHEDULERS
from podlink_cli.main import main
from podlink_flow import plugins


@pytest.fixture
def podlink(capsys, monkeypatch):
    """Runs the command in this process, and returns its status, stdout and stderr."""
    monkeypatch.delenv("PODLINK_DEBUG", raising=False)
    monkeypatch.setattr(plugins, "_loaded", {})
    schedulers = dict(SCHEDULERS)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    yield run
    SCHEDULERS.clear()
    SCHEDULERS.update(schedulers)
