"""A user's own components: their contracts, their state, and code that comes with a stored run."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import QUICK, curve, ok, refusal, spawn, train
from helpers import her as command

import her
from her import ext

FEW = {key: yaml.safe_load(value) for key, value in (word.split("=") for word in QUICK)}
FEW |= {"verbose": False}


class NoLosses(ext.Agent):
    pass


class NoActor(ext.Agent):
    def losses(self, batch, noise, due):
        return {}


class OtherSettings(ext.DDPG):
    class Settings(ext.Settings):
        weight: float = 1


class OtherArguments(ext.DDPG):
    def __init__(self, weight):
        pass


class Forgetful(ext.DDPG):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.model = ext.MLP([2, 2])


def changed(change):
    class Changed(ext.DDPG):
        def losses(self, batch, noise, due):
            return change(super().losses(batch, noise, due), batch)

    return Changed


class Column(ext.Critic):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.net = context.mlp(context.state_width, 1)

    def forward(self, state, goal, u):
        return self.net(state)


class PastTheEnd(ext.GoalStrategy):
    def choose(self, steps, rng):
        return steps.t + 5


class OneNumber(ext.Curriculum):
    def goals(self, first):
        return 0.5


@pytest.mark.parametrize(
    ("key", "value", "says"),
    [
        ("agent", NoLosses, r"needs a method losses\(self, batch, noise, due\)"),
        ("agent", NoActor, "must set self.actor"),
        ("agent", OtherSettings, "must be a subclass of DDPG.Settings"),
        ("agent", OtherArguments, r"must take \(self, settings, context\)"),
        ("agent", lambda losses, _: {"critic_loss": losses["critic_loss"]}, "return 'actor_loss'"),
        ("agent", lambda losses, batch: losses | {"r": batch.r}, "Take its mean"),
        ("agent", lambda losses, _: {k: v.detach() for k, v in losses.items()}, "does not depend"),
        ("agent", lambda losses, batch: batch.reward, "no attribute 'reward'"),
        ("agent", lambda losses, batch: batch.target(batch.r[:, None]), r"take \[:, 0\]"),
        ("agent", lambda losses, batch: losses | {"return": batch.r.mean()}, "train/return"),
        ("agent", lambda losses, batch: ext.MLP([99, 1])(batch.u), "test_plug_ins.py, line"),
        ("agent", Forgetful, "Nothing trains or saves self.model"),
        ("agent.critic", Column, r"shape \(3, 1\), and not \(3,\)"),
        ("replay_strategy", PastTheEnd, "outside its episode"),
        ("curriculum", OneNumber, "shape of first.g"),
        ("logger", Column, "must be a subclass of her.ext.Logger"),
    ],
)
def test_a_broken_contract_is_named_before_anything_is_written(key, value, says):
    value = value if isinstance(value, type) else changed(value)
    with pytest.raises(her.HerError, match=says):
        her.train("point", steps=300, settings={key: value}, **FEW)
    assert not list(Path().iterdir())


class Fourier(ext.GoalEncoder):
    class Settings(ext.Settings):
        width: int = 5

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.layer = torch.nn.Linear(context.goal_width, settings.width)

    def forward(self, goal):
        return self.layer(goal).sin()


class Regularised(ext.Critic):
    """It draws from torch's generator, keeps running means, and has a frozen layer."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        width = context.state_width + context.goal_width + context.action_width
        frozen = torch.nn.Linear(width, width).requires_grad_(False)
        layers = frozen, torch.nn.BatchNorm1d(width), torch.nn.Dropout(0.1), context.mlp(width, 1)
        self.net = torch.nn.Sequential(*layers)

    def forward(self, state, goal, u):
        return self.net(torch.cat([state, goal, u], dim=1))[:, 0]


class Alternating(ext.GoalStrategy):
    calls = 0

    def choose(self, steps, rng):
        self.calls += 1
        return steps.length if self.calls % 3 else steps.t + 1

    def state(self):
        return {"calls": self.calls}

    def load(self, state):
        self.calls = state["calls"]


@pytest.mark.slow
def test_plug_ins_with_state_resume_exactly_and_an_encoder_is_saved_with_the_policy():
    chosen = {"encoder": Fourier, "encoder.width": 3, "agent.critic": Regularised}
    chosen |= {"replay_strategy": Alternating}
    her.train("point", run_dir="whole", steps=600, settings=chosen, **FEW)
    her.train("point", run_dir="parts", steps=300, settings=chosen, **FEW)
    before = her.load_policy("parts", "latest").module.encoder.layer.weight
    her.train(resume="parts", steps=600, verbose=False)
    assert curve("parts") == curve("whole")
    after = her.load_policy("parts", "latest").module.encoder.layer.weight
    assert after.shape == (3, 4)
    assert (after - before).abs().max() > 1e-3

    run = her.load_run("whole")
    observation = dict.fromkeys(["observation", "achieved_goal", "desired_goal"], np.zeros(2))
    assert run.q(observation, [0, 0]) == her.load_run("parts").q(observation, [0, 0])


@pytest.mark.learning
def test_the_policy_pursues_a_curriculums_goal_and_the_buffer_keeps_the_real_one():
    class Corner(ext.Curriculum):
        def goals(self, first):
            return np.full_like(first.g, 0.5)

    her.train("point", run_dir="trained", steps=4000, verbose=False)
    greedy = {"noise_eps": 0, "random_eps": 0, "init_from": "trained"}
    result = her.train("point", curriculum=Corner, run_dir="run", steps=600, **greedy, **FEW)
    early, _, late = np.array_split(np.array([e.ag[-1] for e in her.load_run("run").episodes()]), 3)
    assert np.abs(late - 0.5).max() < 0.2 < np.abs(early - 0.5).max()
    assert not any((episode.g == 0.5).any() for episode in her.load_run("run").episodes())
    assert result.last["test/success_rate"] >= 0.75


MINE = """
from her import ext

class Mine(ext.DDPG):
    class Settings(ext.DDPG.Settings):
        weight: float = 1.0
"""


@pytest.mark.slow
def test_a_plug_in_from_yaml_in_a_sweep_and_in_a_plot():
    Path("my_agent.py").write_text(MINE)
    Path("robot.yaml").write_text("defaults: [point]\nagent: {name: 'my_agent:Mine', weight: 3}")
    sweep = "env=robot.yaml", *QUICK, "steps=100", "hydra/launcher=joblib", "--multirun"
    ok(spawn("train", *sweep, "agent.weight=1,2", "run_dir=runs/mine"))
    train("runs/plain", "env=point", *QUICK, "steps=100")
    Path("my_agent.py").unlink()  # a plot imports nothing
    table = ok(command("plot", "runs")).stdout
    for label in ("agent=ddpg", *(f"agent=my_agent:Mine agent.weight={w}" for w in (1.0, 2.0))):
        assert f"| {label} | 1 |" in table


@pytest.mark.slow
def test_a_plot_names_every_plug_in_that_differs():
    her.train("point", run_dir="runs/a", steps=100, agent="td3", **FEW)
    her.train("point", run_dir="runs/b", steps=100, replay_strategy=Alternating, **FEW)
    her.train("point", run_dir="runs/c", steps=100, replay_strategy=Alternating, seed=1, **FEW)
    assert "Alternating | 2 |" in ok(command("plot", "runs")).stdout


@pytest.mark.slow
def test_a_default_that_a_preset_replaces_is_noted():
    Path("quiet.py").write_text(MINE + "    defaults = {'noise_eps': 0.0, 'random_eps': 0.0}")
    words = "env=point", "agent=quiet:Mine", "recipe=paper", "random_eps=0.1", "steps=60"
    notes = ok(command("train", *words, *QUICK)).stderr
    assert "has the default noise_eps=0.0, but this run has 0.2" in notes
    assert "default random_eps" not in notes


@pytest.mark.slow
def test_a_run_gives_its_agent_and_says_when_the_code_has_lost_a_setting():
    Path("changing.py").write_text(MINE)
    ok(spawn("train", "env=point", "agent=changing:Mine", *QUICK, "steps=100", "run_dir=run"))
    assert her.load_run("run").agent.settings.weight == 1
    Path("changing.py").write_text(MINE.replace("weight", "strength"))
    says = "trained with agent.weight, which changing:Mine no longer declares"
    assert says in refusal(spawn("train", "resume=run", "steps=200"))


def test_an_installed_package_adds_a_name(monkeypatch):
    Path("site/idea-1.dist-info").mkdir(parents=True)
    Path("site/idea-1.dist-info/METADATA").write_text("Name: idea\nVersion: 1\n")
    Path("site/idea-1.dist-info/entry_points.txt").write_text("[her.agent]\nidea = idea:Mine\n")
    Path("site/idea.py").write_text(MINE)
    monkeypatch.syspath_prepend(Path("site").absolute())
    train("run", "env=point", "agent=idea", "agent.weight=2", *QUICK, "steps=50")
    assert her.load_run("run").settings["agent"]["name"] == "idea"


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.int64, torch.bool, torch.bfloat16, torch.float64])
def test_an_encoder_may_give_any_type(dtype):
    class Signs(ext.GoalEncoder):
        def forward(self, goal):
            return (goal > 0).to(dtype)

    native, on_torch = (
        her.train("point", encoder=Signs, kernels=kernels, steps=200, **FEW).last
        for kernels in ("native", "torch")
    )
    assert native["train/critic_loss"] == pytest.approx(on_torch["train/critic_loss"], rel=1e-3)
