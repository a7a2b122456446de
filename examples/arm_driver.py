"""A driver for one real robot: her train env.id=arm_driver:Arm-v0 env.real=true

It talks to `arm_controller.py`, which must be running. For your own robot, copy this file, and
replace the spaces, the reward and the three places that use the connection.
"""

import json
import socket
from typing import Any

import gymnasium as gym
import numpy as np
from arm_sim import Array, Reading, reward, spaces


class Arm(gym.Env[Reading, Array]):
    def __init__(self, address: str = "arm.sock") -> None:
        """Opens the connection, and moves nothing."""
        self.connection = socket.socket(socket.AF_UNIX)
        self.lines = self.connection.makefile("r")
        try:
            self.connection.connect(address)
            first = self.receive()
        except OSError as error:
            self.close()
            raise ConnectionError(f"no free arm_controller.py is at {address}") from error
        self.observation_space, self.action_space = spaces(len(first["observation"]) > 8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Reading, Any]:
        """It may take any time, and may do no more than choose a new goal."""
        super().reset(seed=seed)
        self.send(seed=seed)
        return self.receive(), {}

    def step(self, action: Array) -> tuple[Reading, float, bool, bool, dict[str, Any]]:
        """Sends the action at once, and waits for the next reading. That wait sets the pace.

        If a person took over, put their action into the info, as "intervene_action".
        """
        self.send(action=action.tolist())
        seen = self.receive()
        r = float(self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}))
        return seen, r, False, False, {"is_success": r == 0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Learning calls this while `step` runs, so it must not touch the robot."""
        return reward(achieved_goal, desired_goal, info)

    def close(self) -> None:
        """Make the robot safe here. This controller holds still once the connection is gone."""
        self.lines.close()
        self.connection.close()

    def send(self, **request: Any) -> None:
        self.connection.sendall(f"{json.dumps(request)}\n".encode())

    def receive(self) -> Reading:
        if not (line := self.lines.readline()):
            raise ConnectionError("the controller has closed the connection")
        return {key: np.array(values) for key, values in json.loads(line).items()}


gym.register("Arm-v0", "arm_driver:Arm", max_episode_steps=60)
