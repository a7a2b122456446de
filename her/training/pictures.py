"""Pictures and videos of tests. Their failure never ends training."""

import io
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from her.core.data import Array, Metrics
from her.core.errors import HerError, describe
from her.envs.builtin.plane import Plane
from her.envs.rendering import as_gif
from her.nn.actor import Actor
from her.system.files import atomic
from her.system.parallel import Parallel
from her.training.algorithm import Algorithm
from her.training.epoch_test import TestResult
from her.training.log import Log
from her.training.loop import Observer

log = logging.getLogger(__name__)


class Maps(Observer):
    """For the built-in planes: the paths of skills or members, and where the buffer has been."""

    def __init__(
        self, plane: Plane, algorithm: Algorithm, parallel: Parallel, folder: Path
    ) -> None:
        self._plane, self._algorithm, self._parallel, self._folder = (
            plane,
            algorithm,
            parallel,
            folder,
        )
        self._visits: Array | None = None

    def coverage(self) -> Metrics:
        """All ranks call this together."""
        buffer = self._algorithm.buffer
        if buffer is None:
            return {}
        own = self._plane.visits(buffer.held("o", slice(2)))
        self._visits = np.sum(self._parallel.gather(own), axis=0)
        return {"train/cells_visited": int(np.count_nonzero(self._visits))}

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        skills = self._algorithm.actor.spec.task_goal_width
        paths, groups = [], []
        for member, episodes in enumerate(result.episodes):
            paths += [episode.o[:, :2] for episode in episodes]
            groups += [int(e.g[0, -skills:].argmax()) if skills else member for e in episodes]
        images = {"paths": self._plane.draw_paths(paths, groups)}
        if self._visits is not None:
            images["coverage"] = self._plane.draw_visits(self._visits)
        for name, image in images.items():
            png = io.BytesIO()
            image.save(png, "PNG")
            keep_picture(png.getvalue(), name, self._folder, events, progress)
        return False


def keep_picture(png: bytes, name: str, folder: Path, events: Log, progress: int) -> None:
    """In TensorBoard, and the latest in the run folder."""
    events.image(progress, f"pictures/{name}", png)
    with atomic(folder / "pictures" / f"{name}.png") as file:
        file.write(png)


class Videos(Observer):
    """After every `every` tests, films one greedy episode for TensorBoard."""

    def __init__(
        self, film: Callable[[Actor], tuple[list[Any], float]], algorithm: Algorithm, every: int
    ) -> None:
        self._film, self._algorithm, self._every = film, algorithm, every

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        if self._every and len(events.rows) % self._every == 0:
            try:
                frames, fps = self._film(self._algorithm.members()[result.best_member])
                video = as_gif(frames, fps)
            except Exception as error:
                cause = error if isinstance(error, HerError) else f"{describe(error)}."
                log.warning("%s Training goes on without videos.", cause)
                self._every = 0
            else:
                events.image(progress, "test/video", video)
        return False
