"""A little random play, from which everything that an environment does not declare is read."""

import contextlib
import copy
import pickle
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from her.core.data import Array, Observation, Step
from her.core.errors import HerError, nearest
from her.core.frames import Frames
from her.core.observations import Entry, Observations
from her.core.spec import EnvSpec
from her.envs.adapter import SUCCESS_KEYS, Adapter
from her.envs.make import Env, declared_limit
from her.envs.spaces import Keys, describe_actions, describe_observations
from her.probe.goal_wrappers import with_newest_frame
from her.rollout.glitches import Glitches
from her.system.parallel import Parallel

if TYPE_CHECKING:
    from her.probe.reward import RewardProfile

SEARCH_STEPS = 5000  # how long to wait for an episode to end when no limit is declared
FALLBACK_HORIZON = 1000  # where episodes are cut when no limit is declared,
HORIZON_MARGIN = 10  # or at this multiple of the longest random episode, if that is more
SEARCH_EPISODES = 8
EXTRA_RESETS = 12
REPLAYED_STEPS = 3
PROBED_EPISODES = 4
REAL_STEPS = 200  # the most of one episode on a real robot


@dataclass(frozen=True)
class ProbeData:
    """What random play showed. `before`, `steps`, `infos` and `episode` have a row per step."""

    spec: EnvSpec
    before: Observation
    steps: Step
    infos: list[dict[str, Any]]
    episode: Array
    goals: Array  # of many episodes
    starts: Array  # the achieved goals with which the first of those began
    start_observations: Array  # and the observations
    horizon_source: str
    repeats: bool  # the same seed and actions gave the same observations
    is_seeded: bool  # it gave about the same start, whatever followed
    glitches: Glitches  # the wild readings have been replaced here already
    step_seconds: float  # the lower quartile, which other load on the machine seldom moves
    reset_keys: tuple[str, ...] = ()  # of the info that `reset` returns
    frames: Frames = field(default_factory=Frames)
    reward: "RewardProfile | None" = None  # if the task asked for it
    is_learned_from: bool = True  # or else a policy is only played in the environment
    is_real: bool = False  # if so, no check resets or steps the environment for itself

    @property
    def u(self) -> Array:
        """The action of each step."""
        actions, lengths = self.spec.actions, np.bincount(self.episode)
        return np.vstack([actions.random(self.spec.probe_rng(i), n) for i, n in enumerate(lengths)])

    def shared(self, parallel: Parallel) -> "ProbeData":
        """Rank 0's data on every rank, without the entries of `info` that cannot be sent."""
        if parallel.size == 1:
            return self
        data = parallel.broadcast(replace(self, infos=[_picklable(info) for info in self.infos]))
        for o, g, ag in (data.before, data.steps[:3], (data.before.o[:0], data.goals, data.starts)):
            data.spec.observations.renumber(data.frames, o, g, ag)
        return data


def play(
    env: Env,
    keys: Keys,
    max_path_length: int | None = None,
    episodes: int = PROBED_EPISODES,
    *,
    steps_each: int = 30,
    stream: int = EnvSpec.probe_stream,
    budget: int | None = None,
) -> ProbeData:
    """Play `episodes` episodes: the first to its end, and `steps_each` steps of the others.

    Where no time limit is declared, more are played to their end, to see how long they are.
    A real robot has a `budget` of steps, of which at most half are used. It is spared that search,
    and the resets that only show more starts, or whether seeds repeat.
    """
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise HerError(f"The environment has no {name}. Set one, from gymnasium.spaces.")
    declared = declared_limit(env)
    limits = [limit for limit in (declared, max_path_length) if limit]
    spec = EnvSpec(
        describe_observations(env.observation_space, keys),
        describe_actions(env.action_space),
        horizon=min(limits, default=FALLBACK_HORIZON),
        probe_stream=stream,
    )
    spec = with_newest_frame(env, spec)
    adapter = Adapter(env, spec, keeps_frames=True)
    whole = min([SEARCH_STEPS, *limits])
    if budget:
        whole = min(whole, REAL_STEPS, max(1, budget // (2 * episodes)))
    seconds: list[float] = []
    paths = [random_path(adapter, 0, whole, seconds)]
    searching = not (limits or budget) and paths[0][-1][1].terminated
    for seed in range(1, max(episodes, SEARCH_EPISODES) if searching else episodes):
        length = whole if searching else min(whole, steps_each)
        paths.append(random_path(adapter, seed, length, seconds))

    again = [] if budget else random_path(adapter, 0, min(len(paths[0]), REPLAYED_STEPS))
    pairs = zip(paths[0], again, strict=False)
    repeats = all(np.array_equal(np.hstack(a[1][:3]), np.hstack(b[1][:3])) for a, b in pairs)
    # The last reset also leaves a robot at rest while the run is being made.
    firsts = [adapter.reset(episodes + seed) for seed in range(1 if budget else EXTRA_RESETS)]
    firsts += [path[0][0] for path in paths if budget]

    readings = zip(*(step[:3] for path in paths for _, step, _ in path), strict=True)
    glitches = Glitches.judged_from(Observation(*map(np.array, readings)), spec)
    paths = [_repaired(path, glitches) for path in paths]
    firsts = [firsts[i] for i in glitches.stand_ins(np.array([*map(np.hstack, firsts)]))]
    before, steps, infos = zip(*(row for path in paths for row in path), strict=True)

    source = "max_episode_steps" if spec.horizon == declared else "env.max_path_length"
    if not limits:
        seen_length, source = _observed_length(paths)
        horizon = max(FALLBACK_HORIZON, HORIZON_MARGIN * (seen_length or 0))
        spec = replace(spec, horizon=horizon, seen_length=seen_length)
    seen = Step(*map(np.array, zip(*steps, strict=True)))
    goals = np.array([first.g for first in firsts] + [path[0][0].g for path in paths])
    starts = np.array([first.ag for first in firsts])
    numbers, are_points = seen.o[:, : spec.o_numbers], not spec.observations.goals_are_images
    for_policy = seen.o[:, : spec.o_width - spec.privileged_width]
    spec = replace(
        spec,
        observations=_with_true_types(spec.observations, numbers, np.concatenate([goals, seen.ag])),
        success_key=_success_key(keys, list(infos)),
        o_dtype="float32" if _fits_float32(seen.o) and not spec.observations.images else "float64",
        ag_in_o=all(np.isclose(for_policy.T, column).all(axis=1).any() for column in seen.ag.T),
        goal_spread=_spread(np.concatenate([goals, starts])) if are_points else 1.0,
    )
    return ProbeData(
        spec=spec,
        before=Observation(*map(np.array, zip(*before, strict=True))),
        steps=seen,
        infos=list(infos),
        episode=np.repeat(np.arange(len(paths)), [len(path) for path in paths]),
        goals=goals,
        starts=starts,
        start_observations=np.array([first.o[: spec.o_numbers] for first in firsts]),
        horizon_source=source,
        repeats=bool(again) and repeats,
        is_seeded=bool(again) and _is_seeded(paths[0][0][0], again[0][0], firsts),
        glitches=glitches,
        step_seconds=float(np.quantile(seconds, 0.25)),
        reset_keys=tuple(map(str, adapter.reset_info)),
        frames=adapter.frames,
        is_real=bool(budget),
    )


_Path = list[tuple[Observation, Step, dict[str, Any]]]


def random_path(
    adapter: Adapter, seed: int, length: int, seconds: list[float] | None = None
) -> _Path:
    """`seconds` gains the time that each step took."""
    path: _Path = []
    before = adapter.reset(seed)
    for u in adapter.spec.actions.random(adapter.spec.probe_rng(seed), length):
        started = time.perf_counter()
        step = adapter.step(u)
        if seconds is not None:
            seconds.append(time.perf_counter() - started)
        path.append((before, step, {k: _plain_copy(v) for k, v in adapter.info.items()}))
        if step.terminated or step.truncated:
            break
        before = Observation(step.o, step.g, step.ag)
    return path


def _repaired(path: _Path, glitches: Glitches) -> _Path:
    states = [path[0][0], *(Observation(*step[:3]) for _, step, _ in path)]
    source = glitches.stand_ins(np.array([*map(np.hstack, states)]))
    repaired = []
    for (_, step, _), start, end in zip(path, source, source[1:], strict=False):
        _, sound, info = path[end - 1]
        kept = {name: getattr(step, name) for name in ("success", "terminated", "truncated")}
        repaired.append((states[start], sound._replace(**kept), info))
    return repaired


def _is_seeded(first: Observation, again: Observation, others: list[Observation]) -> bool:
    """Whether two starts from one seed lie much nearer to each other than to any from others."""
    own, *rest = (np.linalg.norm(np.hstack(first) - np.hstack(x)) for x in (again, *others))
    return bool(own <= min(rest) / 4)


def _plain_copy(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, np.ndarray | list | dict) else value


def _picklable(info: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for key, value in info.items():
        with contextlib.suppress(Exception):
            kept[key] = pickle.loads(pickle.dumps(value))
    return kept


def _observed_length(paths: list[_Path]) -> tuple[int | None, str]:
    """How long the environment let random episodes last, and how it ended them.

    This is no limit: a better policy may be given more time.
    """
    longest = max(map(len, paths))
    ends = [path[-1][1] for path in paths if len(path) == longest]
    if any(end.truncated and not end.terminated for end in ends):
        return longest, "the environment truncates itself"
    if sum(bool(end.terminated) for end in ends) >= max(2, len(paths) / 3):
        return longest, "no random episode lasted longer before it terminated"
    return None, "none"


def _success_key(keys: Keys, infos: list[dict[str, Any]]) -> str | None:
    """A key that the user names may appear on success alone, and so not in random play."""
    present = {key for info in infos for key in info}
    if keys.success and keys.success not in present and (fix := nearest(keys.success, present)):
        raise HerError(f"env.success_key is '{keys.success}', which no step's info has.{fix}")
    return keys.success or next((key for key in SUCCESS_KEYS if key in present), None)


def _with_true_types(layout: Observations, o: Array, goals: Array) -> Observations:
    """Environments often return float64 whatever their space says, and rounding would show."""

    def widened(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
        return tuple(
            entry if entry.classes or entry.is_image else replace(entry, dtype="float64")
            for entry in entries
        )

    if not all(np.array_equal(goals.astype(entry.dtype), goals) for entry in layout.g + layout.ag):
        layout = replace(layout, g=widened(layout.g), ag=widened(layout.ag))
    return layout if _fits_float32(o) else replace(layout, o=widened(layout.o))


def _fits_float32(values: Array) -> bool:
    """Whether no column is so far from zero that float32 would blur its changes."""
    size, spread = np.abs(values).max(axis=0), values.std(axis=0)
    return bool(np.all((size < 100) | (size < 1e3 * spread)))


def _spread(points: Array) -> float:
    return (float(np.sqrt(points.var(axis=0).mean())) if points.size else 0.0) or 1.0
