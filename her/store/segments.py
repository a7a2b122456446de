"""The replay buffers on disk. They are written and read in pieces, so no second copy is made.

A segment is a file with some rows of every rank's buffer. A checkpoint lists its segments, oldest
first. Each entry has the segment's `number`, and its `ends`: for every rank, how many rows that
buffer had been given in all, up to the segment's last. It also has the file's `checksum`.
Beside the rows, the file has the `frames` that they name.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from her.core.data import Array, Episode, State
from her.core.errors import HerError
from her.core.frames import Frames
from her.core.observations import Observations
from her.core.spec import EnvSpec
from her.replay.buffer import split_rows, to_episode
from her.store import archive, migrate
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
        return archive.is_whole(path) and segment["checksum"] in (None, archive.checksum(path))

    return [segment for segment in training["segments"] if not is_sound(segment)]


def stored_episodes(
    folder: RunFolder, training: State, rank: int, layout: Observations
) -> Iterator[Stored]:
    """Each episode that a rank's buffer held, oldest first.

    Where the list of segments has a gap, the episodes that reach into it are left out.
    """
    _, held, added = training["ranks"][rank]["buffer"]
    unfinished: list[Stored] = []  # the start of an episode that goes on in the next piece
    previous_end = None
    for segment in training["segments"] if held else ():
        content = archive.load(segment_path(folder, segment), KIND, lazy=True)
        stored, frames = content["rows"][rank], Frames(map(archive.whole, content["frames"][rank]))
        start = segment["ends"][rank] - len(stored)
        if start != previous_end:
            unfinished = []
        previous_end = segment["ends"][rank]
        for piece in stored.pieces(skip=max(0, added - held - start)):
            new = np.array(migrate.rows(piece, segment))
            layout.renumber(frames, new["o"], new["g"], new["ag"])
            begun, unfinished = unfinished, []
            for rows in split_rows(np.concatenate([*(part.rows for part in begun), new])):
                episode = Stored(rows, layout.frames_in(rows["o"], rows["g"], rows["ag"]))
                if rows["left"][-1] == 0:
                    yield episode
                else:
                    unfinished = [episode]


def dealt_episodes(
    folder: RunFolder, training: State, ranks: int, layout: Observations
) -> Iterator[tuple[int, Stored]]:
    """Each stored episode, with the one of `ranks` ranks that gets it.

    With as many ranks as before, each gets its own. Otherwise they take turns, oldest first.
    """
    streams = [
        stored_episodes(folder, training, rank, layout) for rank in range(len(training["ranks"]))
    ]
    turns = itertools.cycle(range(ranks))
    for equally_old in itertools.zip_longest(*streams):
        for owner, episode in enumerate(equally_old):
            if episode is not None:
                yield owner if ranks == len(streams) else next(turns), episode


def read_replay(folder: RunFolder, latest: State) -> list[Episode]:
    """The episodes that the buffers held when the checkpoint was saved, rank after rank."""
    training, layout = (
        latest["training"],
        EnvSpec.from_state(latest["members"][0]["spec"]).observations,
    )
    if "buffer" not in training["ranks"][0]:
        raise HerError(f"The run in {folder.path} kept no replay buffer.")
    return [
        to_episode(*stored)
        for rank in range(len(training["ranks"]))
        for stored in stored_episodes(folder, training, rank, layout)
    ]
