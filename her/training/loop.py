"""The training loop: cycles, a test after every `n_cycles` of them, and checkpoints."""

import copy
import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from her.core.data import Episode, Metrics, State
from her.core.success import counted_success
from her.store import archive
from her.store.run_folder import RunFolder
from her.system.parallel import Parallel
from her.system.signals import deferred_signals, stops_training
from her.training.algorithm import Algorithm
from her.training.checkpoints import Checkpoints
from her.training.epoch_test import EpochTest, Score, TestResult
from her.training.finalists import LEARNED, Finalist, after_test, leader, winner
from her.training.log import Log
from her.training.logger import Logger
from her.training.statistics import merge_ranks, per_dimension
from her.training.trials import Trials

log = logging.getLogger(__name__)

SAVE_SHARE = 0.02  # the largest share of a run's time that routine saves may take
SAVE_INTERVAL = 60.0  # seconds after which to save even though the epoch has not ended


@dataclass(frozen=True)
class Schedule:
    steps: int
    n_cycles: int
    stop_at_success: float | None = None
    target_success: float | None = None  # until it is met, a test close to it gets more episodes


@dataclass(frozen=True)
class Result:
    """How a run ended."""

    run_dir: Path
    history: list[Metrics]  # the rows of progress.csv; empty on ranks other than 0
    last: Metrics  # the last test
    env_steps: int
    signal: int | None = None  # the one that stopped it, if any
    final: Metrics = field(default_factory=dict)  # the best policy on new episodes, if tested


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
    tested_at: int = 0  # the steps at the last test; offline, the updates
    best_member: int = 0
    target_met: bool = False
    last: Metrics = field(default_factory=dict)
    trials: State = field(default_factory=dict)  # what they remember between two looks
    refuted: tuple[str, str] | None = None  # a guess's key and the evidence, until it is dropped


class Loop:
    def __init__(
        self,
        algorithm: Algorithm,
        tests: EpochTest,
        trials: Trials,
        schedule: Schedule,
        folder: RunFolder,
        parallel: Parallel,
        policy_state: Callable[[int], State],
        measure: Callable[[], Metrics] | None = None,
    ) -> None:
        """`policy_state` gives a policy file's content, given the best member of the population.

        `measure` adds figures to each row.
        """
        self._measure, self._trials = measure or dict, trials
        self._algorithm, self._tests, self._schedule = algorithm, tests, schedule
        self._folder, self._parallel, self._policy_state = folder, parallel, policy_state
        self._checkpoints = Checkpoints(folder, algorithm, parallel)
        self._at = _Position()
        self._finalists: list[Finalist] = []
        self._log_state: State | None = None
        self._origin = 0.0  # the `time.monotonic()` at which `wall_s` would have been 0
        self._saved_at = self._save_took = 0.0
        self._signals_handled = 0
        self.tested_episodes: list[Episode] = []  # of the latest test, or of the final one
        self.log: Log | None = None  # on rank 0, once `open_log` has been called

    def restore(self, training: State, drop_lost_replay: bool = False) -> None:
        self._checkpoints.restore(training, drop_lost_replay)
        self._at, self._log_state = _Position(**training["run"]["at"]), training["run"]["log"]
        self._at.refuted = None  # this run was assembled without that guess
        self._finalists = [
            Finalist(saved["policy"], Score(**saved["score"]))
            for saved in training["run"]["finalists"]
        ]
        self._algorithm.clock.seconds.update(training["run"]["seconds"])

    def start_over(self, training: State) -> None:
        """Go on counting and logging from a checkpoint, with new networks and an empty buffer."""
        at, self._log_state = _Position(**training["run"]["at"]), training["run"]["log"]
        self._at = replace(at, trials={}, refuted=None)
        self._algorithm.env_steps = training["shared"]["env_steps"]
        self._algorithm.clock.seconds.update(training["run"]["seconds"])

    def open_log(self, hyperparameters: State, logger: Logger | None = None) -> None:
        self.log = Log(self._folder.progress, self._log_state, self._algorithm.progress, logger)
        if self._log_state is None:
            self.log.hyperparameters(hyperparameters)

    @property
    def has_refuted_a_guess(self) -> bool:
        """If so, it has saved and stopped, and the run is to be resumed without that guess."""
        return self._at.refuted is not None

    def policy_file(self) -> State:
        return self._policy_state(self._at.best_member)

    def run(self, observers: list[Observer], started: float) -> Result:
        """`started` is the `time.monotonic()` from which start-up counts."""
        algorithm, schedule, at = self._algorithm, self._schedule, self._at
        self._origin = started - at.wall_s
        self._saved_at = time.monotonic()
        stop, stopped_by = self._succeeded(), None
        budget_spent = algorithm.progress >= schedule.steps
        if stop and not budget_spent and self.log:
            log.warning(
                "The last test met stop_at_success=%g. To train on, add stop_at_success=null.",
                schedule.stop_at_success,
            )
        with deferred_signals() as signals:
            if self.log:
                algorithm.open(self._folder)
            if at.cycles == 0:
                self._save()
            if self.log:
                self._folder.final.unlink(missing_ok=True)
            while not (budget_spent or stop or stopped_by or at.refuted):
                algorithm.cycle(schedule.steps - algorithm.progress)
                at.cycles += 1
                for observer in observers:
                    observer.cycle(algorithm.progress)
                budget_spent = algorithm.progress >= schedule.steps
                epoch_ended = at.cycles % schedule.n_cycles == 0 or budget_spent
                asked_to_stop = self._test(observers) if epoch_ended else False
                asked_to_stop, save_is_due, stopped_by = self._agree(
                    asked_to_stop, self._save_is_due(epoch_ended), signals
                )
                stop = asked_to_stop or self._succeeded()
                if not (stop or budget_spent):
                    with algorithm.clock("test"):
                        at.refuted = self._trials.look(at.trials)
                if stop or stopped_by or budget_spent:
                    algorithm.finish()
                if stop or save_is_due or budget_spent or at.refuted:
                    self._save()
            final = {} if stopped_by or at.refuted else self._final_test()
        if not stopped_by:  # a signal during the last save or test must still stop a sweep
            _, _, stopped_by = self._agree(False, False, signals)
        if self.log and not (stopped_by or at.refuted):
            self._warn_if_success_undefined()
        history = self.log.rows if self.log else []
        return Result(self._folder.path, history, at.last, algorithm.env_steps, stopped_by, final)

    def _agree(self, stop: bool, save: bool, signals: list[int]) -> tuple[bool, bool, int | None]:
        """Whether to stop, whether to save, and the signal that stops the run, if any.

        Rank 0's `stop` and `save` decide. A signal to any rank counts, and causes a save.
        """
        new = signals[self._signals_handled :]
        self._signals_handled += len(new)
        stops, saves, received = zip(*self._parallel.gather((stop, save, new)), strict=True)
        numbers = [number for of_rank in received for number in of_rank]
        stopped_by = next(filter(stops_training, numbers), None)
        return stops[0], saves[0] or bool(numbers), stopped_by

    def _warn_if_success_undefined(self) -> None:
        undefined = math.isnan(self._at.last.get("test/success_rate", 0))
        if undefined and self._schedule.stop_at_success is not None:
            log.warning("stop_at_success had no effect: no test could tell success from failure.")

    def _succeeded(self) -> bool:
        goal = self._schedule.stop_at_success
        is_long_enough = self._at.last.get("test/episodes", 0) >= self._tests.fewest_episodes
        return (
            goal is not None and is_long_enough and counted_success(self._at.last, "test/") >= goal
        )

    def _test(self, observers: list[Observer]) -> bool:
        """Test, log, and save the policy if it is the best so far. True if asked to stop."""
        algorithm, at, schedule = self._algorithm, self._at, self._schedule
        unmet = None if at.target_met else schedule.target_success
        targets = [target for target in (unmet, schedule.stop_at_success) if target is not None]
        with algorithm.clock("test"):
            before = counted_success(at.last, "test/")
            result = self._tests(algorithm.members(), algorithm.progress, targets, before)
        at.target_met |= unmet is not None and counted_success(result.metrics, "test/") >= unmet
        at.best_member, self.tested_episodes = (
            result.best_member,
            result.episodes[result.best_member],
        )
        details = per_dimension(algorithm.recent_episodes(), algorithm.actor.spec.o_numbers)
        own_figures = algorithm.end_epoch()
        figures = merge_ranks(self._parallel.gather(own_figures)) | self._measure()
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
        policy = self.policy_file()
        latest = Finalist(copy.deepcopy({part: policy[part] for part in LEARNED}), result.score)
        rivals = [] if policy["age"] else self._finalists  # they were tested at other tolerances
        rivals = [rival for rival in rivals if self._tests.may_beat(rival.score, latest.score)]
        self._finalists = after_test(rivals, latest, self._tests.final_episodes)
        if not self.log:
            return False
        with algorithm.clock("log"):
            self.log.row(algorithm.progress, at.last, details)
            for tag, text in self._tests.task.notes().items():
                self.log.text(algorithm.progress, tag, text)
        if leader(self._finalists, self._tests.final_episodes) is latest:
            with algorithm.clock("checkpoint"):
                archive.save(self._folder.checkpoint("best"), "checkpoint", policy)
        stops = [o.test(dict(at.last), result, self.log, algorithm.progress) for o in observers]
        return any(stops)

    def _final_test(self) -> Metrics:
        """Settle which policy is best, and test it on episodes that had no say in that.

        This comes after the last save and changes no state, so a resumed run is not affected.
        """
        tests, progress = self._tests, self._algorithm.progress
        if not self._finalists:
            return {}
        finalists, latest = self._finalists, self._finalists[-1]
        if self._succeeded() and all(rival.score.key <= latest.score.key for rival in finalists):
            finalists = [latest]  # it alone has met the target
        best = winner(
            finalists,
            tests.final_episodes,
            retest=lambda one: tests.of_saved(one.policy, one.score, progress, draw=1).score,
        )
        if self.log:
            content = self.policy_file() | best.policy
            archive.save(self._folder.checkpoint("best"), "checkpoint", content)
        if not tests.final_episodes:
            return {}
        result = tests.of_saved(best.policy, best.score, progress, draw=2)
        final, (self.tested_episodes,) = result.metrics, result.episodes
        if self.log:
            self._folder.write_final(final)
        return final

    def _save_is_due(self, epoch_ended: bool) -> bool:
        """After a test, or once a minute, unless saving would then take too much of the time."""
        waited = time.monotonic() - self._saved_at
        affordable = self._save_took <= SAVE_SHARE * waited
        return affordable and (epoch_ended or waited > SAVE_INTERVAL)

    def _save(self) -> None:
        algorithm, before = self._algorithm, time.monotonic()
        self._at.wall_s = before - self._origin
        run = {
            "at": asdict(self._at),
            "finalists": [{"policy": f.policy, "score": asdict(f.score)} for f in self._finalists],
            "progress": algorithm.progress,
            "log": self.log.state() if self.log else None,
            "seconds": dict(algorithm.clock.seconds),
            "running_rows": algorithm.running_rows,
        }
        with algorithm.clock("checkpoint"):
            self._checkpoints.save(self.policy_file(), run)
        self._saved_at = time.monotonic()
        self._save_took = self._saved_at - before
