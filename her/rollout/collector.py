"""The one loop that steps environments."""

import copy
import functools
import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from her.core.carry import Carry, repeating
from her.core.data import (
    END_FIELDS,
    STATE_FIELDS,
    STEP_FIELDS,
    Act,
    Array,
    Episode,
    Episodes,
    Hooks,
    Metrics,
    Observation,
    State,
    Step,
)
from her.core.errors import HerError, describe
from her.core.fields import episode_fields
from her.core.frames import Frames
from her.core.observations import Observations
from her.core.spec import EnvSpec
from her.envs.age import Age, set_numbers
from her.envs.pool import Pool
from her.rollout.crashes import Crash
from her.rollout.glitches import Glitches
from her.rollout.info_numbers import InfoNumbers, means
from her.rollout.seeds import training_seeds
from her.rollout.strays import Strays

log = logging.getLogger(__name__)


class StepCollector:
    """Steps a pool of environments with one policy call per step, and cuts out the episodes.

    The policy acts once in `spec.action_repeat` steps, and episodes hold every step.

    An episode ends when it terminates, is truncated, or reaches `spec.horizon`. Unfinished ones
    carry over to the next call. Each episode starts from a seed of its own, so its seed and its
    actions are all that is needed to bring an environment back to where it was.
    """

    def __init__(
        self,
        pool: Pool,
        spec: EnvSpec,
        hooks: Hooks,
        rng: np.random.Generator,
        *,
        endings: Sequence[Crash | Strays] = (),
        glitches: Glitches | None = None,
        age: Age | None = None,
        keep_episodes: int = 100,
        keep_frames: bool = True,
        until_success_within: float | None = None,
        on_frame: Callable[[Any], None] | None = None,
        render_kwargs: dict[str, Any] | None = None,
    ) -> None:
        """With `on_frame`, the first environment is rendered after every step.

        Without `keep_frames`, episodes have the indices of their images, and not the images.
        Any of the `endings` may end an episode. `glitches` repairs finished episodes. Each
        episode begins at the `age` that its owner has put there by then.
        """
        self.pool = pool
        self.total_steps = 0
        self.total_episodes = 0
        self.epoch_episodes: deque[Episode] = deque(maxlen=keep_episodes)
        self._spec, self._hooks, self._rng, self._endings = spec, hooks, rng, endings
        self._glitches, self._age = glitches, {} if age is None else age
        self._on_frame, self._render_kwargs = on_frame, render_kwargs or {}
        self._epoch_lengths: list[int] = []
        self._numbers, self._epoch_numbers = InfoNumbers(len(pool)), list[Metrics]()
        self._paths = _empty_paths(spec, len(pool))  # the running episode of each slot
        self._layout, self._keep_frames = spec.observations, keep_frames
        self._frames = [Frames() for _ in range(len(pool))]  # and its images
        self._carry = Carry(spec, len(pool), spec.action_repeat)
        if (taken := pool.taken()) is not None:
            self._carry.took(taken, np.arange(len(pool)))
        self._keep_episodes, self._within = keep_episodes, until_success_within
        self._goals = np.zeros((len(pool), spec.g_width))  # for each slot's next action
        self._hook_set_goal = np.zeros(len(pool), bool)
        self._seeds = np.zeros(len(pool), np.int64)
        self._running = np.zeros(len(pool), bool)

    def rounds(self, steps: int) -> list[Array]:
        """The slots to step together, again and again, to take exactly `steps` steps.

        A vector environment steps as a whole, and so takes about as many.
        """
        size = len(self.pool)
        if self.pool.steps_together:
            return [np.arange(size)] * math.ceil(steps / size)
        if steps < size:  # the environments take turns
            return [np.sort((self.total_steps + np.arange(steps)) % size)] if steps else []
        return [np.arange(min(size, left)) for left in range(steps, 0, -size)]

    def send(self, act: Act, slots: Array) -> None:
        """Begin a step in each of `slots`. The caller is free until it calls `receive`."""
        if not self._running[slots].all():
            idle = np.intersect1d(slots, self.pool.free_slots(self._running), assume_unique=True)
            if len(idle):
                self._start(idle, training_seeds(self._rng, len(idle)))
            slots = slots[self._running[slots]]
        paths, t = self._paths, self._paths.length[slots]
        before = Observation(paths.o[slots, t], self._goals[slots], paths.ag[slots, t])
        u = self._carry.act(act, before, slots)
        self.pool.send(slots, u)
        self._sent = slots, before, u

    def receive(self) -> tuple[Array, Episodes | None]:
        """Finish the step. Returns the slots in which it ended an episode, and those episodes."""
        slots, before, u = self._sent
        paths, t = self._paths, self._paths.length[slots]
        step = self._rewritten(slots, before, t + 1)
        if (taken := self.pool.taken()) is not None:
            self._carry.took(u := taken, slots)
        paths.g[slots, t], paths.u[slots, t] = before.g, u
        paths.r[slots, t], paths.task_r[slots, t] = step.r, step.task_r
        paths.success[slots, t], paths.info[slots, t] = step.success, step.info
        paths.o[slots, t + 1], paths.ag[slots, t + 1] = step.o, step.ag
        paths.length[slots] = t + 1
        paths.terminated[slots] = step.terminated
        self._hold_frames(slots, step.o, self._goals[slots], step.ag)
        self.total_steps += len(slots)
        if self._on_frame and slots[0] == 0:
            self._render(self._on_frame)

        ended = slots[step.terminated | step.truncated | (t + 1 >= self._spec.horizon)]
        return ended, self._finish(ended) if len(ended) else None

    def cut_running(self) -> Episodes | None:
        """End the running episodes where they are, and return those that have a step."""
        slots = np.flatnonzero(self._running & (self._paths.length > 0))
        return self._finish(slots) if len(slots) else None

    def steps_taken(self, slots: Array) -> Array:
        """In the running episodes of `slots`."""
        return self._paths.length[slots]

    def discard_running(self) -> None:
        self._running[:] = False

    def collect_episodes(self, act: Act, seeds: int | Sequence[int] | Array) -> list[Episode]:
        """Play one whole episode for each seed, in their order; or that many with new seeds."""
        seeds = training_seeds(self._rng, seeds) if isinstance(seeds, int) else np.asarray(seeds)
        self.discard_running()
        playing = np.zeros(len(self.pool), int)  # each slot's position in `seeds`
        finished: dict[int, Episode] = {}
        started = 0
        while len(finished) < len(seeds):
            idle = self.pool.free_slots(self._running)[: len(seeds) - started]
            if len(idle):
                playing[idle] = started + np.arange(len(idle))
                self._start(idle, seeds[playing[idle]])
                started += len(idle)
            self.send(act, np.flatnonzero(self._running))
            ended, episodes = self.receive()
            for slot, episode in zip(ended, episodes or (), strict=True):
                finished[playing[slot]] = replace(episode, numbers=self._numbers.of(slot))
        return [finished[i] for i in range(len(seeds))]

    def _start(self, slots: Array, seeds: Array) -> None:
        for slot in slots if self._age else ():
            self.pool.call(slot, functools.partial(set_numbers, age=self._age))
        given = self.pool.reset(slots, seeds)
        goals = given.g.copy()
        first = self._hooks.start(given, seeds)
        self._hook_set_goal[slots] = self._changed(goals, first.g)
        self._paths.o[slots, 0], self._goals[slots], self._paths.ag[slots, 0] = first
        self._paths.length[slots] = 0
        self._paths.terminated[slots] = False
        self._seeds[slots] = seeds
        self._running[slots] = True
        self._carry.begin(slots, self.pool.keeps_moving)
        self._numbers.begin(slots)
        for slot in slots if self._layout.images else ():
            self._frames[slot] = Frames()
        self._hold_frames(slots, *first)

    def _hold_frames(self, slots: Array, o: Array, g: Array, ag: Array) -> None:
        for row, slot in enumerate(slots if self._layout.images else ()):
            self._frames[slot].hold(self._layout.frames_in(o[row], g[row], ag[row]).keys())

    def _rewritten(self, slots: Array, before: Observation, t: Array) -> Step:
        """The pool's step, after the hooks. A goal that a hook set stays until one sets another."""
        given = self.pool.receive()
        self._numbers.add(slots, self.pool.numbers())
        if self._layout.images:
            given = given._replace(o=self._carry.stacked(given.o, slots))
        goals = given.g.copy()
        step = self._hooks.rewrite(before, given, t)
        for ending in self._endings:  # after the hooks, which may take an early end for a success
            step = ending.applied_to(step)
        if self._within is not None:  # a success that near its goal cuts the episode
            near = np.linalg.norm(step.ag - before.g[:, : step.ag.shape[1]], axis=1) <= self._within
            step = step._replace(truncated=step.truncated | (near & (step.success == 1)))
        changed = self._changed(goals, step.g)
        new = changed | ~self._hook_set_goal[slots]
        self._goals[slots[new], : step.g.shape[1]] = step.g[new]  # columns that a task added stay
        self._hook_set_goal[slots] |= changed
        return step

    def _changed(self, goals: Array, from_hook: Array) -> Array:
        changed = (from_hook[:, : goals.shape[1]] != goals).any(axis=1)
        if changed.any() and not self._hooks.may_set_goals:
            raise HerError(
                f"{type(self._hooks).__name__} changed a goal, but its rewards and successes are "
                "the environment's, for the environment's goal. Choose training goals with a "
                "curriculum, or change the environment's own with a wrapper."
            )
        return changed

    def repaired(self, episodes: Episodes, last_goals: Array | None = None) -> Episodes:
        return self._glitches.repair(episodes, last_goals) if self._glitches else episodes

    def _finish(self, slots: Array) -> Episodes:
        episodes = self.repaired(self._paths.take(slots), self._goals[slots])
        self._running[slots] = False
        self.total_episodes += len(slots)
        latest = range(max(0, len(slots) - self._keep_episodes), len(slots))
        self.epoch_episodes.extend(episodes[i] for i in latest)
        self._epoch_lengths += episodes.length.tolist()
        self._epoch_numbers += map(self._numbers.of, slots) if self._numbers.keys else []
        if not (self._layout.images and self._keep_frames):
            return episodes
        keys = np.concatenate([self._frames[slot].keys() for slot in slots])
        return replace(episodes, frames=Frames().hold(keys))

    def _render(self, on_frame: Callable[[Any], None]) -> None:
        try:
            frame = self.pool.render(0, **self._render_kwargs)
        except Exception as error:
            log.warning("Rendering failed and is now off: %s.", describe(error))
            self._on_frame = None
        else:
            on_frame(frame)

    def diagnostics(self) -> Metrics:
        """Totals, and the lengths and the `info` of the episodes that ended in this epoch."""
        totals = {"steps": float(self.total_steps), "episodes": float(self.total_episodes)}
        if not self._epoch_lengths:
            return totals
        totals |= means(self._epoch_numbers, len(self._epoch_lengths))
        summaries: dict[str, Any] = {"mean": np.mean, "std": np.std, "min": min, "max": max}
        return totals | {f"length_{k}": float(f(self._epoch_lengths)) for k, f in summaries.items()}

    def end_epoch(self) -> Metrics:
        """Return the diagnostics and forget the finished episodes. Unfinished ones count later."""
        figures = self.diagnostics()
        self.epoch_episodes.clear()
        self._epoch_lengths.clear()
        self._epoch_numbers.clear()
        return figures

    def totals(self) -> State:
        """The part of a snapshot that holds no episodes."""
        return {
            "rng": self._rng.bit_generator.state,
            "total_steps": self.total_steps,
            "total_episodes": self.total_episodes,
            "epoch_lengths": list(self._epoch_lengths),
            "epoch_numbers": list(self._epoch_numbers),
            "epoch_episodes": None,
            "running": [],
        }

    def snapshot(self) -> State:
        kept = list(self.epoch_episodes)
        return self.totals() | {
            "epoch_episodes": without_frames(Episodes.stack(kept)) if kept else None,
            "running": [
                {
                    "slot": slot,
                    "seed": self._seeds[slot],
                    "goal": self._goals[slot].copy(),
                    "episode": without_frames(self._paths[slot]),
                    "frames": self._frames[slot].to_state(),
                }
                for slot in np.flatnonzero(self._running).tolist()
            ],
        }

    def restore(self, snapshot: State) -> list[Episode]:
        """Replay the running episodes, and return those that turned out differently this time.

        Their environments start afresh.
        """
        self._rng.bit_generator.state = snapshot["rng"]
        self.total_steps, self.total_episodes = snapshot["total_steps"], snapshot["total_episodes"]
        self._epoch_lengths = list(snapshot["epoch_lengths"])
        self._epoch_numbers = list(snapshot.get("epoch_numbers", []))
        self.epoch_episodes.clear()
        if snapshot["epoch_episodes"]:
            self.epoch_episodes.extend(Episodes(**snapshot["epoch_episodes"]))
        self._running[:] = False
        return [
            episode
            for saved, goal, episode in unfinished(snapshot, self._layout)
            if not self._replay(saved["slot"], saved["seed"], goal, episode)
        ]

    def _replay(self, slot: int, seed: int, goal: Array, episode: Episode) -> bool:
        if not self.pool.takes_seeds:
            return False
        if slot >= len(self.pool) or len(episode) >= self._spec.horizon:
            return False
        slots = np.array([slot])
        self._start(slots, np.array([seed]))
        for t in range(len(episode)):
            before = Observation(episode.o[None, t], episode.g[None, t], episode.ag[None, t])
            self.pool.send(slots, self._carry.act(repeating(episode.u[t]), before, slots))
            step = self._rewritten(slots, before, np.array([t + 1]))
            same = np.array_equal(step.o[0].astype(episode.o.dtype), episode.o[t + 1])
            same = same and math.isclose(step.r[0], episode.r[t], rel_tol=1e-6)
            if not same or step.terminated[0] or step.truncated[0]:
                self._running[slot] = False
                return False
        for name in STATE_FIELDS + STEP_FIELDS:
            saved = getattr(episode, name)
            getattr(self._paths, name)[slot, : len(saved)] = saved
        self._paths.length[slot], self._goals[slot] = len(episode), goal
        self._frames[slot] = episode.frames
        return True


def unfinished(snapshot: State, layout: Observations) -> Iterator[tuple[State, Array, Episode]]:
    """Each running episode of a snapshot: its entry there, its next goal, and its steps so far."""
    for saved in snapshot["running"]:
        arrays, goal = copy.deepcopy((saved["episode"], saved["goal"]))
        episode = Episode(**arrays, frames=Frames(saved["frames"]))
        goals = np.vstack([episode.g, goal])
        layout.renumber(episode.frames, episode.o, goals, episode.ag)
        yield saved, goals[-1], replace(episode, g=goals[:-1])


def without_frames(episodes: Episode | Episodes) -> State:
    return {f.name: getattr(episodes, f.name) for f in fields(episodes) if f.name != "frames"}


def _empty_paths(spec: EnvSpec, n: int) -> Episodes:
    arrays: State = {
        field.name: np.zeros((n, spec.horizon + field.per_state, *field.shape), field.dtype)
        for field in episode_fields(spec)
    }
    arrays |= {name: np.zeros(n, bool) for name in END_FIELDS}
    return Episodes(**arrays, length=np.zeros(n, np.int64))
