"""HER_TEST_KERNELS names a folder of other builds to test."""

import os
from pathlib import Path

import pytest

from her.kernels import build, library

FOLDER = Path(os.environ.get("HER_TEST_KERNELS", build.FOLDER))


@pytest.fixture(scope="module", params=library.supported())
def kernels(request):
    return library.Library(FOLDER / build.library_name(request.param))
