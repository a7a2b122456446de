"""Finding runs, and grouping them by the settings in which they differ."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from her.core import Array, Metrics, State
from her.errors import HerError
from her.formats.run_folder import RunFolder
from her.nested import dotted, is_under
from her.training.progress import read_progress

log = logging.getLogger(__name__)

# Settings that do not change what is learned, or only for how long.
IGNORED = (
    *("seed", "run_dir", "resume", "steps", "stop_at_success", "target_success", "video_every"),
    *("env.workers", "env.shortcut", "env.render", "agent.workers", "agent.address"),
    *("kernels", "checkpoint_every"),
    *("logger", "trust", "drop_lost_replay", "check_dataset"),
)
# Choices that bring other settings with them, which a label then need not repeat.
LEADING = {"env.preset": "env", "env.id": "env.id", "task.name": "task", "agent.name": "agent"}
LEADING |= {"recipe": "recipe"}
# These stand in every label if runs differ in them, so that no plug-in passes for a baseline.
PLUG_INS = ("agent.critic", "replay_strategy", "curriculum", "encoder", "image_encoder")


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: State  # under dotted keys
    rows: list[Metrics]

    def curve(self, x: str, y: str) -> tuple[Array, Array]:
        points = np.array([(row.get(x, np.nan), row.get(y, np.nan)) for row in self.rows])
        points = points[~np.isnan(points).any(axis=1)]
        return points[:, 0], points[:, 1]


def find_runs(paths: list[Path], complete: Callable[[State], State]) -> list[Run]:
    """The runs in and under `paths` that have had a test. `complete` fills in newer settings."""
    runs = {}
    for path in paths:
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
                runs[folder.path.resolve()] = Run(folder.path, settings, rows)
            else:
                log.warning("%s has had no test yet, and is left out.", folder.path)
    if not runs:
        raise HerError("None of these runs has had a test yet. Wait for the first.")
    return list(runs.values())


def group_runs(runs: list[Run]) -> dict[str, list[Run]]:
    """Runs that differ only in their seed, under a label just long enough to tell groups apart."""

    def values(run: Run, keys: list[str]) -> str:
        return json.dumps([run.settings.get(key) for key in keys])

    def groups(keys: list[str]) -> int:
        return len({values(run, keys) for run in runs})

    keys: list[str] = []
    for key in dict.fromkeys([*LEADING, *(key for run in runs for key in run.settings)]):
        if any(is_under(key, ignored) for ignored in IGNORED):
            continue
        held = {str(run.settings[key]) for run in runs if key in run.settings}
        if groups([*keys, key]) > groups(keys) or (key in PLUG_INS and len(held) > 1):
            keys.append(key)
    grouped: dict[str, list[Run]] = {}
    for run in runs:
        words = [f"{LEADING.get(k, k)}={run.settings[k]}" for k in keys if k in run.settings]
        label = " ".join(words) or str(run.settings.get("env.id") or "all runs")
        grouped.setdefault(label, []).append(run)
    for label, group in grouped.items():
        if len({run.settings.get("seed") for run in group}) < len(group):
            log.warning("Runs of %s share a seed, so their interval is too narrow.", label)
    return grouped
