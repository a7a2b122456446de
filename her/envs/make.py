"""From an id to an environment."""

import contextlib
import ctypes
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from her.core.errors import HerError, describe, nearest
from her.core.imports import EXTRAS, import_user_module
from her.envs.rendering import prepare_offscreen

Env = gym.Env[Any, Any]
EnvFactory = Callable[[], Env]


@dataclass(frozen=True)
class Registered:
    """A factory for the environment with a Gymnasium id, `module:Name-v0` included.

    It makes a `VectorEnv` of `num_envs` if `vector` is set, or the id has no other entry point.
    """

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    vector: bool = False
    num_envs: int = 1

    def __call__(self, **more: Any) -> Any:
        # OGBench causes these harmless warnings, the first of them at every reset.
        warnings.filterwarnings("ignore", ".*precision lowered by casting")
        warnings.filterwarnings("ignore", ".*DISPLAY environment variable is missing")
        prepare_offscreen()  # the environment may open a renderer as soon as it is made
        name = _register(self.id)
        try:
            with warnings.catch_warnings(), clean_stdout():
                warnings.filterwarnings("ignore", ".*out of date.*")
                if self.vector or gym.registry[name].entry_point is None:
                    return gym.make_vec(name, self.num_envs, **self.kwargs | more)
                return gym.make(name, **{"disable_env_checker": True, **self.kwargs, **more})
        except HerError:
            raise
        except Exception as error:
            advice = _newer(name) or "Check env.kwargs and the environment's constructor."
            if "VectorEnv" in str(error):
                advice = "Register a VectorEnv as vector_entry_point, and not as entry_point."
            elif "unexpected keyword argument 'render_mode'" in str(error):
                advice = "It cannot render until its constructor takes a render_mode."
            raise HerError(f"{self.id} could not be made: {describe(error)}. {advice}") from error


@dataclass(frozen=True)
class WithWrappers:
    """A factory for environments in the user's wrappers, the innermost first."""

    inner: Callable[..., Env]
    wrappers: list[tuple[type, dict[str, Any]]]

    def __call__(self, **kwargs: Any) -> Env:
        env = self.inner(**kwargs)
        if isinstance(env, gym.vector.VectorEnv):
            raise HerError("env.wrappers cannot wrap a VectorEnv. Wrap it in a factory instead.")
        for wrapper, arguments in self.wrappers:
            try:
                env = wrapper(env, **arguments)
            except Exception as error:
                raise HerError(
                    f"The wrapper {wrapper.__name__} could not be made: {describe(error)}. Check "
                    "env.wrappers."
                ) from error
        return env


@dataclass(frozen=True)
class Wrapped:
    """A factory for environments with a task's wrapper."""

    inner: Callable[..., Env]
    wrap: Callable[[Env], Env] | None
    # Instances that the probe made and needs no more. They are handed out first, to save time.
    spares: list[Env] = field(default_factory=list, init=False, compare=False)

    def __call__(self, **kwargs: Any) -> Env:
        if self.spares and not kwargs:
            return self.spares.pop()
        env = self.inner(**kwargs)
        return self.wrap(env) if self.wrap else env

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"spares": []}


def declared_limit(env: Env) -> int | None:
    if env.spec and env.spec.max_episode_steps:
        return env.spec.max_episode_steps
    if env.has_wrapper_attr("_max_episode_steps"):  # a TimeLimit that was added by hand
        return env.get_wrapper_attr("_max_episode_steps")
    return None


@contextlib.contextmanager
def clean_stdout() -> Iterator[None]:
    """Keep simulators out of standard output: Python's prints go to stderr, and C's are dropped."""
    sys.stdout.flush()
    saved = os.dup(1)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


def _register(env_id: str) -> str:
    """Import whatever registers `env_id`, and return its name in the registry."""
    module, _, name = env_id.rpartition(":")
    import_user_module(module or "her.envs.builtin")
    for package in ["gymnasium_robotics", *EXTRAS]:
        if name in gym.registry:
            break
        with contextlib.suppress(ImportError), contextlib.redirect_stderr(io.StringIO()):
            importlib.import_module(package)
    if name in gym.registry:
        if "MujocoPy" in str(gym.registry[name].entry_point) and _newer(name):
            raise HerError(f"{name} is retired: it needs mujoco_py. {_newer(name)}")
        return name
    if _versions(name):
        raise HerError(f"{name} is retired, or never existed. {_newer(name)}")
    current = {_versions(known)[-1] for known in gym.registry}
    fix = f"{nearest(name, current)} For your own, write env.id=module:Name-v0."
    raise HerError(f"No environment is registered as {name}.{fix}")


def _versions(name: str) -> list[str]:
    """The registered versions of an environment, oldest first."""
    stem = re.sub(r"-v\d+$", "", name)
    specs = [spec for key, spec in gym.registry.items() if key.rsplit("-v", 1)[0] == stem]
    return [spec.id for spec in sorted(specs, key=lambda spec: spec.version or 0)] or (
        [name] if name in gym.registry else []
    )


def _newer(name: str) -> str:
    current = _versions(name)[-1]
    return f"Use the current version, {current}." if current != name else ""
