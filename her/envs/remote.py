"""A pool of environments in a subprocess.

The subprocess is a fresh interpreter that runs this module. Unlike `multiprocessing`, it neither
forks (unsafe under MPI and OpenGL) nor imports the user's script again, and it never loads torch.
"""

import functools
import os
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from her.core import Array, Observation, Step
from her.envs.make import EnvFactory
from her.envs.pool import JoinedPool, LocalPool, Pool
from her.errors import HerError, describe
from her.spec import EnvSpec


def make_pool(
    make_env: EnvFactory,
    spec: EnvSpec,
    size: int,
    workers: int = 0,
    local: int = 0,
    optional: bool = False,
) -> Pool:
    """`size` environments: `local` of them in this process, and the rest in `workers` others.

    If subprocesses are `optional`, environments that cannot be made in one stay in this process.
    """
    remote = size - local if workers else 0
    sizes = [len(range(worker, remote, workers)) for worker in range(min(workers, remote))]
    pools: list[Pool] = [RemotePool(make_env, spec, n, optional) for n in sizes]
    if remote < size:
        pools.insert(0, LocalPool(make_env, spec, size - remote))
    return pools[0] if len(pools) == 1 else JoinedPool(pools)


class RemotePool:
    """Returns at once from its constructor, so that the subprocess starts while others work."""

    def __init__(self, make_env: EnvFactory, spec: EnvSpec, size: int, optional: bool) -> None:
        self._recipe, self._optional = (make_env, spec, size), optional
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the trainer, which saves first
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            )
        self._connection = Connection(ours.detach())
        self._request(_pickled(self._recipe))

    @functools.cached_property
    def _fallback(self) -> LocalPool | None:
        """Waits for the subprocess to make its environments. None if it could."""
        problem = self._reply()
        if problem is None:
            return None
        if not self._optional:
            raise HerError(
                f"No environment could be made in a subprocess: {problem} Set env.workers=0."
            )
        return LocalPool(*self._recipe)

    def __len__(self) -> int:
        return self._recipe[2]

    def reset(self, slots: Array, seeds: Array) -> Observation:
        if self._fallback:
            return self._fallback.reset(slots, seeds)
        self._request(("reset", slots, seeds))
        return self._reply()

    def send(self, slots: Array, u: Array) -> None:
        if self._fallback:
            return self._fallback.send(slots, u)
        self._request(("step", slots, u))

    def receive(self) -> Step:
        return self._fallback.receive() if self._fallback else self._reply()

    def render(self, slot: int, **kwargs: Any) -> Any:
        if self._fallback:
            return self._fallback.render(slot, **kwargs)
        self._request(("render", slot, kwargs))
        return self._reply()

    def close(self) -> None:
        if fallback := vars(self).get("_fallback"):
            fallback.close()
        self._connection.close()
        try:
            self._process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _request(self, message: Any) -> None:
        try:
            self._connection.send(message)
        except OSError as error:
            raise self._death() from error

    def _reply(self) -> Any:
        try:
            reply = self._connection.recv()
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
    except Exception as error:
        connection.send(str(error) if isinstance(error, HerError) else f"{describe(error)}.")
        return
    connection.send(None)
    try:
        while True:
            request = connection.recv()
            try:
                reply = _answer(pool, *request)
            except Exception as error:
                reply = HerError(str(error) if isinstance(error, HerError) else describe(error))
            connection.send(reply)
    finally:
        pool.close()


def _answer(pool: Pool, command: str, slots: Any, argument: Any) -> Any:
    if command == "reset":
        return pool.reset(slots, argument)
    if command == "render":
        return pool.render(slots, **argument)
    pool.send(slots, argument)
    return pool.receive()


if __name__ == "__main__":
    # A scheduler signals every process of a job, and the trainer needs this one to stop cleanly.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    try:
        _serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        sys.exit(0)
