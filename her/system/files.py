"""Writing files safely."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from her.core.errors import HerError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into advice."""
    try:
        yield
    except OSError as error:
        raise HerError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place; files saved earlier are whole."
        ) from error


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Write `path` so that, whatever happens, it has either its old content or all of the new."""
    partial = path.with_name(path.name + ".partial")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
