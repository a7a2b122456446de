import logging
import os
import sys
import tempfile

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Runs are signed with this secret, and never with the user's own.
os.environ["HER_SECRET_FILE"] = f"{(SECRETS := tempfile.TemporaryDirectory()).name}/secret"

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers")
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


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
