import os
import subprocess

import pytest

from src.server.running_server import running_server


@pytest.fixture(scope="session")
def assay(programs):
    """Runs one command to its end."""

    def run(*arguments, env=None, stdin="", status=0):
        done = subprocess.run(
            [programs / "assay", *map(str, arguments)],
            input=stdin.encode(),
            capture_output=True,
            env=env or os.environ,
            timeout=120,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def refusal(assay):
    """Gives the one sentence with which a command must fail."""

    def run(*arguments, env=None):
        done = assay(*arguments, env=env, status=2)
        last = done.stderr.splitlines()[-1]
        assert done.stdout == ""
        assert last.startswith("assay: ")
        assert last.endswith(".")
        return last

    return run


@pytest.fixture(scope="session")
def serve(programs):
    return lambda model, *flags, **options: running_server(programs / "assay", model, *flags, **options)
