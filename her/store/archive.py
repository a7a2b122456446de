"""Versioned files that are written atomically and hold no code.

A file is a NumPy `.npz` archive. Its member `header` is JSON with the format version, the kind
of file and a tree of values, in which `{"__array__": name}` stands for another member.
"""

import contextlib
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from her.core.data import Array, State
from her.core.errors import HerError
from her.store import migrate
from her.system.files import atomic

FORMAT = 3
READ_BYTES = 2**20  # how much of a lazily loaded array is read at a time
# What reading a damaged archive can raise.
DAMAGE = (
    *(OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, AttributeError, IndexError),
    *(zipfile.BadZipFile, zlib.error),
)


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


def load(path: Path, kind: str, lazy: bool = False) -> State:
    """With `lazy`, each array stays in the file, and a `StoredArray` stands for it."""
    if not path.is_file():
        raise HerError(f"There is no {kind} at {path}. Check the path.")
    with _reading(path, kind):
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:

            def insert(node: State) -> State | Array | StoredArray:
                if "__array__" not in node:
                    return node
                name = node["__array__"]
                return StoredArray(path, kind, name) if lazy else archive[name]

            header = json.loads(archive["header"].tobytes(), object_hook=insert)
        check_format(header["format"], path)
        found, content = header["kind"], header["content"]
        if found == kind == "checkpoint" and header["format"] < 3:
            migrate.checkpoint(content, path, lazy, load)
        elif found == kind and header["format"] < 3:
            migrate.segment(content)
    if found != kind:
        raise HerError(f"{path} holds a {found}, not a {kind}. Check the path.")
    return content


def checksum(path: Path) -> int:
    """Of an archive's content. It tells one sound file from another."""
    with zipfile.ZipFile(path) as archive:
        return zlib.crc32(str([member.CRC for member in archive.infolist()]).encode())


def is_whole(path: Path) -> bool:
    """Whether the archive is there, and matches its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except DAMAGE:
        return False


@dataclass(frozen=True)
class StoredArray:
    """An array in a file. One with a single axis can be read in pieces."""

    path: Path
    kind: str
    name: str

    def __len__(self) -> int:
        with self._open() as (_, length, _):
            return length

    def whole(self) -> Array:
        with _reading(self.path, self.kind), np.load(self.path, allow_pickle=False) as archive:
            return archive[self.name]

    def pieces(self, skip: int = 0) -> Iterator[Array]:
        """Its entries after the first `skip`, a few at a time."""
        with self._open() as (member, length, dtype):
            count = math.ceil(READ_BYTES / dtype.itemsize)
            for start in range(0, length, count):
                piece = np.frombuffer(member.read(count * dtype.itemsize), dtype)
                if start + len(piece) > skip:
                    yield piece[max(0, skip - start) :]

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], int, np.dtype[Any]]]:
        with (
            _reading(self.path, self.kind),
            zipfile.ZipFile(self.path) as archive,
            archive.open(f"{self.name}.npy") as member,
        ):
            np.lib.format.read_magic(member)
            (length,), _, dtype = np.lib.format.read_array_header_1_0(member)
            yield member, length, dtype


def whole(arrays: State) -> State:
    """With each lazily loaded array read."""
    return {k: v.whole() if isinstance(v, StoredArray) else v for k, v in arrays.items()}


@contextlib.contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise HerError(
            f"{path} is damaged, or is no {kind}. Restore it from a copy, or use another one."
        ) from error


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise HerError(
            f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade her-rl."
        )
