import pytest

from ..flow.conftest import podlink

__all__ = ["podlink"]


@pytest.fixture
def fake_tool(tmp_path, monkeypatch):
    """Makes a shell script, and names it in an environment variable."""

    def make(variable, script):
        (path := tmp_path / variable.lower()).write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        monkeypatch.setenv(variable, str(path))

    return make
