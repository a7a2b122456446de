"""Recorded episodes in place of random play, so that a real robot need not move."""

from dataclasses import replace

import numpy as np

from her.core.data import Array, Episode, Episodes, Observation, Step, visited
from her.core.spec import EnvSpec
from her.envs.adapter import unpack_info
from her.envs.make import Env
from her.envs.spaces import describe_actions
from her.probe.play import ProbeData
from her.rollout.glitches import Glitches


def from_episodes(env: Env, trained: EnvSpec, episodes: list[Episode]) -> ProbeData:
    """`trained` is the spec of the run that recorded them."""
    spec = replace(trained, actions=describe_actions(env.action_space), task_goal_width=0)
    before, stacked = visited(episodes), Episodes.stack(episodes)
    before = before._replace(g=before.g[:, : spec.g_width])

    def rows(padded: Array) -> Array:
        return padded[stacked.steps]

    after = Observation(rows(stacked.o[:, 1:]), before.g, rows(stacked.ag[:, 1:]))
    r, success, info = map(rows, (stacked.r, stacked.success, stacked.info))
    terminated = np.zeros(len(r), bool)
    terminated[np.cumsum(stacked.length) - 1] = stacked.terminated
    flags = ({spec.success_key: flag} if spec.success_key else {} for flag in success)
    return ProbeData(
        spec=spec,
        before=before,
        steps=Step(*after, r, r, success, terminated, np.zeros(len(r), bool), info),
        infos=[unpack_info(spec.info, row) for row in info] if spec.info else list(flags),
        episode=np.repeat(np.arange(len(episodes)), stacked.length),
        goals=stacked.g[:, 0, : spec.g_width],
        starts=stacked.ag[:, 0],
        start_observations=stacked.o[:, 0, : spec.o_numbers],
        horizon_source="the run's own",
        repeats=False,
        is_seeded=False,
        glitches=Glitches.judged_from(after, spec),
        step_seconds=np.inf,
        frames=stacked.frames,
        is_real=True,
    )
