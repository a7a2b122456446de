"""Reading text, and writing files safely."""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

from her.core.errors import HerError

PICTURES = ".png", ".svg", ".pdf"


def read_text(path: Path) -> str:
    """A file that somebody may have saved with an editor or a spreadsheet."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise HerError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise HerError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def check_output(key: str, path: str | Path | None, endings: Collection[str]) -> None:
    """Refuse a name that a user gave for a file, before the work that is to fill it."""
    file = Path(path or "").expanduser()
    if path and file.suffix.lower() not in endings:
        raise HerError(f"{key}={path} has no known ending. Use {' or '.join(endings)}.")
    if path and (file.is_dir() or file.name == "progress.csv"):
        what = "is a folder" if file.is_dir() else "could overwrite a run's own log"
        raise HerError(f"{key}={path} {what}. Choose another name.")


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
