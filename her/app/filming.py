"""Watching a policy: frames for a video, or a window."""

import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from her.app.problem import Problem
from her.core import sentences
from her.core.data import Array, Episode
from her.core.errors import HerError, describe
from her.core.needs import Need
from her.envs import rendering
from her.envs.pool import Pool, PoolContext, PoolMaker
from her.envs.remote import SinglePools
from her.rollout.learner import Behaviour

MAX_FRAMES = 3000  # a video is held in memory until it is written


def film(
    problem: Problem,
    policy: Behaviour,
    seeds: Array,
    workers: int = 0,
    wanted: Callable[[Episode], bool] | None = None,
    count: int | None = None,
) -> tuple[list[Array], float]:
    """Frames of one episode per seed, and their rate. In a subprocess, a crash does no harm.

    With `wanted`, only up to `count` such episodes are kept, and each shows its seed.
    """
    rendering.prepare_offscreen()
    frames: list[Array] = []
    kept = 0
    with _pool(problem, "rgb_array", workers) as pool:
        for seed in seeds:
            raw: list[Array] = []
            collector = problem.test_collector(pool, on_frame=raw.append)
            (episode,) = collector.collect_episodes(lambda seen, _: policy(seen), [seed])
            if wanted and not wanted(episode):
                continue
            name, kept = f"seed {seed} " * bool(wanted), kept + 1
            captions = (name + _caption(problem, episode, t) for t in range(len(raw)))
            frames += map(rendering.captioned, raw, captions)
            if len(frames) >= MAX_FRAMES or kept == count:
                break
    return frames, _fps(problem)


def show(problem: Problem, policy: Behaviour, seeds: Array) -> list[Episode]:
    """Play in the environment's own window or, if it has none, in one of matplotlib's."""
    if not rendering.has_display():
        raise HerError("There is no display for a window. Write a video with video=policy.mp4.")
    own_window = "human" in problem.env.metadata.get("render_modes", ())
    with _pool(problem, "human" if own_window else "rgb_array", 0) as pool:
        on_frame = None if own_window else _window(_fps(problem))
        collector = problem.collector(pool, on_frame=on_frame)
        return collector.collect_episodes(lambda seen, _: policy(seen), seeds)


def _pool(problem: Problem, mode: str, workers: int) -> contextlib.closing[Pool]:
    """One environment that has proved able to render."""
    problem.situation.require("A video or a window", [Need.SIMULATED])
    make_env, is_alone = problem.make_env, problem.spec.own_process
    context = PoolContext(make_env, problem.spec, 1, workers or int(is_alone), 0, is_alone)
    if problem.settings.env.id is not None:  # a factory takes no arguments, and sets its own mode
        if mode not in problem.env.metadata.get("render_modes", ()):
            raise HerError(
                f"The environment cannot render: its render_modes lack '{mode}'. Add it."
            )
        context = replace(context, make_env=functools.partial(make_env, render_mode=mode))
    pool = SinglePools(PoolMaker.Settings()).make(context)
    try:
        pool.reset(np.array([0]), np.array([0]))
        if np.ndim(pool.render(0)) != 3 and mode == "rgb_array":
            raise HerError("its render() returned no image")
    except Exception as error:
        with contextlib.suppress(Exception):
            pool.close()
        cause = str(error).rstrip(".") if isinstance(error, HerError) else describe(error)
        uses_opengl = hasattr(problem.env.unwrapped, "data") or "mujoco" in cause.lower()
        advice = f" {rendering.opengl_advice()}" if uses_opengl else ""
        raise HerError(f"Rendering failed: {cause}.{advice}") from error
    return contextlib.closing(pool)


def _caption(problem: Problem, episode: Episode, t: int) -> str:
    spec = problem.spec
    if spec.vocabulary:
        return sentences.decode(episode.g[t], spec.vocabulary)
    return f"skill {episode.g[t, -spec.task_goal_width :].argmax()}" if spec.has_skills else ""


def _fps(problem: Problem) -> float:
    return float(problem.env.metadata.get("render_fps") or 25)


def _window(fps: float) -> Callable[[Any], None]:
    import matplotlib.pyplot as plt

    axes = plt.figure("her").add_axes((0, 0, 1, 1))

    def on_frame(frame: Any) -> None:
        began = time.monotonic()
        axes.clear()
        axes.set_axis_off()
        axes.imshow(frame)
        plt.pause(max(0.001, 1 / fps - (time.monotonic() - began)))

    return on_frame
