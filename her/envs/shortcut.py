"""Quicker steps for Gymnasium-Robotics, which looks every joint up by its name on every step.

Only training uses this. Tests and evaluations run on the environment as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from her.core.data import Array
from her.envs.highway_shortcut import skip_tables
from her.envs.make import Env

HELPERS = "gymnasium_robotics.utils.mujoco_utils"


@dataclass(frozen=True)
class WithShortcut:
    inner: Callable[..., Env]

    def __call__(self, **kwargs: Any) -> Env:
        env = self.inner(**kwargs)
        add_shortcut(env)
        return env


def add_shortcut(env: Env) -> str | None:
    """What it does, if one applies."""
    if helpers := _quicker_helpers(env):
        env.unwrapped._utils = helpers  # type: ignore[attr-defined]
        return "joints are looked up once"
    return "observations are made without pandas" if skip_tables(env.unwrapped) else None


def _quicker_helpers(env: Env) -> SimpleNamespace | None:
    """None unless the environment uses those helpers, and these give the same bits."""
    robot: Any = env.unwrapped
    usual = getattr(robot, "_utils", None)
    if not isinstance(usual, ModuleType) or usual.__name__ != HELPERS:
        return None
    import mujoco

    model, names = robot.model, robot._model_names.joint_names
    joints = [model.joint(name) for name in names if name.startswith("robot")]
    positions, speeds = (
        np.array([getattr(j, a)[0] for j in joints], int) for a in ("qposadr", "dofadr")
    )
    position_of = {joint.name: int(joint.qposadr[0]) for joint in joints}

    def robot_get_obs(given: Any, data: Any, joint_names: Any) -> tuple[Array, Array]:
        if given is not model or joint_names != names:
            return usual.robot_get_obs(given, data, joint_names)
        return data.qpos[positions], data.qvel[speeds]

    def set_joint_qpos(given: Any, data: Any, name: str, value: Any) -> None:
        if given is not model or name not in position_of or not isinstance(value, float):
            return usual.set_joint_qpos(given, data, name, value)
        data.qpos[position_of[name]] = value

    quick = {"robot_get_obs": robot_get_obs, "set_joint_qpos": set_joint_qpos}
    helpers = SimpleNamespace(**vars(usual) | quick)

    def trial(tried: Any) -> list[Array]:
        data = mujoco.MjData(model)
        data.qpos[:], data.qvel[:] = np.arange(model.nq), -np.arange(model.nv)
        for i, name in enumerate(position_of):
            tried.set_joint_qpos(model, data, name, i + 0.5)
        return [data.qpos.copy(), *tried.robot_get_obs(model, data, names)]

    if len(joints) < 2 or any(len(joint.qpos0) != 1 for joint in joints):
        return None  # a ball or a free joint has several entries
    return helpers if all(map(np.array_equal, trial(helpers), trial(usual))) else None
