"""The Python interface does what the command line does."""

import typing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from helpers import QUICK, composed, curve, evaluate, ok, train
from helpers import her as command

import her

FEW = {key: yaml.safe_load(value) for key, value in (word.split("=") for word in QUICK)}
FEW |= {"verbose": False}


def stored(folder):
    return her.load_run(folder).settings | {"run_dir": None}


@pytest.mark.parametrize(
    ("words", "env", "keywords"),
    [
        (["env=point", "agent=sac"], "point", {"agent": "sac"}),
        (["env=bit_flip"], "bit_flip", {}),
        (["env=robot.yaml", "recipe=general"], Path("robot.yaml"), {"recipe": "general"}),
        (["env.id=her/Point-v0", "task=diayn"], "her/Point-v0", {"task": "diayn"}),
    ],
)
def test_the_same_settings_give_the_same_run(words, env, keywords):
    Path("robot.yaml").write_text("defaults: [point]\nagent: {lr: 1e-3}\nn_step: ${n_cycles}\n")
    train("cli", *words, *QUICK, "steps=200")
    her.train(env, run_dir="api", steps=200, **keywords, **FEW)
    assert stored("api") == stored("cli")
    assert curve("api") == curve("cli")


@pytest.mark.slow
def test_a_dataset_gets_the_same_agent():
    train("source", "env=point", *QUICK, "steps=200")
    ok(command("dataset", "run=source", "out=demos-v0"))
    train("cli", "env.id=her/Point-v0", "dataset=demos-v0", *QUICK, "steps=4")
    her.train("her/Point-v0", dataset="demos-v0", run_dir="api", steps=4, **FEW)
    assert stored("api") == stored("cli")
    assert stored("api")["agent"]["name"] == "td3"


@pytest.mark.slow
def test_resuming_evaluating_and_looking_into_a_run():
    values = {"agent.actor_hidden": (np.int64(8), 8), "agent.lr": np.float32(0.5) / 256}
    her.train("point", run_dir=Path("run"), steps=np.int32(200), settings=values, **FEW)
    assert her.train(resume=Path("run"), steps=400, verbose=False).env_steps == 400
    figures = her.evaluate(Path("run"), episodes=7)
    assert figures | {"success_interval": [*figures["success_interval"]]} == evaluate(
        "run=run", "episodes=7"
    )

    run = her.load_run("run")
    assert run.settings["agent"]["actor_hidden"] == [8, 8]
    assert [row["env_steps"] for row in run.history] == [100, 200, 300, 400]
    episodes = run.episodes()
    assert sum(map(len, episodes)) == run.history[-1]["train/buffer_size"]
    assert (episodes[0].o.shape, episodes[0].success.shape) == ((31, 2), (30,))
    assert isinstance(run.policy.module, torch.nn.Module)
    with pytest.raises(her.HerError, match="its n_batches is 4, not 5"):
        her.train(resume="run", n_batches=5)
    with pytest.raises(her.HerError, match="Did you mean fetch_push"):
        her.train("fetch_psh")


@pytest.mark.slow
def test_q_takes_the_environments_units_and_needs_no_environment():
    def make():
        return gym.wrappers.RescaleAction(gym.make("toys:Reach-v0"), np.float32(10), np.float32(30))

    her.train(make, run_dir="run", steps=200, **FEW)
    her.train("toys:Reach-v0", run_dir="unscaled", steps=200, **FEW)
    one, run = make().reset(seed=0)[0], her.load_run("run")
    many = {key: np.stack([value, value]) for key, value in one.items()}
    space = gym.make("toys:Reach-v0").action_space
    expected = [her.load_run("unscaled").q(one, bound) for bound in (space.low, space.high)]
    assert run.q(many, [[10, 10], [30, 30]]) == pytest.approx(expected, abs=1e-3)
    assert abs(expected[0] - expected[1]) > 1e-2
    assert her.evaluate("run", env=make, episodes=3)["episodes"] == 3
    with pytest.raises(her.HerError, match=r"shape \(2, 2\)"):
        run.q(many, [10, 10])


@pytest.mark.slow
def test_a_callback_gets_the_current_policy():
    observation, actions = gym.make("toys:Reach-v0").reset(seed=0)[0], []

    def on_test(row, policy):
        actions.append(policy(observation))
        return "a logger's answer"

    her.train("toys:Reach-v0", run_dir="run", steps=400, on_test=on_test, **FEW)
    assert len(actions) == 4
    assert actions[-1] == pytest.approx(her.load_policy("run", "latest")(observation), abs=1e-6)
    assert actions[-1] != pytest.approx(actions[-2], abs=1e-4)


@pytest.mark.slow
def test_policies_are_kept_at_intervals():
    train("run", "env=point", *QUICK, "steps=200", "checkpoint_every=120")
    ok(command("train", "resume=run", "steps=400"))
    kept = sorted(path.stem for path in Path("run/checkpoints").glob("step*"))
    assert kept == ["step_150", "step_250", "step_400"]
    last, latest = (evaluate(f"run=run/checkpoints/{name}.npz") for name in ("step_400", "latest"))
    assert last == latest


def test_wrappers_and_other_arguments_in_tests():
    Path("robot.yaml").write_text("""
        env:
          id: her/Point-v0
          test_kwargs: {max_episode_steps: 7}
          wrappers:
            - {name: "gymnasium.wrappers:ClipReward", min_reward: -0.25}
            - gymnasium.wrappers:RecordEpisodeStatistics
    """)
    last = train("run", "env=robot.yaml", *QUICK, "steps=300", "env.workers=1", "task=rnd")[-1]
    assert (last["train/length_mean"], last["test/length"]) == (30, 7)
    assert -7 / 4 <= last["test/env_return"] < -1
    assert evaluate("run=run")["mean_length"] == 7


def test_a_goal_task_keeps_hindsight_and_a_plain_task_says_that_it_does_not(caplog):
    class Figure:
        def assess(self, episodes):
            return {"figure": 7}

    class Kept(Figure, her.GoalTask):
        pass

    class Lost(Figure, her.Task):
        pass

    her.train("point", run_dir="plain", steps=300, **FEW)
    her.train("point", task=Kept, run_dir="kept", steps=300, **FEW)
    assert curve("kept") == [row | {"test/figure": "7.0"} for row in curve("plain")]
    assert "Hindsight is off" not in caplog.text
    her.train("point", task=Lost(), steps=50, **FEW)
    assert "subclass her.GoalTask instead" in caplog.text


def test_a_goal_that_a_hook_sets_is_kept_or_refused():
    class Moves:
        def start(self, first, seeds):
            return first._replace(g=np.full_like(first.g, 0.25))

    class Kept(Moves, her.Task):
        pass

    class Refused(Moves, her.GoalTask):
        pass

    her.train("point", task=Kept(), run_dir="run", steps=200, **FEW)
    assert {g for episode in her.load_run("run").episodes() for g in episode.g.flat} == {0.25}
    with pytest.raises(her.HerError, match="with a curriculum"):
        her.train("point", task=Refused(), steps=200, **FEW)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (
            "agent=sac agent.action_penalty=1",
            "agent.action_penalty has no effect: agent=sac has no",
        ),
        ("task.skills=3", "task.skills has no effect"),
        ("replay_strategy=none replay_k=2", "replay_k has no effect: replay_strategy is none"),
        ("agent=reinforce noise_eps=0.5", "noise_eps"),
        ("gamma=0.9 lookahead=2", "lookahead has no effect: gamma is set"),
        ("demo_share=0.5 demo_weight=2", "demo_share, demo_weight have no effect"),
        ("env=mine.yaml", "bc_alpha has no effect"),
        ("agent=td3 task=goal replay_k=2 agent.critic=mlp", None),
    ],
)
def test_a_setting_without_effect_is_named(words, says):
    Path("mine.yaml").write_text("defaults: [point]\nbc_alpha: 1\n")
    notes = ok(command("train", "env=point", "steps=1", *words.split())).stderr
    assert says in notes if says else "no effect" not in notes


def test_a_users_file_wins_and_can_build_on_its_namesake():
    Path("conf/env").mkdir(parents=True)
    Path("conf/agent").mkdir()
    Path("conf/env/point.yaml").write_text("defaults: [point, {override /agent: big}]\nn_step: 3")
    Path("conf/agent/big.yaml").write_text("# @package agent\ndefaults: [td3]\nlr: 0.5")
    settings = composed(env="point")
    assert (settings.env.id, settings.n_step, settings.steps) == ("her/Point-v0", 3, 10_000)
    assert (settings.agent.name, settings.agent.lr, settings.agent.critics) == ("td3", 0.5, 2)
    assert composed(env="point", agent="sac").agent.lr == 2.5e-3


def test_a_preset_cannot_reach_hydra():
    Path("gift.yaml").write_text("hydra: {callbacks: {x: {_target_: os.makedirs, name: made}}}")
    for more in ([], ["--multirun"]):
        result = command("train", "env=gift.yaml", *more)
        assert result.returncode == 1
        assert "configures Hydra" in result.stderr
    assert not Path("made").exists()


def test_an_instance_is_refused_in_place_of_a_factory():
    with pytest.raises(her.HerError, match="evaluate needs several environments"):
        her.evaluate("fetch_reach", env=gym.make("CartPole-v1"))


def test_a_wrong_name_or_member_of_a_policy_is_no_damage():
    with pytest.raises(her.HerError, match="Did you mean fetch_push"):
        her.load_policy("fetch_psh")
    with pytest.raises(her.HerError, match="There is no member '0'"):
        her.load_policy("fetch_push", member="0")


def test_a_plug_in_may_be_generic():
    T = typing.TypeVar("T")

    class Agent(her.ext.DDPG, typing.Generic[T]):
        pass

    class Task(her.GoalTask, typing.Generic[T]):
        pass

    assert [typing.get_origin(kind[int]) for kind in (Agent, Task)] == [Agent, Task]
