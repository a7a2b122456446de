"""Damaged policy files are refused, and any layout of observations and actions is exported."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from helpers import QUICK, her, ok, refusal, train

from her import HerError, load_policy
from her.policy import pretrained_path
from her.store import archive


def nan_weight(saved):
    weights = saved["members"][0]["weights"]
    weights[list(weights)[-1]][0] = np.nan


def short_bounds(saved):
    saved["members"][0]["spec"]["actions"]["low"].pop()


def damaged(change):
    saved = archive.load(pretrained_path("fetch_reach"), "checkpoint")
    change(saved)
    archive.save(Path("policy.npz"), "checkpoint", saved)
    return "policy.npz"


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (nan_weight, "its weights hold NaN or infinity"),
        (short_bounds, "is damaged"),
        (lambda saved: saved.pop("settings"), "it has no 'settings'"),
        (lambda saved: saved.update(settings=[]), "its part 'settings' is malformed"),
        (lambda saved: saved["settings"].pop("task"), "its settings for 'task' are missing"),
        (lambda saved: saved.pop("members"), "it has no 'members'"),
        (lambda saved: saved.update(best_member="first"), "it holds no whole policy"),
    ],
)
def test_a_damaged_policy_is_named_by_every_command(change, says):
    file = damaged(change)
    for words in (["evaluate", f"run={file}"], ["export", file, "--out", "policy.onnx"]):
        message = refusal(her(*words))
        assert "policy.npz is damaged" in message
        assert says in message
    assert not Path("policy.onnx").exists()


def test_nan_weights_are_neither_loaded_nor_trained_from():
    file = damaged(nan_weight)
    with pytest.raises(HerError, match="NaN"):
        load_policy(file)
    assert "NaN" in refusal(her("train", "env=fetch_reach", f"init_from={file}"))


@pytest.mark.parametrize("key", ["observation", "achieved_goal", "desired_goal"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_observation_that_is_not_finite_gets_no_action(key, value):
    seen = {name: np.zeros((2, 3)) for name in ("achieved_goal", "desired_goal")}
    seen["observation"] = np.zeros((2, 10))
    seen[key][1, 2] = value
    with pytest.raises(HerError, match=rf"in {key}\[2\]"):
        load_policy("fetch_reach")(seen)


def test_a_damaged_state_of_the_task_is_named():
    ok(her("evaluate", f"run={damaged(lambda saved: None)}", "episodes=1"))
    file = damaged(lambda saved: saved["task"].pop("threshold"))
    assert "the state of its task" in refusal(her("evaluate", f"run={file}"))


@pytest.mark.parametrize(
    ("name", "kwargs", "inputs"),
    [
        ("WithKey", {"name": "action"}, {"action_input": "action"}),
        ("WithKey", {"name": "linear"}, {}),  # a name that the exporter gives to a value of its own
        ("Stacked", {}, {}),
        ("Buttons", {}, {}),
    ],
)
def test_onnx_agrees_with_the_policy(name, kwargs, inputs):
    given = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    train("run", f"env.id=odd_toys:{name}-v0", *given, "steps=100", *QUICK)
    ok(her("export", "run", "--out", "policy.onnx"))
    env, session = gym.make(f"{name}-v0", **kwargs), onnxruntime.InferenceSession("policy.onnx")
    rng, spaces = np.random.default_rng(0), env.observation_space
    seen = {key: rng.uniform(-1, 1, (5, *space.shape)) for key, space in spaces.items()}
    feed = {i.name: seen[inputs.get(i.name, i.name)] for i in session.get_inputs()}
    assert inputs.keys() <= feed.keys()
    (action,) = session.run(["action"], feed)
    assert action == pytest.approx(load_policy("run")(seen), abs=1e-5)

    feed["desired_goal"][0, 0], next(iter(feed.values()))[1] = np.nan, np.inf
    (guarded,) = session.run(["action"], feed)
    assert np.isfinite(guarded).all()
    assert np.array_equal(guarded[0], guarded[1])
    assert env.action_space.contains(guarded[0])
    assert np.array_equal(guarded[2:], action[2:])
