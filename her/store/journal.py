"""A real robot's episodes on disk, a file for each, written as it ends."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from her.core.data import Episode
from her.core.errors import HerError
from her.core.frames import Frames
from her.core.observations import Observations
from her.rollout.collector import without_frames
from her.rollout.control import Record
from her.store import archive
from her.store.run_folder import RunFolder

KIND = "robot's episode"


class Journal:
    """One thread adds episodes without waiting for the disk. Another takes them once written."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder.episodes
        self._next = max(map(_number, _files(folder)), default=-1) + 1
        self._writer = ThreadPoolExecutor(1, "her journal")
        self._pending: deque[tuple[int, Record, Future[None]]] = deque()

    def __len__(self) -> int:
        """The episodes that have yet to be taken."""
        return len(self._pending)

    def add(self, record: Record) -> None:
        written = self._writer.submit(self._write, self._next, record)
        self._pending.append((self._next, record, written))
        self._next += 1

    def take(self) -> Iterator[tuple[int, Record]]:
        """Each with its number. It counts as taken once the caller asks for the next."""
        while self._pending:
            number, record, written = self._pending[0]
            written.result()
            yield number, record
            self._pending.popleft()

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, number: int, record: Record) -> None:
        episode = record.episode
        content = {"episode": without_frames(episode), "frames": episode.frames.to_state()}
        archive.save(self._folder / f"{number:06d}.npz", KIND, record._asdict() | content)


def read_journal(folder: RunFolder, layout: Observations) -> Iterator[tuple[int, Record]]:
    """The episodes with their numbers, oldest first."""
    for path in _files(folder):
        if not archive.is_whole(path):
            raise HerError(f"{path} is damaged. Restore it, or delete it to go on without it.")
        content = archive.load(path, KIND)
        episode = Episode(**content["episode"], frames=Frames(content["frames"]))
        layout.renumber(episode.frames, episode.o, episode.g, episode.ag)
        yield _number(path), Record(episode, content["helped"], content["is_test"])


def _files(folder: RunFolder) -> list[Path]:
    return sorted((p for p in folder.episodes.glob("*.npz") if p.stem.isdecimal()), key=_number)


def _number(path: Path) -> int:
    return int(path.stem)
