"""What an environment does not declare about its goals, inferred from its episodes."""

import logging
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from her.core.data import Array, Episode, Episodes, State
from her.core.spec import EnvSpec
from her.envs.make import Env
from her.probe.play import ProbeData
from her.probe.reward import NEAR, GoalReward
from her.probe.reward_probe import shared_profile
from her.system.parallel import Parallel

log = logging.getLogger(__name__)

ARRIVALS = 100  # the threshold of a dense reward comes from this many recent successes
COMPARED = 200  # steps in each comparison of compute_reward with the rewards of `step`
AT_ONCE = 256  # episodes of a dataset that are padded to one length
LARGE_BONUS = 0.5  # in typical steps
PASSED, SHOWN = 5, 10  # steps and endings; see `GoalInference.ends_at_goal`
DISAGREEMENT = (
    "step disagrees with compute_reward on the observed goals, so hindsight learns another reward "
    "than the real one. Look for a wrapper that changes goals, or a goal that instances share."
)


@dataclass
class Estimates:
    """Stored in checkpoints under these names."""

    best: float  # the reward that is learned as 0
    scale: float  # and how far below it is the one that is learned as -1
    threshold: float  # the lowest nearness that counts as reaching a goal
    longest_episode: int
    bounded: bool  # whether every step so far was learned as 0 or -1
    successes: int  # successful steps
    endings: int  # those of them that terminated
    crashed: bool = False  # whether an episode has terminated early, away from its goal
    by_distance: bool = False  # whether nearness is measured by distance, and not by the reward
    arrivals: list[float] = field(default_factory=list)  # the nearness at which successes began
    bonus_return: float = 0.0  # the largest discounted sum of bonuses, in typical steps
    compared: int = 0  # steps in the running comparison with `step`
    disputed: int = 0  # those of them whose rewards differed
    drifted: bool = False  # whether they have ever differed too often
    loosest: float | None = None  # the lowest threshold that successes have shown
    # Without a key or a sparse reward, the highest nearness so far, in ascending order,
    passed: list[float] = field(default_factory=list)  # of steps after which the episode went on,
    stopped: list[float] = field(default_factory=list)  # and of those at which it terminated early


class StepRewards(NamedTuple):
    """Episodes' rewards [N, T], in the units of compute_reward."""

    paid: Array  # by `step`
    computed: Array  # by compute_reward
    nearness: Array
    extra: Array  # what `step` added that holds for any goal
    at_goal: Array


@dataclass(frozen=True)
class _Evidence:
    """What some episodes add to the estimates. It is small, since all ranks get it."""

    length: int
    successes: int
    ended: int
    arrivals: list[float]
    has_extra: bool
    has_crash: bool
    bonus_return: float
    compared: int
    disputed: int
    is_stricter: bool
    passed: list[float]
    stopped: list[float]


class GoalInference:
    """Starts from what the probe found, and is corrected by training. All ranks hold the same."""

    def __init__(
        self,
        env: Env,
        spec: EnvSpec,
        play: ProbeData,
        gamma: float,
        parallel: Parallel,
        threshold: float | None = None,
    ) -> None:
        """A given `threshold` is kept, and not estimated."""
        found = play.reward or shared_profile(env, play, parallel)
        self.reward, self.profile = GoalReward(env, spec, found), found
        self._gamma, self._parallel = gamma, parallel
        self._has_key = spec.success_key is not None
        self._is_mapped = spec.goal_map is not None  # then the rewards of `step` do not count
        self._estimates_threshold = threshold is None and not found.sparse
        self._typical_distance = spec.goal_spread * math.sqrt(2 * spec.ag_width)
        scale = found.best - found.typical
        self.estimates = Estimates(
            best=found.best,
            scale=scale,
            threshold=found.threshold if threshold is None else threshold,
            longest_episode=int(np.bincount(play.episode).max()),
            bounded=found.sparse and not found.info,
            successes=0,
            endings=0,
            by_distance=not found.peaks and threshold is None,
        )
        self.guesses_success = not (self._has_key or found.sparse)
        if self.guesses_success:
            going_on = ~play.steps.terminated
            nearness = self.nearness(play.steps.ag, play.before.g)
            self.estimates.passed = _highest(nearness[going_on], PASSED)
        # In the latest episodes: steps whose reward differed from compute_reward's, and whether
        # one failed that was nearer than earlier successes.
        self.disputes, self.is_stricter = 0, False
        self.follows_training = False  # whether `env` is kept as old as training's instances

    @property
    def ends_on_success(self) -> bool:
        if not self.estimates.successes:
            return self.profile.ends_on_success
        return self.estimates.endings > self.estimates.successes / 2

    @property
    def has_costs(self) -> bool:
        """Whether more has counted in training than a sparse reward for reaching the goal."""
        return self.estimates.crashed or not self.estimates.bounded

    @property
    def probe_saw_bonus(self) -> bool:
        return self.profile.bonus > LARGE_BONUS * (self.profile.best - self.profile.typical)

    def nearness(self, ag: Array, g: Array, computed: Array | None = None) -> Array:
        """The reward for a usual `info`. If that does not peak at the goal, a distance stands in.

        `computed`, the rewards of these goals, saves a call where no `info` is read.
        """
        known = self.estimates
        if known.by_distance:
            distance = np.linalg.norm(ag - g, axis=1)
            return known.best - known.scale * distance / self._typical_distance
        return self.reward(ag, g) if computed is None or self.profile.info else computed

    def reached(self, ag: Array, g: Array, computed: Array | None = None) -> Array:
        return self.nearness(ag, g, computed) >= self.estimates.threshold

    def near(self, nearness: Array) -> Array:
        return nearness > self.estimates.best - NEAR * self.estimates.scale

    def ends_at_goal(self, nearness: Array) -> Array:
        """Whether an early ending was nearer than all but a few steps that episodes outlived.

        If reaching the goal ends an episode, no step that near goes on. Past a crash, some do.
        """
        passed = self.estimates.passed
        return self.near(nearness) & (nearness > (passed[0] if passed else np.inf))

    @property
    def endings_show_success(self) -> bool:
        return bool(self.ends_at_goal(np.array(self.estimates.stopped)).sum() >= SHOWN)

    def rewards(self, episodes: Episodes) -> StepRewards:
        known, steps = self.estimates, episodes.steps
        ag, g = episodes.ag[:, 1:][steps], episodes.g[steps]
        computed, nearness = np.zeros((2, *steps.shape))
        computed[steps] = self.reward(ag, g, episodes.info[steps])
        nearness[steps] = self.nearness(ag, g, computed[steps])
        paid = (episodes.r - self.profile.step_offset) / self.profile.step_scale
        paid = computed if self._is_mapped else paid
        extra = paid - computed
        # At the goal, a difference is likely a bonus for this goal alone.
        at_goal = (episodes.success == 1) | (nearness >= known.threshold)
        if self.guesses_success:  # no crash, though it may not count as a success yet
            at_goal |= self._early_ends(episodes) & self.ends_at_goal(nearness)
        extra[at_goal | (np.abs(extra) < 1e-5 * known.scale) | ~steps] = 0
        return StepRewards(paid, computed, nearness, extra, at_goal)

    def observe(self, episodes: Episodes | list[Episode]) -> None:
        """Learn from the new episodes of every rank. All ranks call this together."""
        known = self.estimates
        drifted, bonus_return = known.drifted, known.bonus_return
        self.disputes, self.is_stricter = 0, False
        batches: Iterable[Episodes]
        if isinstance(episodes, Episodes):
            batches = [episodes]
        else:
            starts = range(0, len(episodes), AT_ONCE)
            batches = (Episodes.stack(episodes[start : start + AT_ONCE]) for start in starts)
        for part in self._parallel.gather([self._evidence(batch) for batch in batches]):
            for evidence in part:
                self._add(evidence)
        if self._parallel.rank > 0:
            return
        if known.drifted and not drifted:
            log.warning(DISAGREEMENT)
        if known.bonus_return > LARGE_BONUS >= bonus_return and not self.probe_saw_bonus:
            log.warning("The reward has a bonus that the probe missed. It is kept under any goal.")

    def state(self) -> State:
        return asdict(self.estimates)

    def load(self, state: State) -> None:
        self.estimates = TypeAdapter(Estimates).validate_python(state)

    def _early_ends(self, episodes: Episodes) -> Array:
        """[N, T]: the steps that terminated, and not at what may be a time limit."""
        early = episodes.terminated & (episodes.length != self.estimates.longest_episode)
        return early[:, None] & (np.arange(1, episodes.r.shape[1] + 1) == episodes.length[:, None])

    def _evidence(self, episodes: Episodes) -> _Evidence:
        known, rewards, steps = self.estimates, self.rewards(episodes), episodes.steps
        won, replaced = (episodes.success == 1) & steps, np.zeros_like(steps)
        replaced[:, :-1] = (episodes.g[:, 1:] != episodes.g[:, :-1]).any(axis=2) & steps[:, 1:]
        same_goal = steps & ~replaced
        # Only the first step of a success tells where it begins: a flag may stay set afterwards.
        arrivals = rewards.nearness[:, 1:][won[:, 1:] & ~won[:, :-1]]
        bonuses = np.maximum(rewards.extra + rewards.computed - rewards.nearness, 0) / known.scale
        bonuses[self.near(rewards.nearness) | ~same_goal | known.by_distance] = 0
        compared, disputed = self._compare(rewards.computed[same_goal], rewards.paid[same_goal])
        failed = rewards.nearness[same_goal & (episodes.success == 0)]
        guessed = rewards.nearness if self.guesses_success else np.full(steps.shape, -np.inf)
        return _Evidence(
            length=int(episodes.length.max()),
            successes=int(won.sum()),
            ended=int((episodes.last(won) & episodes.terminated).sum()),
            arrivals=arrivals[-ARRIVALS:].tolist() if self._estimates_threshold else [],
            has_extra=bool(rewards.extra.any()),
            has_crash=bool((self._early_ends(episodes) & ~rewards.at_goal).any()),
            bonus_return=_highest_return(bonuses, self._gamma),
            compared=compared,
            disputed=disputed,
            is_stricter=known.loosest is not None and bool((failed > known.loosest).any()),
            passed=_highest(guessed[:, :-1][steps[:, 1:]], PASSED),
            stopped=_highest(guessed[self._early_ends(episodes)], SHOWN),
        )

    def _compare(self, computed: Array, paid: Array) -> tuple[int, int]:
        """How many steps could show that the reward has drifted, and how many do."""
        profile, tolerance = self.profile, 1e-4 * self.estimates.scale
        differs = np.abs(paid - computed) > tolerance
        if profile.sparse:  # steps that either side calls a success, and that carry no extra term
            success, failure = (
                np.abs(paid - r) < tolerance for r in (profile.best, profile.typical)
            )
            telling = success | (failure & (computed == profile.best))
        else:
            telling = np.full(len(paid), profile.agreement > 0.99)
        return int(telling.sum()), int((telling & differs).sum())

    def _add(self, evidence: _Evidence) -> None:
        known = self.estimates
        known.longest_episode = max(known.longest_episode, evidence.length)
        known.successes += evidence.successes
        known.endings += evidence.ended
        known.bounded &= not evidence.has_extra
        known.crashed |= evidence.has_crash
        known.bonus_return = max(known.bonus_return, evidence.bonus_return)
        if evidence.arrivals:
            known.arrivals = (known.arrivals + evidence.arrivals)[-ARRIVALS:]
            # Use a quantile, not the minimum, so that one wrong success flag cannot move the
            # threshold. Without a flag, successes are guessed and often wrong, so use the median.
            share = 0.1 if self._has_key else 0.5
            known.threshold = float(np.quantile(known.arrivals, share, method="higher"))
            if self._has_key:
                known.loosest = min(known.threshold, known.loosest or math.inf)
        known.passed = _highest(known.passed + evidence.passed, PASSED)
        known.stopped = _highest(known.stopped + evidence.stopped, SHOWN)
        self.disputes += evidence.disputed
        self.is_stricter |= evidence.is_stricter
        if self.follows_training or self.profile.drifts:
            return
        known.compared += evidence.compared
        known.disputed += evidence.disputed
        if known.compared >= COMPARED:
            known.drifted |= known.disputed > (0.2 if self.profile.sparse else 0.9) * known.compared
            known.compared = known.disputed = 0


def _highest(values: Array | list[float], count: int) -> list[float]:
    return [value for value in np.sort(values)[-count:].tolist() if value > -math.inf]


def _highest_return(rewards: Array, gamma: float) -> float:
    """The highest discounted sum of `rewards` [N, T] from any step on."""
    highest, totals = 0.0, np.zeros(len(rewards))
    for column in rewards.T[::-1] if rewards.any() else []:
        totals = column + gamma * totals
        highest = max(highest, float(totals.max()))
    return highest
