"""The replay buffers on disk. They are written and read in pieces, so no second copy is made.

A segment is a file with some rows of every rank's buffer. A checkpoint lists its segments, oldest
first. Each entry has the segment's `number`, and its `ends`: for every rank, how many rows that
buffer had been given in all, up to the segment's last. From format 2 on, it has a `checksum`,
and the file has the `frames` of its rows.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from her.core.data import Array, Episode, State
from her.core.errors import HerError
from her.core.frames import Frames
from her.replay.buffer import split_rows, to_episode
from her.store import archive
from her.store.run_folder import RunFolder

KIND = "replay segment"


class Stored(NamedTuple):
    """An episode as the buffer holds it."""

    rows: Array
    frames: Frames


def segment_path(folder: RunFolder, segment: State) -> Path:
    return folder.replay / f"segment-{int(segment['number']):06d}.npz"


def lost_segments(folder: RunFolder, training: State) -> list[State]:
    """Those of the checkpoint's segments that are missing, damaged or another run's."""

    def is_sound(segment: State) -> bool:
        path = segment_path(folder, segment)
        return archive.is_whole(path) and segment.get("checksum") in (None, archive.checksum(path))

    return [segment for segment in training["segments"] if not is_sound(segment)]


def stored_episodes(folder: RunFolder, training: State, rank: int) -> Iterator[Stored]:
    """Each episode that a rank's buffer held, oldest first.

    Where the list of segments has a gap, the episodes that reach into it are left out.
    """
    _, held, added = training["ranks"][rank]["buffer"]
    unfinished: list[Array] = []  # the start of an episode that goes on in the next piece
    previous_end, frames = None, Frames()
    for segment in training["segments"] if held else ():
        content = archive.load(segment_path(folder, segment), KIND, lazy=True)
        stored, new = content["rows"][rank], content["frames"][rank] if "frames" in content else []
        frames = _named_by(unfinished, frames) | Frames.from_state(array.whole() for array in new)
        start = segment["ends"][rank] - len(stored)
        if start != previous_end:
            unfinished = []
        previous_end = segment["ends"][rank]
        for piece in stored.pieces(skip=max(0, added - held - start)):
            rows, unfinished = np.concatenate([*unfinished, piece]), []
            for episode in split_rows(rows):
                if episode["left"][-1] == 0:
                    yield Stored(episode, _named_by([episode], frames))
                else:
                    unfinished = [episode]


def _named_by(pieces: list[Array], frames: Frames) -> Frames:
    if not (pieces and frames):
        return Frames()
    return frames.named_in(*(rows[name] for rows in pieces for name in ("o", "g", "ag")))


def dealt_episodes(folder: RunFolder, training: State, ranks: int) -> Iterator[tuple[int, Stored]]:
    """Each stored episode, with the one of `ranks` ranks that gets it.

    With as many ranks as before, each gets its own. Otherwise they take turns, oldest first.
    """
    streams = [stored_episodes(folder, training, rank) for rank in range(len(training["ranks"]))]
    turns = itertools.cycle(range(ranks))
    for equally_old in itertools.zip_longest(*streams):
        for owner, episode in enumerate(equally_old):
            if episode is not None:
                yield owner if ranks == len(streams) else next(turns), episode


def read_replay(folder: RunFolder, training: State) -> list[Episode]:
    """The episodes that the buffers held when `training` was saved, rank after rank."""
    if "buffer" not in training["ranks"][0]:
        raise HerError(f"The run in {folder.path} kept no replay buffer.")
    return [
        to_episode(*stored)
        for rank in range(len(training["ranks"]))
        for stored in stored_episodes(folder, training, rank)
    ]
