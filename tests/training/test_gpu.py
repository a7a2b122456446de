"""Training with device=cuda. These run only on a machine that has a GPU."""

import batches
import numpy as np
import pytest
import torch
from helpers import (
    QUICK,
    assert_resumes_exactly,
    curve,
    evaluate,
    ok,
    problem,
    rows,
    spawn,
    train,
    updater,
)
from helpers import her as command

import her
from her import ext
from her.training.contract import made_up_batch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
POINT = ["env=point", "n_cycles=5", "warmup_steps=200"]


class WithDropout(ext.Critic):
    """It draws from the GPU's generator."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.net = context.mlp(context.state_width + context.goal_width + context.action_width, 1)

    def forward(self, state, goal, u):
        return self.net(torch.dropout(torch.cat([state, goal, u], dim=1), 0.1, True))[:, 0]


@pytest.mark.parametrize("agent", ["ddpg", "td3", "sac", "tqc", "gciql", "servo"])
def test_updates_give_the_losses_that_they_give_on_a_cpu(agent):
    losses = []
    for device in ("cpu", "cuda"):
        learner = updater(problem("toys:Reach-v0", agent=agent, device=device))
        assert learner.agent.actor.device.type == device
        torch.manual_seed(0)
        learner.run(made_up_batch(learner.agent.context, 6 * 64), 6)
        losses.append(learner.pop_figures())
    on_cpu, on_gpu = losses
    assert on_gpu == {name: pytest.approx(x, rel=1e-3, abs=1e-4) for name, x in on_cpu.items()}


@pytest.mark.parametrize(
    "settings",
    [
        " ".join(POINT),
        " ".join([*POINT, "agent=sac"]),
        "env=bit_flip env.kwargs.bits=10 n_cycles=10",
        "env.id=her/PixelPoint-v0 steps=10000",
    ],
)
def test_it_learns_a_policy_that_succeeds_on_a_cpu(settings):
    last = train("run", "device=cuda", "stop_at_success=0.9", *settings.split())[-1]
    assert evaluate("run=run")["success_rate"] >= 0.8
    steps = f"steps={last['env_steps']:.0f}"
    control = train("control", "device=cuda", *settings.split(), "agent.lr=1e-9", steps)[-1]
    assert control["test/success_rate"] <= 0.3


@pytest.mark.parametrize(
    "settings",
    [
        "env=point agent=sac n_step=2",
        "env=point agent=tqc",
        "env=point agent=gciql",
        "env=point agent=servo",
        "env=bit_flip",
        "env=point task=diayn",
        "env=point_maze task=rnd task.add_to=goal",
        "env.id=her/Labyrinth-v0",
        "env=language_reach task.hindsight=hipss task.gate=0",
        "env.id=her/PixelPoint-v0",
        "env.id=her/PictureGoals-v0",
        "env=point agent=reinforce agent.batch_steps=100",
    ],
)
def test_a_resumed_run_equals_an_undisturbed_one(settings):
    assert_resumes_exactly("device=cuda", *settings.split(), steps=600)


def test_the_gpus_generator_is_saved_with_a_run_and_the_callers_is_left_alone():
    settings = {"agent.critic": WithDropout, "device": "cuda", "warmup_steps": 60, "n_cycles": 2}
    torch.manual_seed(5)
    expected = torch.rand(3, device="cuda")
    torch.manual_seed(5)
    her.train("point", run_dir="whole", steps=400, settings=settings)
    her.train("point", run_dir="parts", steps=200, settings=settings)
    her.train(resume="parts", steps=400)
    assert curve("parts") == curve("whole")
    assert torch.equal(torch.rand(3, device="cuda"), expected)


def test_a_recurrent_encoder_is_trained():
    def recurrent_weights():
        return her.load_policy("run", "latest").module.encoder.gru.weight_hh_l0

    train("run", "device=cuda", *QUICK, "env=language_reach", "steps=200")
    before = recurrent_weights()
    ok(command("train", "resume=run", "steps=400"))
    assert (recurrent_weights() - before).abs().max() > 1e-3


def test_a_run_moves_between_a_cpu_and_a_gpu():
    train("run", *POINT, "steps=500")
    ok(command("train", "resume=run", "device=cuda", "steps=1500"))
    observation = dict.fromkeys(["observation", "achieved_goal", "desired_goal"], np.zeros(2))
    far = observation | {"desired_goal": np.full(2, 0.8)}
    assert her.load_run("run").q(observation, [0, 0]) > her.load_run("run").q(far, [0, 0])
    ok(command("train", "resume=run", "device=cpu", "steps=3000"))
    assert rows("run")[-1]["test/success_rate"] >= 0.9


def test_two_ranks_learn():
    ok(spawn("train", *POINT, "device=cuda", "stop_at_success=0.9", "run_dir=run", ranks=2))
    assert rows("run")[-1]["test/success_rate"] >= 0.9


def test_a_simulator_on_the_gpu():
    settings = {"env.compute_reward": batches.reward, "device": "cuda"}
    result = her.train(lambda: batches.OnTorch(device="cuda"), steps=3000, settings=settings)
    assert result.last["test/success_rate"] >= 0.9
