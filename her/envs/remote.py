"""A pool of environments in a subprocess.

The subprocess is a fresh interpreter that runs this module. Unlike `multiprocessing`, it neither
forks (unsafe under MPI and OpenGL) nor imports the user's script again, and it never loads torch.
"""

import contextlib
import functools
import logging
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

from her.core.data import Array, Columns, Observation, Step
from her.core.errors import HerError, describe
from her.core.frames import Frames
from her.core.needs import Need
from her.envs.make import Env
from her.envs.pool import JoinedPool, LocalPool, Pool, PoolContext, PoolMaker
from her.system.failure import explain
from her.system.signals import survive_signals

log = logging.getLogger(__name__)

# The input of this script ends when the trainer does, however that happens. The subprocess then
# has a moment to close its environments, and is killed together with whatever they started.
# A thread could not do this, since a simulator may hang while it holds the interpreter's lock.
GUARD = "trap '' INT TERM USR1 USR2; read _; sleep 2; kill -s KILL 0"
STAY_AWAKE = 0.01  # seconds


class SinglePools(PoolMaker):
    """For single environments, in this process and in others."""

    needs = frozenset({Need.SINGLE_ENVIRONMENTS})

    def make(self, context: PoolContext) -> Pool:
        workers = context.workers
        remote = context.size - context.local if workers else 0
        sizes = [len(range(worker, remote, workers)) for worker in range(min(workers, remote))]
        pools: list[Pool] = [RemotePool(replace(context, size=size)) for size in sizes]
        if remote < context.size:
            pools.insert(0, LocalPool(context.make_env, context.spec, context.size - remote))
        return pools[0] if len(pools) == 1 else JoinedPool(pools)


class RemotePool(Pool):
    """Returns at once from its constructor, so that the subprocess starts while others work."""

    def __init__(self, context: PoolContext) -> None:
        self._recipe = context.make_env, context.spec, context.size
        self._layout, self._is_needed = context.spec.observations, context.needs_workers
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,  # for GUARD
                start_new_session=True,  # Ctrl-C is for the trainer, which saves first
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            )
        self._connection = Connection(ours.detach())
        self._frames = Frames()  # of the last reply
        self._numbers: dict[str, list[float]] = {}
        self._request(_pickled(self._recipe))

    @functools.cached_property
    def _fallback(self) -> LocalPool | None:
        """Waits for the subprocess to make its environments. None if it could."""
        problem = self._reply()
        if problem is None:
            return None
        if self._is_needed:
            raise HerError(
                f"No environment could be made in a subprocess: {problem} Set env.workers=0."
            )
        log.warning(
            "No environment could be made in a subprocess: %s They are stepped in the main process "
            "instead, which may be slower.",
            problem,
        )
        return LocalPool(*self._recipe)

    def __len__(self) -> int:
        return self._recipe[2]

    def reset(self, slots: Array, seeds: Array) -> Observation:
        if self._fallback:
            return self._fallback.reset(slots, seeds)
        self._request(("reset", slots, seeds))
        first, self._frames = self._reply()
        self._layout.renumber(self._frames, *first)
        return first

    def send(self, slots: Array, u: Array) -> None:
        if self._fallback:
            return self._fallback.send(slots, u)
        self._request(("step", _pack(slots), _pack(u)))

    def receive(self) -> Step:
        if self._fallback:
            return self._fallback.receive()
        columns, self._frames, self._numbers = self._reply()
        step = Step(*map(_unpack, columns))
        self._layout.renumber(self._frames, step.o, step.g, step.ag)
        return step

    def numbers(self) -> Columns:
        if self._fallback:
            return self._fallback.numbers()
        return {key: np.array(values) for key, values in self._numbers.items()}

    def render(self, slot: int, **kwargs: Any) -> Any:
        if self._fallback:
            return self._fallback.render(slot, **kwargs)
        self._request(("render", slot, kwargs))
        return self._reply()

    def call(self, slot: int, function: Callable[[Env], Any]) -> Any:
        if self._fallback:
            return self._fallback.call(slot, function)
        self._request(("call", slot, function))
        return self._reply()

    def close(self) -> None:
        if fallback := vars(self).get("_fallback"):
            fallback.close()
        self._connection.close()
        assert self._process.stdin
        if self._process.stdin.closed:
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        with contextlib.suppress(ProcessLookupError, PermissionError):  # nothing of it is left
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process.stdin.close()

    def _request(self, message: Any) -> None:
        try:
            self._connection.send_bytes(pickle.dumps(message))
        except OSError as error:
            raise self._death() from error

    def _reply(self) -> Any:
        try:
            reply = _receive(self._connection)
        except (EOFError, OSError) as error:
            raise self._death() from error
        if isinstance(reply, HerError):
            raise reply
        return reply

    def _death(self) -> HerError:
        self.close()
        code = self._process.returncode
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return HerError(
            f"An environment subprocess died ({cause}). To see why, run it in the main process "
            "with env.workers=0."
        )


def _pack(array: Array) -> tuple[bytes, str, tuple[int, ...]]:
    """For what is sent at every step: these plain values pickle much faster than an array."""
    return array.tobytes(), array.dtype.str, array.shape


def _unpack(packed: tuple[bytes, str, tuple[int, ...]]) -> Array:
    data, dtype, shape = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


def _receive(connection: Connection) -> Any:
    """Waking a core that has gone to sleep takes long, so stay awake for a moment first."""
    deadline, poller = time.perf_counter() + STAY_AWAKE, select.poll()
    poller.register(connection, select.POLLIN)
    while not poller.poll(0) and time.perf_counter() < deadline:
        os.sched_yield()
    return connection.recv()


def _pickled(recipe: object) -> bytes:
    try:
        return cloudpickle.dumps(recipe)
    except Exception as error:
        return cloudpickle.dumps(error)


def _serve(connection: Connection) -> None:
    """Answer requests until the trainer hangs up or dies."""
    pickled = connection.recv()
    try:
        recipe = cloudpickle.loads(pickled)
        if isinstance(recipe, Exception):
            raise recipe
        pool = LocalPool(*recipe)
    except (Exception, SystemExit) as error:
        connection.send(_message(error))
        return
    connection.send(None)
    try:
        while True:
            request = _receive(connection)
            try:
                reply = _answer(pool, *request)
            except (Exception, SystemExit) as error:
                reply = HerError(_message(error))
            connection.send_bytes(pickle.dumps(reply))
    finally:
        pool.close()


def _answer(pool: LocalPool, command: str, slots: Any, argument: Any) -> Any:
    if command == "reset":
        return pool.reset(slots, argument), pool.frames(slots)
    if command == "call":
        return pool.call(slots, argument)
    if command == "render":
        return pool.render(slots, **argument)
    pool.send(_unpack(slots), _unpack(argument))
    columns = [_pack(column) for column in pool.receive()]
    numbers = {key: values.tolist() for key, values in pool.numbers().items()}
    return columns, pool.frames(_unpack(slots)), numbers


def _message(error: BaseException) -> str:
    return explain(error) if isinstance(error, HerError | SystemExit) else f"{describe(error)}."


if __name__ == "__main__":
    # A scheduler signals every process of a job, and the trainer needs this one to stop cleanly.
    survive_signals()
    subprocess.Popen(["/bin/sh", "-c", GUARD], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        _serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        sys.exit(0)
