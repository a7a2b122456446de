"""A stand-in for a robot's controller: python arm_controller.py [SOCKET] [KEY=VALUE ...]

It runs the arm of `arm_sim.py` at 20 Hz, whether or not an action comes, and takes one connection
at a time. The keys are that arm's arguments. `arm_driver.py` connects to it.

Each line that it gets is JSON, with an "action", or else a "seed" for a reset. It answers with a
reading at the next tick. Without an action, the joints hold still.
"""

import contextlib
import json
import os
import select
import socket
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from arm_sim import PERIOD, ArmSim


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self.connection, self.lines = connection, connection.makefile("r")
        self.request: dict[str, Any] | None = None
        self.answered_at = 0.0
        self.delays: list[float] = []  # from each reading to the action for it

    def listen(self) -> None:
        if not (line := self.lines.readline()):
            raise ConnectionError
        self.request = json.loads(line)
        if self.request and "action" in self.request:
            self.delays.append(time.monotonic() - self.answered_at)

    def answer(self, reading: dict[str, Any]) -> None:
        self.request, self.answered_at = None, time.monotonic()
        text = json.dumps({key: values.tolist() for key, values in reading.items()})
        self.connection.sendall(f"{text}\n".encode())

    def close(self) -> None:
        self.lines.close()
        self.connection.close()
        if self.delays:
            median, most, worst = 1e3 * np.quantile(self.delays, [0.5, 0.99, 1])
            print(
                f"{len(self.delays)} actions. Delay: median {median:.1f} ms, 99% within {most:.1f} "
                f"ms, longest {worst:.1f} ms. {np.sum(np.array(self.delays) > PERIOD)} came a "
                "period late.",
                flush=True,
            )


def tick(arm: ArmSim, client: Client | None) -> None:
    request = (client and client.request) or {}
    reading = arm.step(np.array(request.get("action", [0.0, 0.0])))[0]
    if client and request:
        client.answer(arm.reset(seed=request["seed"])[0] if "seed" in request else reading)


def serve(arm: ArmSim, server: socket.socket) -> None:
    client, due = None, time.monotonic()
    while True:
        try:
            sources = [server, client.connection] if client else [server]
            ready = select.select(sources, [], [], max(0.0, due - time.monotonic()))[0]
            if client and client.connection in ready:
                client.listen()
            elif server in ready and client:
                server.accept()[0].close()
            elif server in ready:
                client = Client(server.accept()[0])
                client.answer(arm.read())
            else:
                due += PERIOD
                tick(arm, client)
        except ConnectionError:
            if client:
                client.close()
            client = None


def main(words: list[str]) -> None:
    path = Path(next((word for word in words if "=" not in word), "arm.sock"))
    pairs = (word.split("=", 1) for word in words if "=" in word)
    arm = ArmSim(**{key: yaml.safe_load(value) for key, value in pairs})
    # A real controller has a processor to itself. Where Linux allows it, this is the next best.
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(2))
    with socket.socket(socket.AF_UNIX) as server, contextlib.suppress(KeyboardInterrupt):
        if path.is_socket():  # left by an earlier controller
            path.unlink()
        server.bind(str(path))
        server.listen()
        print(f"The arm is at {path}. Ctrl-C ends it.", flush=True)
        serve(arm, server)


if __name__ == "__main__":
    main(sys.argv[1:])
