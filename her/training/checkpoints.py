"""Saving and restoring all of training.

`latest` holds everything but the replay buffers, and lists the segments that hold those. A segment
has only the rows that were added since the one before, so a save costs the same however full the
buffers are. Replacing `latest` is the one step that commits a save.
"""

from pathlib import Path

import numpy as np

from her import storage
from her.core import Array, State
from her.errors import HerError
from her.formats.run_folder import RunFolder
from her.parallel import Parallel
from her.replay.buffer import EpisodeBuffer, split_rows
from her.training.algorithm import Algorithm


class Checkpoints:
    """All ranks call every method. Rank 0 alone touches the folder."""

    def __init__(self, folder: RunFolder, algorithm: Algorithm, parallel: Parallel) -> None:
        self._folder, self._algorithm, self._parallel = folder, algorithm, parallel
        self._segments: list[State] = []  # each one's number, and every rank's `rows_added` then
        self._saved_rows = 0

    def save(self, policy: State, run: State) -> None:
        """`policy` makes the file a policy too, and `run` is the loop's own state."""
        buffer = self._algorithm.buffer
        own: State = {"algorithm": self._algorithm.local_state()}
        new_rows = None
        if buffer is not None:
            own["buffer"] = [buffer.capacity, buffer.rows_held, buffer.rows_added]
            new_rows = buffer.newest(buffer.rows_added - self._saved_rows)
            self._saved_rows = buffer.rows_added
        gathered = self._parallel.gather_to_first((own, new_rows))
        if self._parallel.rank > 0:
            return
        ranks = [own for own, _ in gathered]
        if buffer is not None:
            self._add_segment([rows for _, rows in gathered], [own["buffer"] for own in ranks])
        training = {
            "run": run,
            "shared": self._algorithm.shared_state(),
            "ranks": ranks,
            "segments": self._segments,
        }
        storage.save(
            self._folder.checkpoint("latest"), "checkpoint", policy | {"training": training}
        )
        wanted = {_segment_path(self._folder, segment).name for segment in self._segments}
        for path in self._folder.replay.glob("segment-*"):
            if path.name not in wanted:
                path.unlink()

    def _add_segment(self, rows: list[Array | None], buffers: list[list[int]]) -> None:
        if not any(part is not None and len(part) for part in rows):
            return
        number = self._segments[-1]["number"] + 1 if self._segments else 0
        segment = {"number": number, "ends": [added for _, _, added in buffers]}
        storage.save(_segment_path(self._folder, segment), "replay segment", {"rows": rows})
        oldest = [added - held for _, held, added in buffers]

        def in_use(old: State) -> bool:
            same_ranks = len(old["ends"]) == len(oldest)
            return same_ranks and bool(np.greater(old["ends"], oldest).any())

        self._segments = [*filter(in_use, self._segments), segment]

    def restore(self, training: State) -> None:
        """Load what `save` put under "training". The number of ranks may have changed."""
        algorithm, parallel, ranks = self._algorithm, self._parallel, training["ranks"]
        self._segments = training["segments"]
        if algorithm.buffer is not None:
            self._restore_buffer(algorithm.buffer, training)
        states = [rank["algorithm"] for rank in ranks]
        if len(ranks) == parallel.size:
            algorithm.load(training["shared"], states[parallel.rank])
        else:
            algorithm.adopt(training["shared"], states[0], states[parallel.rank :: parallel.size])

    def _restore_buffer(self, buffer: EpisodeBuffer, training: State) -> None:
        parallel, ranks = self._parallel, training["ranks"]
        stored = read_replay(self._folder, training) if parallel.rank == 0 else []
        if len(ranks) == parallel.size:
            capacity, _, self._saved_rows = ranks[parallel.rank]["buffer"]
            rows = parallel.scatter([part if len(part) else buffer.newest(0) for part in stored])
            buffer.refill(rows, max(capacity, buffer.capacity), self._saved_rows)
            return
        # Deal the episodes out anew, oldest first. The next save writes them all.
        aged = [(i, episode) for part in stored for i, episode in enumerate(split_rows(part))]
        episodes = [episode for _, episode in sorted(aged, key=lambda pair: pair[0])]
        hands = [episodes[rank :: parallel.size] for rank in range(parallel.size)]
        rows = parallel.scatter([np.concatenate([buffer.newest(0), *hand]) for hand in hands])
        running = training["run"]["running_rows"] * len(ranks)  # room for unfinished episodes
        buffer.refill(rows, max(buffer.capacity, len(rows) + running), len(rows))


def read_replay(folder: RunFolder, training: State) -> list[Array]:
    """The rows that each rank's buffer held when `training` was saved."""
    if "buffer" not in training["ranks"][0]:
        raise HerError(f"The run in {folder.path} kept no replay buffer.")
    segments = [
        storage.load(_segment_path(folder, segment), "replay segment")["rows"]
        for segment in training["segments"]
    ]
    held = [rank["buffer"][1] for rank in training["ranks"]]
    empty = np.zeros(0, [("t", np.int32), ("left", np.int32)])
    return [
        np.concatenate([rows[rank] for rows in segments])[-count:] if count else empty
        for rank, count in enumerate(held)
    ]


def _segment_path(folder: RunFolder, segment: State) -> Path:
    return folder.replay / f"segment-{int(segment['number']):06d}.npz"
