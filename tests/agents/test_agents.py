import math

import numpy as np
import pytest
import torch
from helpers import make_agent, problem, train, updater
from torch import nn

import her
from her.agents.base import Transitions
from her.agents.cloning import FilteredCloning, OfflineCloning
from her.agents.sac import squashed_gaussian
from her.agents.tqc import quantile_huber_loss
from her.app.agents import make_context
from her.app.assemble import make_algorithm
from her.core.data import Observation
from her.nn.critics import residual_distance
from her.nn.normalizer import Normalizer, merge, moments
from her.nn.optim import Optimizer
from her.system.parallel import Parallel
from her.training.updater import Updater

PAPER = "recipe=paper polyak=0.5 agent.actor_hidden=[64,64] agent.critic_hidden=[64,64]"


def constant(net, value):
    """Make an MLP give `value` for any input."""
    with torch.no_grad():
        net.layers[-1].weight.zero_()
        net.layers[-1].bias.copy_(torch.as_tensor(value))


def transitions(r, discount, u=None):
    state, goal = torch.zeros(len(r), 2), torch.zeros(len(r), 4)
    u = torch.zeros(len(r), 2) if u is None else torch.tensor(u)
    return Transitions(
        state, goal, u, torch.tensor(r), torch.tensor(discount), state, goal, (-10, 0)
    )


def test_ddpg_losses_by_hand():
    settings = {"agent.critic": "mlp", "agent.actor_every": 1, "agent.action_penalty": 2.0}
    agent = make_agent(problem("toys:Reach-v0", gamma=0.9, **settings))
    constant(agent.critics[0].net, -1.0)
    constant(agent.target_critics.net[0].net, -12.0)
    constant(agent.actor.net, math.atanh(0.5))
    # Targets: -1 - 0.9 * 12 clipped to -10; -1 + 0; and 3 clipped to 0.
    losses = agent.losses(transitions([-1.0, -1.0, 3.0], [0.9, 0.0, 0.0]), None, {"actor_loss"})
    assert losses["critic_loss"].item() == pytest.approx((81 + 0 + 1) / 3)
    assert losses["actor_loss"].item() == pytest.approx(1 + 2 * 0.25)


def test_td3_bootstraps_from_the_lower_critic():
    agent = make_agent(problem("toys:Reach-v0", agent="td3", **{"agent.critic": "mlp"}))
    for critic, value in zip(agent.target_critics.net, (-2.0, -3.0), strict=True):
        constant(critic.net, value)
    constant(agent.target_actor.net, 0.0)
    batch = transitions([-1.0] * 2000, [0.5] * 2000)
    for critic, value in zip(agent.critics, (-1.5, -4.5), strict=True):
        constant(critic.net, value)
    # The target is -1 - 0.5 * 3.
    assert agent.losses(batch, agent.context.noise, set())["critic_loss"] == 1 + 4
    smoothed = agent.target_action(batch, agent.context.noise)
    assert (smoothed.std().item(), smoothed.max().item()) == pytest.approx((0.2, 0.5), abs=0.01)


def test_dqn_values_its_own_choice_by_the_target():
    agent = make_agent(problem("her/BitFlip-v0", agent="dqn", **{"env.kwargs": {"bits": 2}}))
    constant(agent.actor.net, [-5.0, -1.0])
    constant(agent.target.net, [-2.0, -3.0])
    # It took action 0, which it values at -5, and the target is -1 - 0.5 * 3.
    assert agent.losses(transitions([-1.0], [0.5], [[0.0]]), None, set())["critic_loss"] == 2.5**2


@pytest.mark.parametrize(("task", "in_target"), [("diayn", True), ("goal", False)])
def test_sac_has_entropy_in_its_target_where_rewards_can_be_positive(task, in_target):
    agent = make_agent(problem("her/Point-v0", task, "sac", **{"agent.entropy_weight": 0.1}))
    next_q, log_density = torch.tensor([-2.0]), torch.tensor([-4.0])
    target = agent.soft_target(transitions([-1.0], [0.5]), next_q, log_density)
    assert target.item() == pytest.approx(-1 + 0.5 * (-2 + 0.4 * in_target))


def test_the_quantile_loss_by_hand():
    # At the levels 1/4 and 3/4, the errors are 0.5 and -3: Huber losses of 0.125 and 2.5.
    loss = quantile_huber_loss(torch.tensor([[[0.0, 3.5]]]), torch.tensor([[0.5]]))
    assert loss.item() == pytest.approx((0.25 * 0.125 + 0.25 * 2.5) / 2)


def test_tqc_drops_the_highest_quantiles():
    settings = {"agent.quantiles": 2, "agent.dropped_quantiles": 1}
    agent = make_agent(problem("toys:Reach-v0", agent="tqc", **settings))
    for i, quantiles in enumerate([[-4.0, -1.0], [-2.0, -4.0]]):
        constant(agent.target_critics.net[i], quantiles)
        constant(agent.critics[i], [-3.5, -3.5])
    # Both kept targets are -1 - 0.5 * 4, so every error is 0.5, and the levels' mean is 1/2.
    losses = agent.losses(transitions([-1.0], [0.5]), agent.context.noise, set())
    assert losses["critic_loss"].item() == pytest.approx(0.125 / 2)


def test_servo_losses_by_hand():
    agent = make_agent(problem("toys:Reach-v0", agent="servo", **{"agent.action_penalty": 2.0}))
    constant(agent.model, [1.0, 0.0])
    constant(agent.actor.net, [0.0, 3.5])
    before, after = torch.tensor([[[0, 0, 4.0, 4.0]], [[0, 0, 3.0, 2.0]]])
    unit = agent.context.spec.goal_spread
    batch = transitions([-1.0], [0.9])._replace(goal=unit * before, goal2=unit * after)
    losses = agent.losses(batch, None, {"actor_loss"})
    # The goal moved by (1, 2), and the model leaves (3, 4) to go.
    assert losses["model_loss"].item() == pytest.approx(2)
    assert losses["actor_loss"].item() == pytest.approx(5 + math.tanh(3.5) ** 2 + 0.01)


def test_the_tested_policy_is_an_average_of_the_actors():
    agent = make_agent(problem("toys:Reach-v0"))
    learner, biases = Updater(agent, 0.95, policy_average=1.0), []
    for _ in range(4):
        for _ in range(2):
            learner.run(transitions([-1.0], [0.9]))
        biases.append(agent.actor.net.layers[-1].bias.detach().clone())
    assert not torch.allclose(biases[0], biases[-1])
    assert torch.allclose(learner.policy.net.layers[-1].bias, torch.stack(biases).mean(dim=0))
    assert Updater(agent, 0.95, policy_average=0).policy.net is agent.actor.net


def test_the_learning_rate_falls():
    learner = Updater(make_agent(problem("toys:Reach-v0")), 0.95, lr_halves_at=1)
    before = learner.optimizers["critics"].flat.clone()
    learner.run(transitions([-1.0], [0.9]))
    moved = (learner.optimizers["critics"].flat - before).abs().max().item()
    assert moved == pytest.approx(2.5e-3 / 2, rel=1e-2)


def test_the_actor_has_its_own_learning_rate_and_there_are_as_many_critics_as_asked():
    settings = {"agent.actor_lr": 1e-4, "agent.critics": 3, "agent.actor_every": 1}
    learner = updater(problem("toys:Reach-v0", **settings, **{"agent.activation": "silu"}))
    before = {name: optimizer.flat.clone() for name, optimizer in learner.optimizers.items()}
    learner.run(transitions([-1.0], [0.9]))
    # Adam's first step is one learning rate.
    moved = {k: (o.flat - before[k]).abs().max().item() for k, o in learner.optimizers.items()}
    assert moved == pytest.approx({"critics": 2.5e-3, "actor": 1e-4}, rel=1e-2)
    assert len(learner.agent.critics) == 3
    assert learner.agent.actor.net.description["activation"] == "silu"


def test_squashed_gaussian_by_hand():
    u, log_density = squashed_gaussian(
        torch.tensor([[0.5, math.log(2)]]), lambda _: torch.tensor([[0.25]])
    )
    normal = math.exp(-(0.25**2) / 2) / (2 * math.sqrt(2 * math.pi))
    assert u.item() == pytest.approx(math.tanh(1))
    assert log_density.exp().item() == pytest.approx(normal / (1 - math.tanh(1) ** 2), rel=1e-5)


@pytest.mark.parametrize("learn", [True, False])
def test_the_entropy_weight_is_learned_or_fixed(learn):
    learner = updater(problem("toys:Reach-v0", agent="sac", **{"agent.learn_entropy": learn}))
    for _ in range(4):
        learner.run(transitions([-1.0] * 64, [0.9] * 64))
    # The entropy starts above its target, and Adam's first two steps are each one learning rate.
    expected = 0.05 * math.exp(-2 * 2.5e-3) if learn else 0.05
    assert learner.agent.entropy_weight.item() == pytest.approx(expected, rel=1e-4)


def test_cloning_by_hand():
    recorded = transitions([0.0] * 3, [0.0] * 3, u=[[1.0, 1.0], [1.0, 0.0], [0.5, 0.5]])
    u, q, loss = torch.zeros(3, 2), torch.tensor([-4.0, -1.0, -1.0]), torch.tensor(2.0)
    arguments = loss, u, q, recorded.u, lambda u: -3 * u[:, 1]
    assert OfflineCloning(2.5)(*arguments).item() == pytest.approx(2.5 * 2 / 2 + 3.5 / 6)
    # Of the last two rows, only the first is rated higher than the actor's action: 0 > -1 > -1.5.
    assert FilteredCloning(rows=2, weight=3.0)(*arguments).item() == pytest.approx(2 + 3 * 1 / 2)


def test_residual_distance_by_hand():
    d = torch.tensor([[1.0, -3.0, 0.5, 2.0], [0.0, 2.0, -1.0, -4.0]])
    assert residual_distance(d).tolist() == [5 + 2, 2 + 0]


def test_moments_merge_by_hand():
    count, mean, squares = merge(moments(np.array([[1.0], [3.0]])), moments(np.array([[8.0]])))
    assert (count, mean.item(), squares.item()) == (3, 4, 9 + 1 + 16)


def test_the_normaliser_floors_and_clips():
    normalizer = Normalizer(2, min_std=0.5, clip=3)
    for rows in ([[1e9, 7.0]], [[1e9 + 4, 7.0]]):
        normalizer.update(np.array(rows), Parallel())
    x = torch.tensor([[1e9 + 4, 8], [0, 7]], dtype=torch.float64)
    assert normalizer(x).tolist() == [[1, 2], [-3, 0]]


@pytest.mark.parametrize(("relative", "goal"), [(True, [3, 4, 2, 2]), (False, [3, 4])])
def test_relative_goals(relative, goal):
    inputs = make_context(problem("toys:Reach-v0", relative_goals=relative)).inputs
    seen = Observation(*np.array([[[1.0, 2]], [[3, 4]], [[1, 2]]]))
    assert [x[0].tolist() for x in inputs.of(seen)] == [[1, 2], goal]


def test_the_flat_optimiser_is_torchs_adam():
    ours, theirs = nn.Linear(3, 2), nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimizer, reference = (
        Optimizer(ours, 0.1, Parallel()),
        torch.optim.Adam(theirs.parameters(), 0.1),
    )
    for x in torch.randn(3, 5, 3):
        optimizer.minimize(ours(x).square().mean())
        reference.zero_grad()
        theirs(x).square().mean().backward()
        reference.step()
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-6)


def test_targets_move_only_on_every_nth_update():
    learner = updater(problem("toys:Reach-v0", polyak=0.75, **{"agent.targets_every": 3}))
    weights = lambda name: learner.state()[name]["w"]  # noqa: E731
    first, batch = {n: weights(n) for n in ("actor", "critics")}, transitions([-1.0], [0.9])
    for moved in (0, 0, 0.25):
        learner.run(batch)
        for name, before in first.items():
            expected = before + moved * (weights(name) - before)
            assert weights(f"target_{name}") == pytest.approx(expected, abs=1e-6)
    assert all(np.abs(weights(name) - before).max() > 1e-4 for name, before in first.items())


@pytest.mark.learning
@pytest.mark.parametrize("agent", ["agent=sac agent.critic=mlp", "agent=tqc", "n_step=3", PAPER])
def test_agents_learn_to_reach(agent):
    quicker = ["n_cycles=5", "stop_at_success=0.9", "warmup_steps=200"]
    assert (
        train("run", "env=point", "steps=6000", *quicker, *agent.split())[-1]["test/success_rate"]
        >= 0.9
    )


@pytest.mark.learning
@pytest.mark.parametrize("agent", ["ddpg", "td3", "sac"])
def test_agents_solve_fetch_reach(agent):
    last = train("run", f"agent={agent}", "stop_at_success=0.95", "steps=9000", "env.workers=0")[-1]
    assert last["test/success_rate"] >= 0.95
    assert last["test/episodes"] >= 20


@pytest.mark.learning
def test_dqn_flips_bits_with_hindsight_and_not_without():
    common = "env=bit_flip", "env.kwargs.bits=15", "n_cycles=10"
    solved = train("her", *common, "stop_at_success=0.9")[-1]
    control = train("plain", *common, "replay_strategy=none", f"steps={solved['env_steps']:.0f}")
    assert solved["test/success_rate"] >= 0.9
    assert control[-1]["test/success_rate"] <= 0.1


def test_reinforce_loss_by_hand():
    agent = make_algorithm(problem("CartPole-v1", agent="reinforce")).agent
    constant(agent.actor.net, [0.0, math.log(3)])
    loss = agent.policy_loss(
        torch.zeros(2, 4), torch.tensor([[0.0], [1.0]]), torch.tensor([2.0, -1])
    )
    assert loss.item() == pytest.approx(-(2 * math.log(1 / 4) - math.log(3 / 4)) / 2)


@pytest.mark.learning
@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_balances_a_pole(baseline):
    control = train("control", "env=cartpole", "steps=2000", "agent.lr=1e-9")[-1]

    def balances(row):
        return row["test/return"] > 150 and row["train/return"] > 3 * control["train/return"]

    settings = {"agent.baseline": baseline, "steps": 60_000, "n_cycles": 3, "n_test_rollouts": 10}
    assert balances(her.train("cartpole", settings=settings, on_test=balances).last)


@pytest.mark.learning
def test_reinforce_learns_continuous_actions():
    def arrives(row):
        return row["test/return"] > -10

    settings = {"agent": "reinforce", "agent.batch_steps": 400, "steps": 150_000}
    assert arrives(her.train("point_two_goals", settings=settings, on_test=arrives).last)
    settings |= {"agent.lr": 1e-9, "steps": 400}
    assert her.train("point_two_goals", settings=settings).last["test/return"] < -15
