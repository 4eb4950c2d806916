"""Other programs that tests run. CI installs each."""

import shutil
import subprocess

import pytest


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def output_of(*command, cwd=None, **options):
    """All that a command prints. It must succeed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, cwd=cwd, text=True, **pipes, **options)
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout
