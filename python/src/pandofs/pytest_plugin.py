"""The fixture `pandofs_branch`: a fresh branch of a prepared directory for each test."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest

from . import branch, remove


def pytest_addoption(parser: pytest.Parser) -> None:
    purpose = "the directory on a pandofs mount that the fixture pandofs_branch copies"
    parser.addoption("--pandofs-base", metavar="DIR", help=purpose)
    parser.addini("pandofs_base", purpose)


@pytest.fixture(scope="session")
def pandofs_base(pytestconfig: pytest.Config) -> Path:
    """The prepared directory. Name it with --pandofs-base or the setting pandofs_base, or override this fixture."""
    if given := pytestconfig.getoption("--pandofs-base"):
        return Path(pytestconfig.invocation_params.dir, given)
    if configured := pytestconfig.getini("pandofs_base"):
        return Path(pytestconfig.rootpath, configured)
    pytest.fail("name the prepared directory with --pandofs-base, or with the setting pandofs_base", pytrace=False)


@pytest.fixture
def pandofs_branch(pandofs_base: Path) -> Iterator[Path]:
    """A branch of `pandofs_base` that lies beside it, and goes when the test ends."""
    base = Path(pandofs_base).resolve()
    home = base if base.is_mount() else base.parent
    # If pytest is killed, the server removes the branch.
    made = branch(base, home / f"pytest-{uuid.uuid4().hex}", expire="1 day", labels={"made-by": "pytest"})
    yield made
    remove(made, force=True)
