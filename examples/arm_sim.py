"""A MuJoCo arm with two joints that pushes a puck: her train env.id=arm_sim:ArmSim-v0

This is the simulator, which waits for each action. `arm_controller.py` runs it on the clock.
"""

from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Reading = dict[str, Array]

MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" gravity="0 0 0" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0" friction="0.3"/>
    <joint armature="0.02" damping="0.3"/>
  </default>
  <worldbody>
    <body>
      <joint name="shoulder" range="-1.9 0.1"/>
      <geom type="capsule" fromto="0 0 0.05 0.35 0 0.05" size="0.012"/>
      <body pos="0.35 0 0">
        <joint name="elbow" range="0.6 2.6"/>
        <geom type="capsule" fromto="0 0 0.05 {forearm} 0 0.05" size="0.012"/>
        <geom name="tip" pos="{forearm} 0 0" size="0.02" contype="1" conaffinity="1"/>
      </body>
    </body>
    <body>
      <joint type="slide" axis="1 0 0" armature="0" damping="{drag}"/>
      <joint type="slide" axis="0 1 0" armature="0" damping="{drag}"/>
      <geom type="cylinder" size="0.04 0.02" mass="0.2" contype="1" conaffinity="1"/>
    </body>
  </worldbody>
  <actuator><{motor} joint="shoulder"/><{motor} joint="elbow"/></actuator>
</mujoco>
"""
MOTORS = {"position": 'position kp="60" kv="2" forcerange="-5 5"', "torque": "motor"}
HOME, CENTRE = np.array([-0.85, 1.7]), np.array([0.46, 0.0])  # radians; metres
PERIOD, STRIDE = 0.05, 0.1  # seconds per step; radians from a joint to its target, at most
RIM, SLOPE = 0.14, 60.0  # beyond this radius the table rises, by so many newtons per metre
RADIUS = 0.05  # of success


def spaces(speeds: bool = True) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """The observation has the joints, the tip, the puck, the way from tip to puck, and speeds."""
    sizes = {"observation": 12 if speeds else 8, "achieved_goal": 2, "desired_goal": 2}
    boxes = {key: gym.spaces.Box(-np.inf, np.inf, (n,), np.float64) for key, n in sizes.items()}
    return gym.spaces.Dict(dict(boxes)), gym.spaces.Box(-1, 1, (2,))


def reward(achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
    return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < RADIUS) - 1.0


class ArmSim(gym.Env[Reading, Array]):
    """An action moves each joint's target, or is its torque. It takes effect `latency` steps late.

    `noise` is the sensors' deviation, in metres and radians. `twist` turns the actions by that many
    radians, as a wrong calibration would. Without `resets`, `reset` only gives a new goal.
    """

    compute_reward = staticmethod(reward)

    def __init__(
        self,
        control: str = "position",
        speeds: bool = True,
        latency: int = 1,
        noise: float = 0.0005,
        resets: bool = True,
        forearm: float = 0.35,
        drag: float = 6.0,
        twist: float = 0.0,
    ) -> None:
        xml = MODEL.format(motor=MOTORS[control], forearm=forearm, drag=drag)
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        self.observation_space, self.action_space = spaces(speeds)
        self.control, self.speeds, self.latency = control, speeds, latency
        self.noise, self.resets = noise, resets
        self.twist = np.array([[np.cos(twist), -np.sin(twist)], [np.sin(twist), np.cos(twist)]])
        self.tip, self.puck = self.data.geom("tip").xpos[:2], self.data.qpos[2:]
        self.goal = CENTRE
        self.tidy_up()

    def tidy_up(self) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:2] = HOME + self.np_random.uniform(-0.1, 0.1, 2)
        mujoco.mj_kinematics(self.model, self.data)
        self.puck[:] = self.draw(away_from=self.tip, by=0.07)
        self.delayed = [np.zeros(2)] * self.latency

    def draw(self, away_from: Array, by: float) -> Array:
        point = CENTRE + self.np_random.uniform(-0.1, 0.1, 2)
        return point if np.linalg.norm(point - away_from) > by else self.draw(away_from, by)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Reading, Any]:
        super().reset(seed=seed)
        if self.resets:
            self.tidy_up()
        self.goal = self.draw(away_from=self.puck, by=RADIUS + 0.01)
        return self.read(), {}

    def step(self, action: Array) -> tuple[Reading, float, bool, bool, dict[str, Any]]:
        self.delayed.append(self.twist @ np.clip(action, -1, 1))
        due = self.delayed.pop(0)
        self.data.ctrl = due if self.control == "torque" else self.data.qpos[:2] + STRIDE * due
        offset = self.puck - CENTRE
        beyond = max(0.0, 1 - RIM / (float(np.linalg.norm(offset)) + 1e-9))
        self.data.qfrc_applied[2:] = -SLOPE * beyond * offset
        mujoco.mj_step(self.model, self.data, round(PERIOD / self.model.opt.timestep))
        mujoco.mj_kinematics(self.model, self.data)
        seen = self.read()
        r = float(reward(seen["achieved_goal"], self.goal, {}))
        return seen, r, False, False, {"is_success": r == 0}

    def read(self) -> Reading:
        exact = np.array([self.data.qpos[:2], self.tip, self.puck])
        joints, tip, puck = self.np_random.normal(exact, self.noise)
        speeds = self.np_random.normal(self.data.qvel, self.noise / PERIOD) if self.speeds else []
        return {
            "observation": np.concatenate([joints, tip, puck, puck - tip, speeds]),
            "achieved_goal": puck,
            "desired_goal": self.goal.copy(),
        }


gym.register("ArmSim-v0", "arm_sim:ArmSim", max_episode_steps=60)
