"""Progress on the terminal."""

import math
import sys
import time

from tqdm import tqdm

from her.core.data import Metrics
from her.core.success import GOALS_REACHED
from her.training.epoch_test import TestResult
from her.training.log import Log
from her.training.loop import Observer

BAR = "{percentage:3.0f}% |{bar}| {n:,}/{total:,} {unit}{postfix}, {remaining} left"


def outcome(row: Metrics) -> str:
    """A test in a few words."""
    success, mean_return = row["test/success_rate"], row["test/return"]
    words = [] if math.isnan(success) else [f"success {success:.0%}"]
    if f"test/{GOALS_REACHED}" in row:
        words = [f"success {row['test/any_step_success_rate']:.0%} at any step"]
    elif row.get("test/any_step_success_rate", 0) > success:
        words[0] += f" ({row['test/any_step_success_rate']:.0%} at any step)"
    if "test/objects_placed" in row:
        words.append(f"{row['test/objects_placed']:.0%} of objects placed")
    if "test/skill_accuracy" in row:
        words.append(f"skill accuracy {row['test/skill_accuracy']:.0%}")
    return ", ".join([*words, f"return {mean_return:.4g}"])


class Display(Observer):
    """A bar on a terminal, and a plain line per test anywhere else."""

    def __init__(self, start: int, total: int, unit: str) -> None:
        self._start, self._total, self._unit, self._began = start, total, unit, time.monotonic()
        self._bar = tqdm(
            initial=start,
            total=total,
            file=sys.stdout,
            disable=not sys.stdout.isatty(),
            dynamic_ncols=True,
            smoothing=0.02,
            bar_format=BAR,
            unit=unit,
        )

    def cycle(self, progress: int) -> None:
        self._bar.update(min(progress, self._total) - self._bar.n)

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        if not self._bar.disable:
            self._bar.set_postfix_str(outcome(row))
            return False
        seconds_each = (time.monotonic() - self._began) / max(1, progress - self._start)
        left = tqdm.format_interval(seconds_each * max(0, self._total - progress))
        spent = tqdm.format_interval(row["wall_s"])
        print(f"{progress:>9,} {self._unit}  {spent}  {outcome(row)}  ({left} left)", flush=True)
        return False

    def close(self) -> None:
        self._bar.close()
