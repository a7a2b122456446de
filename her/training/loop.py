"""The training loop: cycles, a test after every `n_cycles` of them, and checkpoints."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from her import storage
from her.core import Metrics, State
from her.formats.run_folder import RunFolder
from her.parallel import Parallel
from her.training.algorithm import Algorithm
from her.training.checkpoints import Checkpoints
from her.training.epoch_test import EpochTest, TestResult, sort_key
from her.training.interrupts import deferred_signals
from her.training.log import Log
from her.training.statistics import merge_ranks, per_dimension

log = logging.getLogger(__name__)

SAVE_SHARE = 0.02  # a save waits until the last one has shrunk to this share of the time since
SAVE_INTERVAL = 60.0  # seconds after which to save even though the epoch has not ended


@dataclass(frozen=True)
class Schedule:
    steps: int
    n_cycles: int
    stop_at_success: float | None = None
    target_success: float | None = None  # tests are lengthened near it until it is met


@dataclass(frozen=True)
class Result:
    """How a run ended."""

    run_dir: Path
    history: list[Metrics]  # the rows of progress.csv; empty on ranks other than 0
    last: Metrics  # the last test
    env_steps: int
    signal: int | None = None  # the one that stopped it, if any


class Observer:
    """Is told what happens, on rank 0."""

    def cycle(self, progress: int) -> None:
        pass

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        """Return True to stop training."""
        return False

    def close(self) -> None:
        pass


@dataclass
class _Position:
    """Where a run stands. Saved with it."""

    cycles: int = 0
    wall_s: float = 0.0
    tested_at: int = 0  # in what the budget counts
    best: list[float] | None = None
    best_member: int = 0
    target_met: bool = False
    last: Metrics = field(default_factory=dict)


class Loop:
    def __init__(
        self,
        algorithm: Algorithm,
        tests: EpochTest,
        schedule: Schedule,
        folder: RunFolder,
        parallel: Parallel,
        policy_state: Callable[[int], State],
        measure: Callable[[], Metrics] | None = None,
    ) -> None:
        """`policy_state` gives a policy file's content, given the best member of the population.

        `measure` adds figures to each row.
        """
        self._measure = measure or dict
        self._algorithm, self._tests, self._schedule = algorithm, tests, schedule
        self._folder, self._parallel, self._policy_state = folder, parallel, policy_state
        self._checkpoints = Checkpoints(folder, algorithm, parallel)
        self._at = _Position()
        self._log_state: State | None = None
        self.log: Log | None = None  # on rank 0, once `open_log` has been called

    def restore(self, training: State) -> None:
        self._checkpoints.restore(training)
        self._at, self._log_state = _Position(**training["run"]["at"]), training["run"]["log"]
        self._algorithm.clock.seconds.update(training["run"]["seconds"])

    def open_log(self, hyperparameters: State) -> None:
        self.log = Log(self._folder.progress, self._log_state)
        if self._log_state is None:
            self.log.hyperparameters(hyperparameters)

    def run(self, observers: list[Observer], started: float) -> Result:
        """`started` is the `time.monotonic()` from which start-up counts."""
        algorithm, schedule, at = self._algorithm, self._schedule, self._at
        self._origin = started - at.wall_s
        self._saved_at, self._save_took = time.monotonic(), 0.0
        stop, signal = self._succeeded(), None
        with deferred_signals() as signals:
            if at.cycles == 0:
                self._save()
            while algorithm.progress < schedule.steps and not stop and not signal:
                algorithm.cycle(schedule.steps - algorithm.progress)
                at.cycles += 1
                for observer in observers:
                    observer.cycle(algorithm.progress)
                tested = at.cycles % schedule.n_cycles == 0 or algorithm.progress >= schedule.steps
                wishes = self._parallel.gather(
                    (tested and self._test(observers), signals[:1], self._save_is_due(tested))
                )
                stop = wishes[0][0] or self._succeeded()
                signal = next((received[0] for _, received, _ in wishes if received), None)
                if stop or signal or wishes[0][2] or algorithm.progress >= schedule.steps:
                    self._save()
        if self.log and not signal:
            self._mention_idle_settings()
        history = self.log.rows if self.log else []
        return Result(self._folder.path, history, at.last, algorithm.env_steps, signal)

    def _mention_idle_settings(self) -> None:
        undefined = math.isnan(self._at.last.get("test/success_rate", 0))
        if undefined and self._schedule.stop_at_success is not None:
            log.warning("stop_at_success had no effect: no test could tell success from failure.")

    def _succeeded(self) -> bool:
        goal = self._schedule.stop_at_success
        return goal is not None and self._at.last.get("test/success_rate", -1) >= goal

    def _test(self, observers: list[Observer]) -> bool:
        """Test, log, and keep the policy if it is the best so far. True if asked to stop."""
        algorithm, at, schedule = self._algorithm, self._at, self._schedule
        unmet = None if at.target_met else schedule.target_success
        targets = [target for target in (unmet, schedule.stop_at_success) if target is not None]
        with algorithm.clock("test"):
            result = self._tests(
                algorithm.members(), algorithm.progress, min(targets, default=None)
            )
        at.target_met |= unmet is not None and result.metrics["test/success_rate"] >= unmet
        at.best_member = result.best_member
        details = per_dimension(algorithm.recent_episodes())
        figures = merge_ranks(self._parallel.gather(algorithm.end_epoch())) | self._measure()
        wall_s = time.monotonic() - self._origin
        speed = (algorithm.progress - at.tested_at) / (wall_s - at.last.get("wall_s", 0.0))
        at.tested_at = algorithm.progress
        at.last = {
            "env_steps": algorithm.env_steps,
            "updates": algorithm.updates,
            "wall_s": wall_s,
            **result.metrics,
            **figures,
            "time/steps_per_s": speed,
            **{f"time/{name}_s": seconds for name, seconds in algorithm.clock.seconds.items()},
        }
        score = list(sort_key(result.metrics, "test/"))
        is_best = at.best is None or score >= at.best  # of equals, the later has trained longer
        at.best = score if is_best else at.best
        if not self.log:
            return False
        with algorithm.clock("log"):
            self.log.row(algorithm.progress, at.last, details)
            for tag, text in self._tests.task.notes().items():
                self.log.text(algorithm.progress, tag, text)
        if is_best:
            with algorithm.clock("checkpoint"):
                policy = self._policy_state(at.best_member)
                storage.save(self._folder.checkpoint("best"), "checkpoint", policy)
        wishes = [o.test(dict(at.last), result, self.log, algorithm.progress) for o in observers]
        return any(wishes)

    def _save_is_due(self, tested: bool) -> bool:
        waited = time.monotonic() - self._saved_at
        return (tested or waited > SAVE_INTERVAL) and self._save_took <= SAVE_SHARE * waited

    def _save(self) -> None:
        algorithm, before = self._algorithm, time.monotonic()
        self._at.wall_s = before - self._origin
        run = {
            "at": asdict(self._at),
            "progress": algorithm.progress,
            "log": self.log.state() if self.log else None,
            "seconds": dict(algorithm.clock.seconds),
            "running_rows": algorithm.running_rows,
        }
        with algorithm.clock("checkpoint"):
            self._checkpoints.save(self._policy_state(self._at.best_member), run)
        self._saved_at = time.monotonic()
        self._save_took = self._saved_at - before
