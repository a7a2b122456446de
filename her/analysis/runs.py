"""Finding runs, and reading their settings and curves."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from her.core import Array, Metrics, State
from her.errors import HerError
from her.formats.run_folder import RunFolder
from her.nested import dotted
from her.training.progress import read_progress

log = logging.getLogger(__name__)

AXES = {"env_steps": "environment steps", "wall_s": "seconds", "updates": "updates"}
PLUG_INS = ("agent.critic", "replay_strategy", "curriculum", "encoder", "image_encoder")


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: State  # under dotted keys
    rows: list[Metrics]
    label: str = ""  # the user's

    @property
    def has_unnamed_code(self) -> bool:
        """Whether it was given a factory or a Task object, of which its settings say nothing."""
        is_object = self.settings.get("task.name") == "custom" and not self.settings.get(
            "task.target"
        )
        return is_object or self.settings.get("env.id", "") is None

    def curve(self, x: str, y: str) -> tuple[Array, Array]:
        points = np.array([(row.get(x, np.nan), row.get(y, np.nan)) for row in self.rows])
        points = points[~np.isnan(points).any(axis=1)]
        return points[:, 0], points[:, 1]


def find_runs(paths: list[tuple[str, Path]], complete: Callable[[State], State]) -> list[Run]:
    """The runs in and under labelled paths that have had a test. `complete` adds newer settings."""
    runs = {}
    for label, path in paths:
        configs = [
            c for c in sorted(path.rglob("config.yaml")) if c.with_name("progress.csv").exists()
        ]
        if not configs:
            raise HerError(f"There is no run in or under {path}. Check the path.")
        for folder in (RunFolder(config.parent) for config in configs):
            if rows := read_progress(folder.progress):
                settings = dotted(complete(folder.read_config()))
                for key in PLUG_INS:  # one with settings of its own is stored as a section
                    if f"{key}.name" in settings:
                        settings[key] = settings.pop(f"{key}.name")
                if label or folder.path.resolve() not in runs:
                    runs[folder.path.resolve()] = Run(folder.path, settings, rows, label)
            else:
                log.warning("%s has had no test yet, and is left out.", folder.path)
    if not runs:
        raise HerError("None of these runs has had a test yet. Wait for the first.")
    return list(runs.values())
