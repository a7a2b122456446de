"""Decisions, needs, and features that combine."""

import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import odd_toys
import onnxruntime
import pytest
import torch
import yaml
from helpers import (
    QUICK,
    assert_resumes_exactly,
    curve,
    evaluate,
    ok,
    problem,
    refusal,
    rows,
    train,
)
from helpers import her as command

import her
from her import ext
from her.app.replay import ReplayMaker
from her.core import registry
from her.core.data import Episodes
from her.core.imports import name_of
from her.envs.pool import LocalPool
from her.replay.buffer import EpisodeBuffer, row_type, to_episode
from her.training.experience import store


def decision_lines(result):
    table = ok(result).stdout.partition("\ndecided ")[2].partition("\n\n")[0]
    return [line.split()[0] for line in table.splitlines()[1:]]


def test_check_shows_the_decisions_that_training_makes_and_stores():
    words = "env.id=her/Labyrinth-v0", "steps=100", "n_test_rollouts=1", "env.workers=0"
    checked, trained = command("check", *words), command("train", *words, "run_dir=run")
    assert decision_lines(checked) == decision_lines(trained)
    assert {"n_batches=50", "gamma=0.9875", "agent=ddpg"} <= set(decision_lines(trained))
    stored = yaml.safe_load(Path("run/decisions.yaml").read_text())
    assert stored["facts"]["episode_length"] == 200
    assert {"n_batches": 50} in [decision["values"] for decision in stored["decisions"]]
    assert her.load_run("run").settings["n_batches"] == 50


class AlwaysMoves(odd_toys.Puck):
    def step(self, action):
        seen, *rest = super().step(action)
        return seen | {"achieved_goal": seen["achieved_goal"] + 0.1 * action}, *rest


@pytest.mark.slow
def test_a_resumed_run_decides_nothing_again_though_its_environment_looks_different():
    her.train(
        lambda: gym.wrappers.TimeLimit(odd_toys.Puck(), 20), run_dir="run", steps=200, n_cycles=1
    )
    her.train(lambda: gym.wrappers.TimeLimit(AlwaysMoves(), 20), resume="run", steps=300)
    settings = her.load_run("run").settings
    assert (settings["n_batches"], np.diff([row["updates"] for row in rows("run")])[-1]) == (
        100,
        100,
    )


class Heir(her.GoalTask):
    pass


class Pupil(ext.DDPG):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("her/Labyrinth-v0", {}),
        (
            "point",
            {
                "symmetry": [
                    {
                        "observation": {"negate": [0]},
                        "goal": {"negate": [0]},
                        "action": {"negate": [0]},
                    }
                ]
            },
        ),
        ("scenes:Needle-v0", {}),
    ],
)
def test_an_empty_subclass_trains_exactly_as_its_parent(env, settings):
    short = {"steps": 1000, "n_cycles": 5, "n_batches": 4, "n_test_rollouts": 2} | settings
    her.train(env, run_dir="parent", agent="ddpg", **short)
    her.train(env, run_dir="class", task=Heir, agent=Pupil, **short)
    her.train(env, run_dir="object", task=Heir(), agent="ddpg", **short)
    assert curve("parent") == curve("class") == curve("object")


def test_auto_is_dqn_for_discrete_actions():
    for agent in ("auto", "dqn"):
        train(agent, "env.id=her/BitFlip-v0", f"agent={agent}", *QUICK, "steps=200")
    assert curve("auto") == curve("dqn")


def test_reinforce_has_no_hindsight_under_any_name():
    printed = ok(command("check", "env=point", "agent=her.agents.reinforce:Reinforce")).stdout
    assert "off, because agent=her.agents.reinforce:Reinforce has no replay buffer" in printed


class ForButtons(ext.GoalStrategy):
    needs = frozenset({ext.Need.DISCRETE})

    def choose(self, steps, rng):
        return steps.length


def test_a_plug_in_is_refused_where_its_needs_are_not_met():
    said = refusal(command("check", "env=point", f"replay_strategy={name_of(ForButtons)}"))
    assert "ForButtons cannot be used: the actions are continuous" in said


class ForImages(ReplayMaker):
    needs = frozenset({ext.Need.IMAGES})


class TrainedForImages(ext.DDPG):
    algorithm = name_of(ForImages)


class NeedsAWord(ext.GoalTask):
    needs = frozenset({"IMAGES"})


def test_no_need_is_passed_over():
    check = "check", "env=point"
    assert "read as an image" in refusal(command(*check, f"agent={name_of(TrainedForImages)}"))
    assert "must be a set such as" in refusal(command(*check, f"task={name_of(NeedsAWord)}"))


def test_a_pool_that_stays_in_this_process_says_so(caplog):
    lock = threading.Lock()  # which cannot be sent to a subprocess
    read = problem("toys:Reach-v0")
    context = ext.PoolContext(lambda: lock and read.make_env(), read.spec, 1, workers=1)
    pool = registry.build("pool", read.settings.pool).make(context)
    pool.reset(np.array([0]), np.array([0]))
    pool.close()
    assert "stepped in the main process" in caplog.text


class Counting(ext.PoolMaker):
    sizes = []

    def make(self, context):
        self.sizes.append(context.size)
        return LocalPool(context.make_env, context.spec, context.size)


def test_a_plug_in_makes_the_pools():
    train("own", "env=point", f"pool={name_of(Counting)}", *QUICK, "steps=200")
    train("usual", "env=point", *QUICK, "steps=200")
    assert Counting.sizes == [4, 4]
    assert curve("own") == curve("usual")


class Gated(ext.Network):
    class Settings(ext.Settings):
        dropout: float = 0.02

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.of_state = torch.nn.Linear(context.state_width, 16)
        self.dropout = torch.nn.Dropout(settings.dropout)
        self.rest = context.mlp(16 + context.goal_width, context.outputs)

    def forward(self, state, goal):
        return self.rest(self.dropout(self.of_state(state).sigmoid()), goal)


@pytest.mark.learning
def test_a_plug_in_network_learns_and_is_saved_and_exported():
    own = "env=point", f"network={name_of(Gated)}"
    last = train("run", *own, "stop_at_success=0.9", "n_cycles=5")[-1]
    assert evaluate("run=run")["success_rate"] >= 0.8
    control = train("control", *own, "agent.lr=1e-9", f"steps={last['env_steps']:.0f}")[-1]
    assert control["test/success_rate"] <= 0.3
    ok(command("export", "run", "--out", "policy.onnx"))
    seen = dict.fromkeys(["observation", "achieved_goal", "desired_goal"], np.full((3, 2), 0.5))
    session = onnxruntime.InferenceSession("policy.onnx")
    feed = {
        x.name: seen[x.name].astype("f8" if "double" in x.type else "f4")
        for x in session.get_inputs()
    }
    assert session.run(None, feed)[0] == pytest.approx(her.load_policy("run")(seen), abs=1e-5)
    assert "no plain MLP" in refusal(command("train", *own, "agent=es"))


@pytest.mark.parametrize(
    "words",
    ["env=point agent=sac", "env=bit_flip", "env=point agent=reinforce agent.batch_steps=50"],
)
def test_a_plug_in_network_resumes_exactly(words):
    assert_resumes_exactly(
        *words.split(), f"network={name_of(Gated)}", "network.dropout=0", steps=400
    )


def test_a_held_action_keeps_the_event_of_any_of_its_steps():
    read = problem("her/LanguageReach-v0", "language", **{"env.action_repeat": 3})
    o, g = np.zeros((8, read.spec.o_width)), np.ones((7, read.spec.g_width))
    ag, r = np.zeros((8, read.spec.g_width)), np.full(7, -1.0)
    ag[5, 0] = 2  # after the fifth step, in the middle of the second action
    episode = ext.Episode(o, ag, g, np.zeros((7, 2)), r, r, np.zeros(7), np.zeros((7, 1)), False)
    buffer = EpisodeBuffer(row_type(read.spec), 10)
    store(Episodes.stack([episode]), read.task, buffer, action_repeat=3)
    stored = to_episode(buffer.newest(10))
    assert stored.ag[:, 0].tolist() == [0, 0, 2, 0]
    assert stored.info[:, 0].tolist() == [2, 1, 0]
    assert stored.task_r.tolist() == [-1, -1, -1]


@pytest.mark.parametrize(
    "words",
    [
        "env=language_reach",
        "env=point task.coasting={effector:[0],target:[1],radius:0.5,still:0.01}",
        "env=point demos=demos-v0",
    ],
)
def test_action_repeat_combines_with_other_features(words):
    if "demos" in words:
        train("source", "env=point", *QUICK, "steps=100")
        ok(command("dataset", "run=source", "episodes=3", "out=demos-v0"))
    assert_resumes_exactly(*words.split(), "env.action_repeat=2", steps=400)
    assert 0 < rows("whole")[-1]["train/buffer_size"] <= 215


class Frugal(her.GoalTask):
    def rewrite(self, before, step, t):
        return step._replace(task_r=step.task_r - 0.25)


def test_fields_mean_the_same_once_they_are_stored():
    read = problem("toys:EndsOnSuccess-v0", name_of(Frugal))
    towards = lambda seen, _: np.clip(5 * (seen.g - seen.ag), -1, 1)  # noqa: E731
    (played,) = read.collector(read.pool(1, workers=0)).collect_episodes(towards, [3])
    buffer = EpisodeBuffer(row_type(read.spec), 30)
    store(Episodes.stack([played]), read.task, buffer)
    stored = to_episode(buffer.newest(30))
    assert (stored.terminated, stored.crashed) == (True, False)
    assert stored.task_r.tolist() == played.task_r.tolist()
    assert set(stored.task_r - stored.goal_r) == {-0.25}
