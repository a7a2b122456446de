"""Episodes to and from the `.npz` files of OGBench (Park et al. 2025).

A file has flat `observations`, `actions` and `terminals`. A terminal row ends its episode, and
only supplies the last observation. For an environment with goals of its own, the file also has
`achieved_goals` and `desired_goals`, with a row for each observation.
"""

from collections.abc import Callable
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
GOALS = ("achieved_goals", "desired_goals")
MAX_OVERSHOOT = 3  # of the actions' bounds. Less may be noise that the environment clipped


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


def read_npz(
    name: str, spec: EnvSpec, env: Env, reward: Callable[[Array, Array], Array]
) -> tuple[list[Episode], str]:
    """The episodes, and the id of their environment if the file has one.

    `reward(ag, g)` is what a step of the environment pays. If the file holds no goals, each
    episode's goal is where it ends.
    """
    arrays, env_id = _contents(Path(name).expanduser(), env)
    if cause := _missing_goals(arrays, spec, env) or _fault(arrays, spec):
        raise unusable(name, None, cause)
    ends = np.flatnonzero(arrays["terminals"]) + 1
    parts = zip(*(np.split(array, ends) for array in arrays.values()), strict=True)
    named = (dict(zip(arrays, part, strict=True)) for part in parts if len(part[0]) > 1)
    episodes = [_episode(rows, spec, env, reward) for rows in named]
    if not episodes:
        raise HerError(f"The dataset {name} has no steps. Choose another.")
    return episodes, env_id


def _contents(path: Path, env: Env) -> tuple[dict[str, Array], str]:
    if not path.is_file():
        raise HerError(
            f"There is no dataset at {path}. Check the path, or make one with `her dataset "
            f"oracle={origin_of(env).name} out={path}`."
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as npz:
            archive.check_format(int(npz.get("her_format", 1)), path)
            arrays = {key: npz[key].astype(np.float32, copy=False) for key in ARRAYS}
            if all(key in npz for key in GOALS):
                arrays |= {key: npz[key].astype(np.float64, copy=False) for key in GOALS}
            return arrays, str(npz.get("env_id", ""))
    except archive.DAMAGE as error:
        raise HerError(
            f"{path} is damaged, or lacks one of the numeric arrays {', '.join(ARRAYS)}. Fetch or "
            "make it again."
        ) from error


def _missing_goals(arrays: dict[str, Array], spec: EnvSpec, env: Env) -> str | None:
    if not spec.ag_width:
        return "The environment has no goals. Map them with env.goal, or her.ext:GoalFromInfo."
    if spec.info or spec.observations.images:
        return "It cannot hold the images or the info that this run needs. Use a Minari dataset."
    if GOALS[0] not in arrays and not env.has_wrapper_attr("with_goal"):
        return f"It needs the arrays {' and '.join(GOALS)}, with a row for each observation."
    return None


def _fault(arrays: dict[str, Array], spec: EnvSpec) -> str | None:
    rows = arrays["terminals"].size
    o_width = spec.goal_map.observation_width if spec.goal_map else spec.o_width
    widths = {"observations": o_width, "actions": spec.actions.width}
    for key, width in (widths | dict.fromkeys(GOALS, spec.ag_width)).items():
        if key in arrays and arrays[key].shape != (rows, width):
            return f"Its {key} have the shape {arrays[key].shape}, and not {(rows, width)}."
    if not all(np.isfinite(array).all() for array in arrays.values()):
        return "It holds NaN or infinity."
    if rows and not arrays["terminals"].any():
        return "Its terminals mark no end of an episode. Set them to 1 in the last row of each."
    low, high = spec.actions.bounds
    reach = MAX_OVERSHOOT * (high - low) / 2
    if low.size and (np.abs(arrays["actions"] - (low + high) / 2) > reach).any():
        return "Some of its actions lie far outside the action space."
    return None


def _episode(
    rows: dict[str, Array], spec: EnvSpec, env: Env, reward: Callable[[Array, Array], Array]
) -> Episode:
    steps = len(rows["actions"]) - 1
    if GOALS[0] in rows and not spec.goal_map:
        o, g, ag = rows["observations"], rows["desired_goals"], rows["achieved_goals"]
    else:  # a mapping also hides the entries that show an episode's own goal
        with_goal = env.get_wrapper_attr("with_goal")(rows["observations"])
        o, g, ag = spec.observations.read(with_goal, (steps + 1,))
        g = g if spec.goals_are_offsets else rows.get("desired_goals", g)
    # The task judges by the reward whether a recorded goal was reached. Without one, none was.
    success = np.full(steps, np.nan if GOALS[0] in rows else 0.0)
    r = reward(ag[1:], g[:-1])
    return Episode(
        o=o.astype(spec.o_dtype),
        ag=ag,
        g=g[:-1],
        u=spec.actions.from_env(rows["actions"][:-1]),
        r=r,
        task_r=r,
        success=success,
        info=np.zeros((steps, 0)),
        terminated=False,
    )
