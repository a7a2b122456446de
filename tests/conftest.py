import logging
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Runs are signed with this secret, and never with the user's own.
os.environ["HER_SECRET_FILE"] = f"{(SECRETS := tempfile.TemporaryDirectory()).name}/secret"

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers")
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="of the tests that are marked `learning`")


def pytest_collection_modifyitems(items):
    """Long tests go first, so that no core is left idle at the end."""
    marks = "xdist_group", "learning", "slow"
    items.sort(key=lambda item: [not item.get_closest_marker(mark) for mark in marks])


@pytest.fixture(scope="session")
def seed(request):
    return request.config.getoption("--seed")


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The `bin` of an environment with the wheel. Tests that use it share an `xdist_group`."""
    from installing import install

    return install(tmp_path_factory.mktemp("installed"), "wheel")


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    """Every test works in an empty folder, with datasets of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # importing a user's module adds the folder
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.delenv("HER_DEBUG", raising=False)
    yield
    logging.getLogger("her").handlers.clear()
    logging.getLogger("her").propagate = True


@pytest.fixture(autouse=True)
def _other_seed(_scratch, request, seed):
    """Recipes in the working folder reach every run, however the test starts it."""
    if seed and request.node.get_closest_marker("learning"):
        Path("conf/recipe").mkdir(parents=True)
        for recipe in ("fast", "general", "paper"):
            Path(f"conf/recipe/{recipe}.yaml").write_text(f"defaults: [{recipe}]\nseed: {seed}")


@pytest.fixture(autouse=True, scope="session")
def _no_free_core():
    """The other cores run other tests. Subprocesses would only make a run here slower."""
    with mock.patch("her.system.parallel.Parallel.cores", return_value=1):
        yield
