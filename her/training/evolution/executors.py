"""Where jobs run: in this process, or on Ray. The only user of Ray."""

import contextlib
import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Protocol
from unittest import mock

from her.core.data import Array
from her.core.errors import HerError, describe, require
from her.training.evolution.worker import Job, Outcome, Worker

log = logging.getLogger(__name__)

MakeWorker = Callable[[Array], Worker]
"""Makes a worker, with environments of its own, from the noise table."""

MAX_ATTEMPTS = 4  # a job that kills this many workers is at fault itself
START_SECONDS = 120


class Workers(Protocol):
    def run(self, jobs: list[Job]) -> list[Outcome]:
        """The outcomes, in the order of the jobs."""

    def close(self) -> None: ...


class InProcess:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def run(self, jobs: list[Job]) -> list[Outcome]:
        return [self._worker.run(job) for job in jobs]

    def close(self) -> None:
        pass


class EvolutionWorker:
    """A Ray actor. Errors come back as values, so that Ray neither logs nor wraps them."""

    def __init__(self, make_worker: MakeWorker, table: Array) -> None:
        self._recipe = make_worker, table
        self._worker: Worker | None = None

    def run(self, job: Job | None) -> Outcome | HerError | None:
        try:
            self._worker = self._worker or self._recipe[0](self._recipe[1])
            return self._worker.run(job) if job else None
        except Exception as error:
            return HerError(str(error) if isinstance(error, HerError) else describe(error))


class OnRay:
    """Actors that share one copy of the table per node. One that dies is replaced."""

    def __init__(
        self, make_worker: MakeWorker, table: Array, count: int, address: str | None
    ) -> None:
        self._ray = _connect(count, address)
        self._recipe = make_worker, self._ray.put(table)
        self._idle = [self._spawn() for _ in range(count)]
        self._started = False

    def _spawn(self) -> Any:
        actor = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(EvolutionWorker)
        return actor.remote(*self._recipe)

    def run(self, jobs: list[Job]) -> list[Outcome]:
        self._await_start()
        waiting, attempts = deque(range(len(jobs))), [0] * len(jobs)
        running: dict[Any, tuple[Any, int]] = {}
        outcomes: dict[int, Outcome] = {}
        while waiting or running:
            while waiting and self._idle:
                actor, i = self._idle.pop(), waiting.popleft()
                running[actor.run.remote(jobs[i])] = actor, i
            (done,), _ = self._ray.wait(list(running))
            actor, i = running.pop(done)
            try:
                outcomes[i] = _unwrap(self._ray.get(done))
            except self._ray.exceptions.RayError as error:
                attempts[i] += 1
                if attempts[i] == MAX_ATTEMPTS:
                    raise HerError(
                        f"The same work killed {MAX_ATTEMPTS} workers in a row. To see why, run it "
                        "in this process with agent.workers=0."
                    ) from error
                log.warning("A worker died. Another takes its place and redoes its work.")
                self._ray.kill(actor)
                actor = self._spawn()
                waiting.append(i)
            self._idle.append(actor)
        return [outcomes[i] for i in range(len(jobs))]

    def _await_start(self) -> None:
        """An actor for which the cluster has no free CPU would otherwise be waited for for ever."""
        if not self._started:
            hellos = [actor.run.remote(None) for actor in self._idle]
            if self._ray.wait(hellos, num_returns=len(hellos), timeout=START_SECONDS)[1]:
                raise HerError("The cluster has too few free CPUs. Lower agent.workers.")
            self._started = True

    def close(self) -> None:
        self._ray.shutdown()


def _unwrap(reply: Outcome | HerError) -> Outcome:
    if isinstance(reply, HerError):
        raise reply
    return reply


def _connect(count: int, address: str | None) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray's switch for loopback only
    ray = require("ray", "ray")
    quiet = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    if address is None:
        with _without_dashboard():
            ray.init(
                "local",
                num_cpus=count,
                num_gpus=0,
                include_dashboard=False,
                object_store_memory=2**28,
                _node_ip_address="127.0.0.1",
                **quiet,
            )
        return ray
    _check_reachable(address)
    try:
        ray.init(address, **quiet)
    except Exception as error:
        raise HerError(f"Cannot join Ray at {address}: {describe(error)}.") from error
    if (cpus := int(ray.cluster_resources().get("CPU", 0))) < count:
        ray.shutdown()
        raise HerError(
            f"The cluster has {cpus} CPUs, and each worker needs one. Lower agent.workers."
        )
    return ray


def _check_reachable(address: str) -> None:
    """Ray itself retries for minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    try:
        if address != "auto":
            socket.create_connection((host, int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError) as error:
        raise HerError(
            f"No Ray cluster answers at {address}. Give the HOST:PORT that `ray start` printed."
        ) from error


@contextlib.contextmanager
def _without_dashboard() -> Iterator[None]:
    """Even with its dashboard and reports off, Ray starts the process behind them, which asks
    cloud metadata servers where it runs. No option prevents that, so the start is skipped."""
    node = require("ray._private.node", "ray")
    with mock.patch.object(node.Node, "start_api_server"):
        yield
