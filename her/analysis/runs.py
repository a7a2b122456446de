"""Finding runs, and reading their settings and curves."""

import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from her.core.data import Array, Metrics, State
from her.core.errors import HerError
from her.core.nested import dotted
from her.core.success import GOALS_REACHED
from her.store.progress import read_progress
from her.store.run_folder import RunFolder

log = logging.getLogger(__name__)

AXES = {"env_steps": "environment steps", "wall_s": "seconds", "updates": "updates"}
RATES = ("success_rate", "accuracy")  # how the names of columns from 0 to 1 end
PLUG_INS = ("agent.critic", "replay_strategy", "curriculum", "network", "encoder", "image_encoder")


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: State  # under dotted keys
    rows: list[Metrics]
    label: str = ""  # the user's
    final: Metrics = field(default_factory=dict)  # of its best policy, once it has ended

    @property
    def has_unnamed_code(self) -> bool:
        """Whether it was given a factory or a Task object, of which its settings say nothing."""
        return "task.from_python" in self.settings or self.settings.get("env.id", "") is None

    @property
    def is_offline(self) -> bool:
        return bool(self.settings.get("dataset"))

    @property
    def replaces_goals(self) -> bool:
        """Whether its environment gives a new goal for each that is reached."""
        return any(f"test/{GOALS_REACHED}" in row for row in self.rows)

    def final_value(self, y: str) -> float:
        return _value(self.final, y) if self.final and y.startswith("test/") else np.nan

    def has_final(self, y: str) -> bool:
        return bool(np.isfinite(self.final_value(y)))

    def curve(self, x: str, y: str) -> tuple[Array, Array]:
        points = np.array([(row.get(x, np.nan), _value(row, y)) for row in self.rows])
        points = points[np.isfinite(points).all(axis=1)]
        points = points[points[:, 0].argsort(kind="stable")]
        return points[:, 0], points[:, 1]


def counted_column(y: str) -> str | None:
    """If `y` is the share of episodes that have some number in `info`, that number's column."""
    number = y.replace("/info_share/", "/info/")
    return None if number == y else number


def _value(row: Metrics, y: str) -> float:
    """A row has such a share only if it is neither 0 nor 1."""
    number = counted_column(y)
    return row.get(y, float(np.isfinite(row.get(number, np.nan))) if number else np.nan)


def episodes_per_test(runs: list[Run], y: str) -> int:
    return fewest_episodes([row for run in runs for row in run.rows], y)


def fewest_episodes(tests: list[Metrics], y: str) -> int:
    """The episodes in the shortest test, if `y` is a share of them; otherwise 0."""
    is_share = y.endswith(RATES) or counted_column(y)
    return int(min(test.get("test/episodes", 1) for test in tests)) if is_share else 0


def find_runs(paths: list[tuple[str, Path]]) -> list[Run]:
    """The runs in and under labelled paths that have had a test."""
    runs: dict[Path, Run] = {}
    for label, path in paths:
        if not (folders := _folders(path)):
            raise HerError(f"There is no run in or under {path}. Check the path.")
        for folder in folders:
            known = runs.get(folder.path.resolve())
            if known and known.label and label and label != known.label:
                raise HerError(f"{folder.path} is labelled {known.label} and {label}. Keep one.")
            if not (rows := read_progress(folder.progress)):
                log.warning("%s has had no test yet, and is left out.", folder.path)
            elif label or not known:
                settings, final = _settings(folder), folder.read_final()
                runs[folder.path.resolve()] = Run(folder.path, settings, rows, label, final)
    if not runs:
        raise HerError("None of these runs has had a test yet. Wait for the first.")
    return list(runs.values())


def _folders(path: Path) -> list[RunFolder]:
    """Other programs write a config.yaml too, so a run must have a second file of ours."""
    marks = "progress.csv", "versions.yaml"
    return [
        RunFolder(folder)
        for folder, _, files in sorted(os.walk(path, followlinks=True))
        if "config.yaml" in files and any(mark in files for mark in marks)
    ]


def _settings(folder: RunFolder) -> State:
    settings = json.loads(json.dumps(dotted(folder.read_config()), default=str))
    for key in PLUG_INS:  # one with settings of its own is stored as a section
        if f"{key}.name" in settings:
            settings[key] = settings.pop(f"{key}.name")
    if "task.class_name" in settings:  # of a Task object
        settings["task.name"] = settings.pop("task.class_name")
    return settings
