"""Saving and restoring all of training.

`latest` holds everything but the replay buffers, and lists the segments that hold those. A save
writes only the rows that were added since the one before, so it costs the same however full the
buffers are. Replacing `latest` is the one step that commits a save.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from her.core.data import State
from her.core.errors import HerError
from her.replay.buffer import EpisodeBuffer
from her.store import archive
from her.store.run_folder import RunFolder
from her.store.segments import KIND, Stored, dealt_episodes, lost_segments, segment_path
from her.system.parallel import Parallel
from her.training.algorithm import Algorithm

log = logging.getLogger(__name__)

PIECE_BYTES = 2**22  # about the most of a buffer that is copied, or sent to a rank, at a time


class Checkpoints:
    """All ranks call every method. Rank 0 alone touches the folder."""

    def __init__(self, folder: RunFolder, algorithm: Algorithm, parallel: Parallel) -> None:
        self._folder, self._algorithm, self._parallel = folder, algorithm, parallel
        self._layout = algorithm.actor.spec.observations
        self._segments: list[State] = []
        self._next_number = 0
        self._saved_rows = 0  # the buffer's `rows_added` at the last save

    def save(self, policy: State, run: State) -> None:
        """`policy` makes the file a policy too, and `run` is the loop's own state."""
        buffer = self._algorithm.buffer
        own: State = {"algorithm": self._algorithm.local_state()}
        if buffer is not None:
            own["buffer"] = [buffer.capacity, buffer.rows_held, buffer.rows_added]
            self._save_new_rows(buffer)
        ranks = self._parallel.gather_to_first(own)
        if self._parallel.rank > 0:
            return
        if buffer is not None:
            # A segment is needed as long as some rank's buffer still holds one of its rows.
            dropped = [added - held for _, held, added in (rank["buffer"] for rank in ranks)]
            self._segments = [s for s in self._segments if np.greater(s["ends"], dropped).any()]
        training = {
            "run": run,
            "shared": self._algorithm.shared_state(),
            "ranks": ranks,
            "segments": self._segments,
        }
        archive.save(
            self._folder.checkpoint("latest"), "checkpoint", policy | {"training": training}
        )
        wanted = {segment_path(self._folder, segment).name for segment in self._segments}
        for path in self._folder.replay.glob("segment-*"):
            if path.name not in wanted:
                path.unlink()

    def _save_new_rows(self, buffer: EpisodeBuffer) -> None:
        start = max(self._saved_rows, buffer.rows_added - buffer.rows_held)
        per_segment = math.ceil(PIECE_BYTES / (buffer.dtype.itemsize + buffer.frame_bytes))
        new_rows = max(self._parallel.gather(buffer.rows_added - start))
        for _ in range(math.ceil(new_rows / per_segment)):
            end = min(start + per_segment, buffer.rows_added)
            own = buffer.between(start, end)
            parts = self._parallel.gather_to_first((own, buffer.frames_of(own).to_state(), end))
            start = end
            if self._parallel.rank == 0:
                rows, frames, ends = zip(*parts, strict=True)
                segment = {"number": self._next_number, "ends": list(ends)}
                path = segment_path(self._folder, segment)
                archive.save(path, KIND, {"rows": rows, "frames": frames})
                self._segments.append(segment | {"checksum": archive.checksum(path)})
                self._next_number += 1
        self._saved_rows = buffer.rows_added

    def restore(self, training: State, drop_lost_replay: bool = False) -> None:
        """Load what `save` put under "training". The number of ranks may have changed."""
        algorithm, parallel, ranks = self._algorithm, self._parallel, training["ranks"]
        if algorithm.buffer is not None:
            self._restore_buffer(algorithm.buffer, training, drop_lost_replay)
        states = [rank["algorithm"] for rank in ranks]
        if len(ranks) == parallel.size:
            algorithm.load(training["shared"], states[parallel.rank])
        else:
            algorithm.adopt(training["shared"], states[0], states[parallel.rank :: parallel.size])

    def _restore_buffer(self, buffer: EpisodeBuffer, training: State, drop_lost: bool) -> None:
        parallel, ranks, listed = self._parallel, training["ranks"], training["segments"]
        first, same_ranks = parallel.rank == 0, len(ranks) == parallel.size
        whole = parallel.broadcast(self._whole_segments(training, drop_lost) if first else [])
        training = training | {"segments": whole}
        if same_ranks:
            capacity = ranks[parallel.rank]["buffer"][0]
        else:
            running = training["run"]["running_rows"] * len(ranks)  # room for unfinished episodes
            capacity = parallel.scatter(self._rows_per_rank(training) if first else []) + running
        buffer.clear(max(capacity, buffer.capacity))

        deliveries = self._deliveries(training)
        finished: list[list[Stored] | None] = [None] * parallel.size
        while True:
            episodes = parallel.scatter(next(deliveries, finished) if first else [])
            if episodes is None:
                break
            for episode in episodes:
                if episode.frames.new_indices:  # it was sent here
                    self._layout.renumber(
                        episode.frames, *(episode.rows[k] for k in ("o", "g", "ag"))
                    )
                buffer.add(episode.rows)

        self._next_number = max((segment["number"] + 1 for segment in listed), default=0)
        if same_ranks and whole == listed:  # otherwise, the next save writes all rows anew
            self._segments = listed
            self._saved_rows = buffer.rows_added = ranks[parallel.rank]["buffer"][2]

    def _whole_segments(self, training: State, drop_lost: bool) -> list[State]:
        listed, lost = training["segments"], lost_segments(self._folder, training)
        if lost:
            cause = (
                f"There is no replay segment at {segment_path(self._folder, lost[0])}, or it is "
                f"damaged or another run's ({len(lost)} of the run's {len(listed)} are)."
            )
            if not drop_lost:
                raise HerError(
                    f"{cause} Restore it from a copy, or go on without its episodes by adding "
                    "drop_lost_replay=true"
                )
            log.warning("%s Training goes on without the lost episodes.", cause)
        return [segment for segment in listed if segment not in lost]

    def _rows_per_rank(self, training: State) -> list[int]:
        rows: Counter[int] = Counter()
        for rank, episode in dealt_episodes(
            self._folder, training, self._parallel.size, self._layout
        ):
            rows[rank] += len(episode.rows)
        return [rows[rank] for rank in range(self._parallel.size)]

    def _deliveries(self, training: State) -> Iterator[list[list[Stored] | None]]:
        """The stored episodes, a few at a time, as one list for each rank."""
        ranks = self._parallel.size
        delivery: list[list[Stored]] = [[] for _ in range(ranks)]
        size = 0
        for rank, episode in dealt_episodes(self._folder, training, ranks, self._layout):
            delivery[rank].append(episode)
            size += episode.rows.nbytes + episode.frames.nbytes
            if size >= PIECE_BYTES:
                yield list(delivery)
                delivery, size = [[] for _ in range(ranks)], 0
        yield list(delivery)
