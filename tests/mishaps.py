"""Environments that exit, crash, hang, or fail to render."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from toys import Reach

from her.system.launchers import launched


class Mishap(Reach):
    """Has its mishap at its `after`-th step, and on one rank only if `rank` is given."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, mishap="none", after=200, rank=None, render_mode=None):
        super().__init__()
        self.mishap, self.frames = mishap, 0
        self.left = after if rank in (None, launched().rank) else np.inf

    def move(self, action):
        self.left -= 1
        if self.left == 0:
            self.go_wrong()
        super().move(action)

    def go_wrong(self):
        if self.mishap == "raise":
            raise ValueError("the gearbox broke")
        if self.mishap == "exit":
            sys.exit(0)
        if self.mishap == "segfault":
            ctypes.string_at(0)
        if self.mishap == "preempt" and not Path("preempted").exists():
            Path("preempted").touch()
            os.kill(os.getpid(), signal.SIGUSR2)
        if self.mishap.startswith("hang"):
            simulator = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL)
            Path("pids.partial").write_text(f"{os.getpid()} {simulator.pid}")
            Path("pids.partial").rename("pids")
            while self.mishap == "hang_with_lock":
                ctypes.PyDLL(None).sleep(600)  # keeps the interpreter's lock
            time.sleep(600)

    def render(self):
        """The first frame, which proves that rendering works, is always good."""
        self.frames += 1
        if self.frames > 1 and self.mishap == "render_raises":
            raise RuntimeError("the context is lost")
        if self.frames > 5 and self.mishap == "render_gives_none":
            return None
        size = self.frames if self.mishap == "render_grows" else 8
        return np.zeros((size, size, 3), np.uint8)


gym.register("Mishap-v0", Mishap, max_episode_steps=20)


def is_open_mpi():
    mpirun = Path(sys.executable).with_name("mpirun")
    return (
        "Open MPI" in subprocess.run([mpirun, "--version"], capture_output=True, text=True).stdout
    )
