"""From the files of formats 1 and 2 to today's.

The values here are not today's defaults, and never change: a new default must not alter a run.
"""

import contextlib
import hashlib
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from her.core.data import Array, State
from her.core.errors import HerError
from her.core.nested import merged
from her.store.progress import as_table, read_progress

# The settings that format 1 may lack, at the values that keep a run as it was trained.
SETTINGS: State = {
    "trust": False,
    "check_dataset": False,
    "drop_lost_replay": False,
    "checkpoint_every": 0,
    "logger": None,
    "kernels": "auto",
    "curriculum": "none",
    "planner": "none",
    "waypoint_distance": "auto",
    "input_entries": None,
    "encoder": None,
    "sample_rows": 4096,
    "goal_noise": 0.0,
    "translations": [],
    "crashes": [],
    "fit_defaults": False,
    "fitted": [],
    "ignored_goal_entries": [],
    "skip_coasting": False,
    "policy_average": 0.0,
    "lr_halves_at": None,
    "sees_achieved_goal": True,
    "image_shift": 0,
    "frame_stack": 1,
    "pool": "auto",
    "network": "mlp",
    "history": 1,
    "model": False,
    "objects": "none",
    "objects_alike": "auto",
    "env": {
        "image_keys": [],
        "vector": False,
        "compute_reward": None,
        "test_kwargs": {},
        "wrappers": [],
        "shortcut": True,
        "train_path_length": None,
        "action_repeat": 1,
        "action_scale": 1.0,
        "max_action_change": None,
        "privileged_keys": [],
        "real": False,
        "goal": "none",
        "success_at": "last",
    },
}

# These stand apart, since they must not be merged with the settings of another choice.
IMAGE_ENCODER: State = {"name": "conv", "features": 50}
FUTURE_STRATEGY: State = {"name": "future", "window": None}

_ONE_CRITIC = {"critics": 1, "activation": "relu", "actor_lr": None}
AGENT_SETTINGS: dict[str, State] = {
    "auto": _ONE_CRITIC,
    "ddpg": _ONE_CRITIC,
    "td3": _ONE_CRITIC | {"critics": 2},
    "sac": _ONE_CRITIC | {"critics": 2},
    "dqn": {"activation": "relu"},
    "es": {"embedding": "actions"},
}
TASK_SETTINGS: dict[str, State] = {
    "goal": {"sparse_at": None, "dense_scale": None, "coasting": None},
    "rnd": {"frequency": None},
}


def settings(old: State, checkpoint: State) -> State:
    """A checkpoint of the run, if it has one, shows what some of its `auto`s had come to."""
    agent, task = old["agent"]["name"], old["task"]["name"]
    added = {"agent": AGENT_SETTINGS.get(agent, {}), "task": TASK_SETTINGS.get(task, {})}
    old = old | {"image_encoder": old.get("image_encoder", IMAGE_ENCODER)}
    if old.get("replay_strategy") == "future":
        old["replay_strategy"] = FUTURE_STRATEGY
    new = merged(old, SETTINGS, added, old)
    new["task"] = _task_settings(new["task"])
    steps_per_update = new.pop("max_steps_per_update", None)
    if training := checkpoint.get("training"):
        new["agent"] = _agent_settings(new["agent"], checkpoint)
        if steps_per_update and isinstance(new["cycle_steps"], int) and len(training["ranks"]) > 1:
            new["n_batches"] = _n_batches(new, steps_per_update, training)
    return new


def _task_settings(task: State) -> State:
    """`task=custom` named a class and its keywords, or stood for an object."""
    if "custom" not in (task["name"], task.get("add_to")) and task["name"] != "rnd":
        return task
    custom = {"name": "her.tasks.given:TaskObject", "from_python": True}
    target, kwargs = task.pop("target", None), task.pop("kwargs", {})
    if target:
        custom = {"name": "her.tasks.given:KeywordTask", "target": target, "kwargs": kwargs}
    if task.get("add_to") == "custom":
        task["add_to"] = custom
    return custom if task["name"] == "custom" else task


def _agent_settings(agent: State, checkpoint: State) -> State:
    if agent["name"] == "auto" and checkpoint["members"][0]["spec"]["actions"]["classes"]:
        kept = "critic_hidden", "layer_norm", "activation", "lr", "targets_every"
        return {"name": "dqn"} | {key: agent[key] for key in kept}
    agent["name"] = "ddpg" if agent["name"] == "auto" else agent["name"]
    if agent.get("critic") == "auto":
        is_metric = _values_are_distances(agent, checkpoint) and "quantiles" not in agent
        agent["critic"] = "metric" if is_metric else "mlp"
    return agent


def _values_are_distances(agent: State, checkpoint: State) -> bool:
    """Format 1 does not say, but the number of its critics' weights tells which kind they are."""
    shared, policy = checkpoint["training"]["shared"], checkpoint["members"][0]
    if "values_are_distances" in shared or "target_critics" not in shared.get("agent", {}):
        return shared.get("values_are_distances", False)
    inputs = policy["net"]["state_width"] + policy["net"]["goal_width"]
    sizes = [inputs + len(policy["spec"]["actions"]["low"]), *agent["critic_hidden"], 1]
    in_an_mlp = sum((a + 1) * b for a, b in itertools.pairwise(sizes))
    in_an_mlp += 2 * sum(agent["critic_hidden"]) * agent["layer_norm"]
    return len(shared["agent"]["target_critics"]["w"]) != agent["critics"] * in_an_mlp


def _n_batches(given: State, steps_per_update: float, training: State) -> int:
    """`max_steps_per_update` raised it on several ranks. `auto` began with 50 or with 100."""
    steps, at = given["cycle_steps"], training["run"]["at"]

    def raised(count: int) -> int:
        per_update = max(steps_per_update, steps / count)
        return max(count, math.ceil(steps * len(training["ranks"]) / per_update))

    def misfit(count: int) -> tuple[bool, float]:
        cycles = at["last"].get("updates", 0) / count
        return cycles % 1 != 0, abs(cycles - at["cycles"])

    counts = (50, 100) if given["n_batches"] == "auto" else (given["n_batches"],)
    return min(map(raised, counts), key=misfit)


def checkpoint(content: State, path: Path, lazy: bool, load: Callable[[Path, str], State]) -> None:
    """Changes `content` in place. If it was read lazily, the running episodes stay as they are."""
    for member in content["members"]:
        _policy(member, has_skills=content["settings"]["task"]["name"] == "diayn")
    horizon = content["members"][0]["spec"]["horizon"]
    goal_estimates = _task_state(content["task"], horizon)
    content["settings"] = settings(content["settings"], content)
    if not (training := content.get("training")):
        return
    content |= {"facts": None, "decisions": []}  # the next resume probes and decides
    best, training["run"]["finalists"] = training["run"]["at"].pop("best"), []
    if best and not lazy and path.stem == "latest":
        with contextlib.suppress(HerError):  # best.npz may be lost
            policy = load(path.with_stem("best"), "checkpoint")
            training["run"]["finalists"] = [_finalist(policy, *best)]
    shared, log = training["shared"], training["run"]["log"]
    shared["values_are_distances"] = _values_are_distances(content["settings"]["agent"], content)
    shared.setdefault("reward_range", [-math.inf, 0.0])
    shared.get("agent", {}).setdefault("actor_waits", 0)
    if "table" not in log:  # format 1 has only the number of rows
        log["table"] = ""
        with contextlib.suppress(HerError):
            log["table"] = as_table(read_progress(path.parents[1] / "progress.csv")[: log["rows"]])
    for segment in training["segments"]:
        segment["goal_estimates_of_format_2"] = goal_estimates
        segment.setdefault("checksum", None)
    for rank in training["ranks"]:
        own = rank["algorithm"]
        _task_state(own.setdefault("task", content["task"]), horizon)
        own |= {"torch_rng": None, "buffers": {}} | own
        own["search"] = search_state(own.get("search", {}))
        if learner := own.get("learner"):
            pursuit = learner.pop("pursuit", None)
            learner["curriculum_goals"] = pursuit and {"arrived": False} | pursuit
        if not lazy and (collector := (learner or own).get("collector")):
            _collector(collector)


def _finalist(best: State, success: float, mean_return: float) -> State:
    """A run kept only its best policy, and not the length of that policy's test."""
    return {
        "policy": {part: best[part] for part in ("members", "best_member", "task", "env_steps")},
        "score": {"success": success, "mean_return": mean_return, "return_error": 0, "episodes": 0},
    }


def search_state(old: State) -> State:
    """A found guide was an `approach`, with one gain for each action."""
    if guide := old.pop("approach", None):
        old["guide"] = {"share": 0.4} | guide | {"gain": np.diag(guide["gain"]).tolist()}
    return old


def _policy(member: State, has_skills: bool) -> None:
    member |= {"vision": None, "waypoints": None} | member
    member["spec"] = {"nonpositive_values": True, "has_skills": has_skills} | member["spec"]
    member["spec"]["probe_stream"] = 0  # which is that of the environment itself
    inputs, *hidden, outputs = member["net"].pop("sizes")
    goal_width = member["encoder"].get("width", 0)  # an MLP needs only the sum of the two widths
    member["net"] |= {"network": "mlp", "hidden": hidden, "outputs": outputs}
    member["net"] |= {"state_width": inputs - goal_width, "goal_width": goal_width}


def _task_state(state: State, horizon: int) -> State | None:
    """Returns a goal task's estimates, wherever a wrapper or a subclass keeps them."""
    if "predictor" in state:
        state.setdefault("standardised", False)
    if "narrator" in state:
        state.setdefault("successes", 0)
    if {"threshold", "endings"} <= state.keys():
        state.setdefault("longest_episode", state.pop("longest", horizon))
        state.setdefault("bounded", False)
        state.pop("replaced", None)
        return {key: state[key] for key in ("successes", "endings")}
    inside = [_task_state(part, horizon) for part in state.values() if isinstance(part, dict)]
    return next(filter(None, inside), None)


def _collector(snapshot: State) -> None:
    if episodes := snapshot["epoch_episodes"]:
        episodes["goal_r"] = np.zeros_like(episodes["r"])
        episodes["crashed"] = np.zeros_like(episodes["terminated"])
    for running in snapshot["running"]:
        running["frames"] = _frames(running.get("frames", []))


def _frames(groups: list[Array]) -> list[State]:
    """Rows of format 2 name a frame by a hash of its content, as a float from 0 to 1."""

    def index(frame: Array) -> float:
        named = f"{frame.shape}{frame.dtype}".encode() + frame.tobytes()
        digest = hashlib.sha1(named, usedforsecurity=False).digest()
        return (int.from_bytes(digest[:7]) >> 3) / 2**53

    return [{"indices": np.array([*map(index, group)]), "pixels": group} for group in groups]


def segment(content: State) -> None:
    """Changes a replay segment, which was read lazily, in place. `rows` changes its rows."""
    of_ranks = content.get("frames") or [[] for _ in content["rows"]]
    content["frames"] = [_frames([group.whole() for group in groups]) for groups in of_ranks]


def rows(old: Array, entry: State) -> Array:
    """Some of a segment's rows. `entry` is the checkpoint's for that segment.

    A goal task of format 2 stored the goal-independent reward as `task_r`, and only crashes as
    `terminated`.
    """
    names = old.dtype.names or ()
    if "goal_r" in names:
        return old
    added = {"task_r": ["goal_r"], "terminated": ["crashed"]}
    types: list[Any] = [
        (new, old.dtype[name]) for name in names for new in (name, *added.get(name, ()))
    ]
    new = np.zeros(len(old), np.dtype(types, align=True))
    for name in names:
        new[name] = old[name]
    new["crashed"] = old["terminated"]
    if known := entry["goal_estimates_of_format_2"]:
        new["task_r"], new["goal_r"] = old["r"], old["r"] - old["task_r"]
        if known["endings"] > known["successes"] / 2:
            new["terminated"] |= (old["left"] == 1) & (old["success"] == 1)
    return new
