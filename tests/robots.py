"""Environments with the troubles of hardware."""

import fcntl
import os
import signal
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import toys

SCRIPT = {}  # what to do as the step with a number begins, counted from 1


def diary():
    """What all robots in the working folder have been asked: a word and any numbers per line."""
    path = Path("diary.txt")
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def count(word):
    return sum(line[0] == word for line in diary())


def actions():
    return np.array([line[1:] for line in diary() if line[0] == "step"], float)


class Robot(toys.Reach):
    """It has one connection, and `reset` only gives a new goal."""

    def __init__(self, period=0.0, killed_at=0, by="SIGKILL", stuck_at=0):
        super().__init__()
        self.port = open("diary.txt", "a", buffering=1)  # noqa: SIM115
        try:
            fcntl.flock(self.port, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            self.port.close()
            raise
        print("open", file=self.port)
        self.position, self.steps, self.t = np.zeros(2), 0, 0
        self.period, self.killed_at, self.by, self.stuck_at = period, killed_at, by, stuck_at

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        print("reset", file=self.port)
        if 0 < self.stuck_at <= self.steps:  # nobody comes, and then the job is ended
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait()
        self.goal, self.t = self.np_random.uniform(-1, 1, 2), 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        if self.steps == self.killed_at:
            os.kill(os.getpid(), signal.Signals[self.by])
        SCRIPT.get(self.steps, bool)()
        print("step", *action, file=self.port)
        if self.period:
            time.sleep(self.period)
        return super().step(action)

    def close(self):
        print("close", file=self.port)
        self.port.close()


class Guided(Robot):
    """A person steers straight at the goal, in the steps `first` to `last` of each episode."""

    def __init__(self, first=5, last=9, says=None):
        super().__init__()
        self.helped, self.says = range(first, last + 1), says

    def step(self, action):
        if self.t not in self.helped:
            return super().step(action)
        action = np.clip(5 * (self.goal - self.position), -1, 1)
        *results, info = super().step(action)
        return *results, info | {"intervene_action": self.says or action}


class Reversible(toys.Reach):
    """In half of the episodes the motors are reversed. Only the simulator tells, as a secret."""

    def __init__(self, simulated=True):
        super().__init__()
        self.simulated, cue = simulated, gym.spaces.Box(-1, 1, (1,), np.float64)
        if simulated:
            self.observation_space["a_secret"] = cue

    def reset(self, *, seed=None, options=None):
        self.sign = np.random.default_rng([seed, 1]).choice([-1.0, 1.0])
        return super().reset(seed=seed)

    def move(self, action):
        super().move(self.sign * action)

    def observe(self):
        return super().observe() | ({"a_secret": np.array([self.sign])} if self.simulated else {})


for env in (Robot, Guided, Reversible):
    gym.register(f"{env.__name__}-v0", env, max_episode_steps=20)
