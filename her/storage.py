"""Versioned files that are written atomically and hold no code.

A file is a NumPy `.npz` archive. Its member `header` is JSON with the format version, the kind
of file and a tree of values, in which `{"__array__": name}` stands for another member.
"""

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from her.core import Array, State
from her.errors import HerError

FORMAT = 1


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


def save(path: Path, kind: str, content: State) -> None:
    arrays: dict[str, Any] = {}

    def extract(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        arrays[name] = np.asarray(value)
        return {"__array__": name}

    header = json.dumps({"format": FORMAT, "kind": kind, "content": content}, default=extract)
    with atomic(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(header.encode(), "u1"), **arrays)


def load(path: Path, kind: str) -> State:
    if not path.is_file():
        raise HerError(f"There is no {kind} at {path}. Check the path.")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:

            def insert(node: State) -> State | Array:
                return archive[node["__array__"]] if "__array__" in node else node

            header = json.loads(archive["header"].tobytes(), object_hook=insert)
        check_format(header["format"], path)
        found, content = header["kind"], header["content"]
    except (
        *(OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        raise HerError(
            f"{path} is damaged, or is no {kind}. Restore it from a copy, or use another one."
        ) from error
    if found != kind:
        raise HerError(f"{path} holds a {found}, not a {kind}. Check the path.")
    return content


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise HerError(
            f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade her-rl."
        )
