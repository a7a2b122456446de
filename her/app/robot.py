"""From settings to an algorithm for one real robot."""

import math
from collections.abc import Iterator

import numpy as np

from her.app.problem import Problem
from her.core.carry import with_stacks
from her.core.components import Component
from her.core.data import Array, Episode, Episodes, Observation, Step
from her.core.needs import Need
from her.discovery.search import Search
from her.discovery.way_back import WayBack
from her.envs.adapter import Adapter
from her.envs.robot_pool import intervention
from her.envs.tap import Playback, Take
from her.replay.buffer import EpisodeBuffer
from her.rollout.control import Control, Record
from her.rollout.exploration import Exploration
from her.tasks.recorded import under_task
from her.training.experience import Source
from her.training.off_policy import Cycle
from her.training.on_the_clock import Corrections, OnTheClock
from her.training.updater import Updater


def make_on_the_clock(
    problem: Problem,
    updater: Updater,
    sources: list[Source],
    exploration: Exploration,
    cycle: Cycle,
    plug_ins: dict[str, Component],
    search: Search | None,
) -> OnTheClock:
    rng = problem.rng("exploration")
    goals, way_back = problem.situation.facts.goals, None
    if goals and problem.settings.guide == "auto":
        way_back = WayBack(np.array(goals.least_move))

    def steer(seen: Observation, u: Array) -> Array:
        # Each guide is read once, since learning may drop it meanwhile.
        for guide in (search and search.guide, way_back and way_back.guide):
            u = guide(seen.o, seen.ag, u, rng) if guide else u
        return u

    robot, tap = problem.robot(), problem.tap
    collector = problem.training_collector(pool=robot)
    control = Control(collector, robot, exploration, steer, problem.close_env)
    takes = (take for take in (tap.takes if tap else ()) if take.actions)
    probed = [record for i, take in enumerate(takes) for record in _records(problem, take, i)]
    corrections = _corrections(problem, sources[0])
    parts = updater, problem.task, sources, control, cycle, plug_ins, search
    algorithm = OnTheClock(*parts, probed, corrections, way_back)
    problem.resources.callback(algorithm.close)
    return algorithm


def _corrections(problem: Problem, own: Source) -> Corrections | None:
    given = problem.settings
    if not problem.situation.has(Need.CLONING, Need.CONTINUOUS):
        return None
    buffer = EpisodeBuffer(own.buffer.dtype, own.buffer.capacity, problem.spec.observations)
    rows = math.ceil(given.demo_share * int(given.batch_size))
    return Corrections(Source(buffer, own.sampler, rows), given.demo_weight)


def _records(problem: Problem, take: Take, seed: int) -> Iterator[Record]:
    """An episode of the probe, as if training had collected it."""
    spec = problem.spec
    adapter = Adapter(Playback(take.results), spec, keeps_frames=True)
    # An earlier run's probe may have had other limits.
    u = spec.actions.from_env(np.array(take.actions[: spec.horizon]), math.inf)
    first, rows, helped = adapter.reset(0), [], np.zeros(len(u), bool)
    for t in range(len(u)):
        rows.append(adapter.step(u[t]))
        if (taken := intervention(adapter.info, spec.actions)) is not None:
            u[t], helped[t] = taken[0], True
    steps = Step(*map(np.array, zip(*rows, strict=True)))
    o, g, ag = (np.vstack(pair) for pair in zip(first, steps[:3], strict=True))
    o = with_stacks(spec, o).astype(spec.o_dtype)
    rest = steps.r, steps.r.copy(), steps.success, steps.info, bool(steps.terminated[-1])
    episode = Episode(o, ag, g[:-1], u, *rest, adapter.frames)
    episode = problem.play.glitches.repair(Episodes.stack([episode]), g[-1:])[0]
    for part in under_task(episode, problem.task, seed):
        yield Record(part, helped[: len(part)])
        helped = helped[len(part) :]
