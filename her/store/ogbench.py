"""Episodes to and from the `.npz` files of OGBench (Park et al. 2025).

A file has flat `observations`, `actions` and `terminals`. A terminal row ends its episode, and
only supplies the last observation.
"""

from pathlib import Path

import numpy as np

from her.core.data import Array, Episode
from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.envs.make import Env
from her.store import archive
from her.store.datasets import unusable
from her.store.origin import origin_of
from her.system.files import atomic

ARRAYS = ("observations", "actions", "terminals")
MOST_OVERSHOOT = 3  # of the actions' bounds. Less may be noise that the environment clipped


def write_npz(path: Path, env_id: str, episodes: list[tuple[Array, Array]]) -> None:
    """Each episode has as many actions as observations."""
    observations, actions = (np.concatenate(x, dtype="f4") for x in zip(*episodes, strict=True))
    terminals = np.concatenate([np.arange(len(o)) == len(o) - 1 for o, _ in episodes])
    with atomic(path) as file:
        np.savez_compressed(
            file,
            observations=observations,
            actions=actions,
            terminals=terminals,
            env_id=env_id.rpartition(":")[2],
            her_format=archive.FORMAT,
        )


def read_npz(name: str, spec: EnvSpec, env: Env) -> tuple[list[Episode], str]:
    """The episodes, and the id of their environment if the file has one.

    The file holds no goals or rewards, so each episode's goal is where it ends.
    """
    if not env.has_wrapper_attr("with_goal"):
        raise unusable(name, None, "It holds no goals. Add her.ext:GoalFromInfo to env.wrappers.")
    (observations, actions, terminals), env_id = _contents(Path(name).expanduser(), env)
    shapes = {
        "observations": (observations.shape, (terminals.size, spec.o_width)),
        "actions": (actions.shape, (terminals.size, spec.actions.width)),
    }
    for what, (found, needed) in shapes.items():
        if found != needed:
            raise unusable(name, None, f"Its {what} have the shape {found}, and not {needed}.")
    if not (np.isfinite(observations).all() and np.isfinite(actions).all()):
        raise unusable(name, None, "It holds NaN or infinity.")
    low, high = spec.actions.bounds
    if (np.abs(actions - (low + high) / 2) > MOST_OVERSHOOT * (high - low) / 2).any():
        raise unusable(name, None, "Some of its actions lie far outside the action space.")
    ends = np.flatnonzero(terminals) + 1
    parts = zip(np.split(observations, ends), np.split(actions, ends), strict=True)
    episodes = [_episode(o, u[:-1], spec, env) for o, u in parts if len(o) > 1]
    if not episodes:
        raise HerError(f"The dataset {name} has no steps. Choose another.")
    return episodes, env_id


def _contents(path: Path, env: Env) -> tuple[list[Array], str]:
    if not path.is_file():
        raise HerError(
            f"There is no dataset at {path}. Check the path, or make one with `her dataset "
            f"oracle={origin_of(env).name} out={path}`."
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as npz:
            archive.check_format(int(npz.get("her_format", 1)), path)
            arrays = [npz[key].astype(np.float32, copy=False) for key in ARRAYS]
            return arrays, str(npz.get("env_id", ""))
    except archive.DAMAGE as error:
        raise HerError(
            f"{path} is damaged, or lacks one of the numeric arrays {', '.join(ARRAYS)}. Fetch or "
            "make it again."
        ) from error


def _episode(observations: Array, actions: Array, spec: EnvSpec, env: Env) -> Episode:
    with_goal = env.get_wrapper_attr("with_goal")(observations)
    o, g, ag = spec.observations.read(with_goal, (len(observations),))
    r, steps = env.get_wrapper_attr("compute_reward")(ag[1:], g[1:], {}), len(actions)
    return Episode(
        o=o.astype(spec.o_dtype),
        ag=ag,
        g=g[1:],
        u=spec.actions.from_env(actions),
        r=r,
        task_r=r,
        success=np.zeros(steps),  # nothing was pursued
        info=np.zeros((steps, spec.info_width)),
        terminated=False,
    )
