"""The native kernels against torch."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import make_agent, problem, updater
from hypothesis import given, settings
from hypothesis import strategies as st

from her import ext
from her.agents.base import Transitions
from her.core.components import Named
from her.core.imports import name_of
from her.kernels import library
from her.nn.mlp import MLP
from her.nn.optim import Optimizer
from her.nn.vision import Camera
from her.system.parallel import Parallel
from her.training.contract import made_up_batch, spare
from her.training.updater import Updater

widths = st.integers(1, 70)
batch_sizes = st.integers(1, 40) | st.sampled_from([255, 256, 257, 600])


def scrambled(module, seed):
    """LayerNorm starts with gains of 1 and shifts of 0, which would hide mistakes in either."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator)
    return module


def assert_close(ours, exact, rounding=2e-4):
    assert (ours - exact).abs().max() <= rounding * max(1, exact.abs().max())


def values_and_gradients(net, x, dy):
    x = x.clone().requires_grad_()
    y = net(x)
    return [y, *torch.autograd.grad(y, [x, *net.parameters()], dy)]


@settings(max_examples=100)
@given(
    sizes=st.lists(widths, min_size=2, max_size=5),
    rows=batch_sizes,
    layer_norm=st.booleans(),
    activation=st.sampled_from(["relu", "tanh", "elu"]),
    seed=st.integers(0, 1000),
)
def test_values_and_gradients_of_any_mlp(kernels, sizes, rows, layer_norm, activation, seed):
    torch.manual_seed(seed)
    net = scrambled(MLP(sizes, layer_norm, activation), seed)
    x, dy = torch.randn(rows, sizes[0]), torch.randn(rows, sizes[-1])
    exact = values_and_gradients(copy.deepcopy(net).double(), x.double(), dy.double())
    with library.using(kernels):
        ours = values_and_gradients(net, x, dy)
        with torch.no_grad():
            assert torch.equal(net(x), ours[0])
    assert "Fused" in ours[0].grad_fn.name()
    # A LayerNorm of two entries divides by their difference, which magnifies rounding.
    delicate = layer_norm and min(sizes[1:-1], default=4) < 4
    for a, b in zip(ours, exact, strict=True):
        assert_close(a, b, 5e-3 if delicate else 2e-4)


@pytest.mark.parametrize("activation", ["relu", "tanh", "elu"])
@pytest.mark.parametrize("layer_norm", [True, False])
def test_nan_stays_in_its_row(kernels, activation, layer_norm):
    x = torch.randn(20, 3)
    x[7, 1] = torch.nan
    with library.using(kernels):
        y = MLP([3, 9, 9, 2], layer_norm, activation)(x)
    assert y.isnan().all(dim=1).tolist() == [row == 7 for row in range(20)]


def test_a_large_mean_does_not_ruin_the_variance(kernels):
    net, x = MLP([4, 32, 3], layer_norm=True), torch.randn(16, 4)
    net.layers[0].bias.data += 1000
    exact = copy.deepcopy(net).double()(x.double())
    with library.using(kernels):
        assert_close(net(x), exact, 2e-3)


def test_a_gradient_penalty_can_be_differentiated(kernels):
    net, x = MLP([3, 8, 1], True, "tanh"), torch.randn(5, 3, requires_grad=True)

    def gradient_of_penalty():
        (slope,) = torch.autograd.grad(net(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), net.layers[0].weight)[0]

    exact = gradient_of_penalty()
    with library.using(kernels):
        assert_close(gradient_of_penalty(), exact)


@given(size=st.integers(1, 100))
def test_adam(kernels, size):
    layer = torch.nn.Linear(size, 1, bias=False)
    ours, theirs = (Optimizer(copy.deepcopy(layer), 0.01, Parallel()) for _ in range(2))
    for gradient in torch.randn(5, size) * torch.logspace(-6, 3, size):
        theirs.step(gradient)
        with library.using(kernels):
            ours.step(gradient)
    assert_close(ours.flat, theirs.flat, 1e-6)


class Encoder(ext.GoalEncoder):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.net = MLP([context.goal_width, 5])

    def forward(self, goal):
        return self.net(goal)


PROBLEMS = {
    "goals": ("toys:Reach-v0", "goal"),
    "an encoder": ("her/LanguageReach-v0", "language"),
    "positive rewards": ("her/Point-v0", "diayn"),
    "no goals": ("Pendulum-v1", "goal"),
}


@pytest.mark.slow
@settings(max_examples=60)
@given(
    agent=st.sampled_from(["ddpg", "td3", "sac", "dqn"]),
    problem_kind=st.sampled_from(list(PROBLEMS)),
    critics=st.integers(1, 3),
    critic=st.sampled_from(["metric", "mlp"]),
    hidden=st.lists(st.integers(4, 70), max_size=3),
    layer_norm=st.booleans(),
    activation=st.sampled_from(["relu", "tanh", "elu"]),
    rows=batch_sizes,
)
def test_the_native_update_follows_torchs(
    kernels, agent, problem_kind, critics, critic, hidden, layer_norm, activation, rows
):
    """Both take each step from the same state, so that rounding does not pile up."""
    critic = critic if problem_kind in ("goals", "an encoder") else "mlp"
    chosen = {
        "critics": critics,
        "critic": critic,
        "layer_norm": layer_norm,
        "activation": activation,
    }
    chosen |= {"actor_hidden": hidden, "critic_hidden": hidden[::-1]}
    overrides = {f"agent.{key}": value for key, value in chosen.items()}
    env_id, task = PROBLEMS[problem_kind]
    if agent == "dqn":  # the other keys are dropped
        env_id, task = "her/BitFlip-v0" if task == "goal" else "CartPole-v1", "goal"
        overrides |= {"encoder": name_of(Encoder)} if "Flip" in env_id and critics > 1 else {}
    read = problem(env_id, task, agent, **overrides)
    theirs = updater(replace(read, _streams={}))  # each draws the same noise
    with library.using(kernels):
        ours = updater(replace(read, _streams={}))
    assert (bool(ours.native), theirs.native) == (True, None)
    for _ in range(6):
        context = theirs.agent.context
        state, state2 = torch.randn(2, rows, context.inputs.state_width)
        goal, goal2 = torch.randn(2, rows, context.inputs.goal_width)
        if context.spec.vocabulary:
            goal = goal2 = torch.randint(1, len(context.spec.vocabulary), goal.shape).float()
        u = torch.tensor(context.spec.actions.random(np.random.default_rng(0), rows)).float()
        r, discount = -torch.rand(rows), 0.9 * torch.rand(rows).round()
        batch = Transitions(state, goal, u, r, discount, state2, goal2, (-1.0, 0.0))
        ours.load(theirs.state())
        theirs.run(batch)
        with library.using(kernels):
            ours.run(batch)
        figures, expected = ours.pop_figures(), theirs.pop_figures()
        assert figures.keys() == expected.keys()
        for name, values in figures.items():
            assert values == pytest.approx(expected[name], rel=1e-4, abs=1e-5)
        for name, optimizer in theirs.optimizers.items():
            mine, exact = ours.optimizers[name].state(), optimizer.state()
            assert_close(*(torch.tensor(side["m"]) for side in (mine, exact)), 1e-5)
            # Adam takes a full step even on a gradient that is only rounding.
            clear = exact["v"] > 1e-12
            assert mine["w"][clear] == pytest.approx(exact["w"][clear], abs=2e-4)


@pytest.mark.parametrize("agent", ["ddpg", "td3", "dqn"])
def test_many_updates_in_one_call_are_those_of_one_at_a_time(kernels, agent):
    """With an actor, targets and an average that each move at their own intervals."""
    chosen = {} if agent == "dqn" else {"agent.actor_every": 3, "agent.targets_every": 2}
    read = problem("her/BitFlip-v0" if agent == "dqn" else "toys:Reach-v0", agent=agent, **chosen)
    with library.using(kernels):
        many, single = (
            Updater(make_agent(replace(read, _streams={})), 0.9, 0.5, lr_halves_at=3)
            for _ in range(2)
        )
        single.load(many.state())
        single.native.runs_many = False
        batches = made_up_batch(spare(many.agent.context), 7 * 33)
        many.run(batches, 7)
        single.run(batches, 7)
    assert many.native.runs_many
    figures = single.pop_figures()
    assert many.pop_figures() == {k: pytest.approx(v, rel=1e-4) for k, v in figures.items()}
    assert len(figures.get("actor_loss", [])) == (0 if agent == "dqn" else 2)
    for name, state in single.state().items():
        if isinstance(state, dict) and "w" in state:
            assert many.state()[name]["w"] == pytest.approx(state["w"], abs=1e-4)


@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 9), st.integers(1, 80), st.integers(1, 40)),
    seed=st.integers(0, 1000),
)
def test_a_camera_shifts_standardises_and_convolves_as_torch_does(kernels, shape, seed):
    torch.manual_seed(seed)
    entry = SimpleNamespace(frame_shape=shape[1:], stack=1)
    camera, rng = Camera(entry, Named(name="conv")), np.random.default_rng(seed)
    camera.standardise.fit(rng.uniform(50, 200, shape[1]), rng.uniform(50, 99, shape[1]))
    images = torch.randint(256, shape, dtype=torch.uint8)
    offsets, dy = rng.integers(-4, 5, (shape[0], 2)), torch.randn(shape[0], camera.width)

    def features_and_gradients():
        y = camera(images, offsets)
        return [y, *torch.autograd.grad(y, list(camera.parameters()), dy)]

    exact = features_and_gradients()
    with library.using(kernels):
        ours = features_and_gradients()
    assert not torch.equal(ours[1], exact[1]), "rounding differs, if the kernel has run"
    for a, b in zip(ours, exact, strict=True):
        assert_close(a, b, 1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.layers.__setitem__(-1, torch.nn.Linear(8, 2)),
        lambda net: net.layers.__setitem__(-1, torch.nn.Linear(8, 5, bias=False)),
        lambda net: torch.nn.utils.parametrizations.spectral_norm(net.layers[0]),
        lambda net: net.layers[0].register_forward_hook(lambda *given: given[2].square()),
        lambda net: setattr(net.norms[0], "eps", 1.0),
    ],
)
def test_a_changed_layer_takes_effect(kernels, change):
    net, x = MLP([3, 8, 2], layer_norm=True), torch.randn(5, 3)
    change(net)
    exact = net.eval().layers[1](net.norms[0](net.layers[0](x)).relu())
    with library.using(kernels):
        assert_close(net(x), exact)


def test_jacobians_work(kernels):
    net, x = MLP([3, 8, 2], True, "tanh"), torch.randn(4, 3)
    exact = torch.autograd.functional.jacobian(net, x)
    with library.using(kernels):
        assert_close(torch.func.jacrev(net)(x), exact)
        assert_close(torch.autograd.functional.jacobian(net, x, vectorize=True), exact)
