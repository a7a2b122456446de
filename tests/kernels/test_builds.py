"""The kernels under the sanitisers, and the build for ARM under emulation."""

import copy
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TESTS, ok, problem, updater

from her.agents.base import Transitions
from her.kernels import build, library

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Debian's x86 tools"
)


def run(*words, **options):
    return ok(subprocess.run(list(map(str, words)), capture_output=True, **options))


@pytest.mark.slow
def test_the_kernel_tests_pass_under_the_address_and_undefined_behaviour_sanitisers():
    checks = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    for name in library.supported():
        flags = [*build.INSTRUCTION_SETS[name], *checks]
        build.compile_library(Path(build.library_name(name)).absolute(), flags, "gcc")
    runtimes = [
        run("gcc", f"-print-file-name={f}", text=True).stdout.strip()
        for f in ("libasan.so", "libstdc++.so.6")
    ]
    environ = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    environ["HER_TEST_KERNELS"] = str(Path.cwd())
    tests = (TESTS / "kernels" / f"test_{name}.py" for name in ("kernels", "sampling"))
    words = sys.executable, "-m", "pytest", "-q", "-s", "-p", "no:cacheprovider", *tests
    result = subprocess.run(words, capture_output=True, text=True, env=os.environ | environ)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def compiled(compiler, folder, *sources):
    program = folder / compiler
    options = [*build.FLAGS, "-Wall", "-Wextra", "-Werror", "-static", f"-I{build.FOLDER}"]
    run(compiler, *options, *sources, "-lm", "-o", program, text=True)
    return program


@pytest.fixture(scope="session")
def arm_program(tmp_path_factory):
    sources = *build.FOLDER.glob("*.c"), TESTS / "kernels" / "one_update.c"
    return compiled("aarch64-linux-gnu-gcc", tmp_path_factory.mktemp("arm"), *sources)


@pytest.mark.slow
def test_neon_samples_convolves_and_runs_many_updates_as_x86_does(tmp_path):
    """The other tests hold x86 to NumPy and torch."""
    included = "draw", "rows", "convolution", "updates"
    others = [path for path in build.FOLDER.glob("*.c") if path.stem not in included]
    sources = *others, TESTS / "kernels" / "one_cycle.c"
    on_x86 = run(compiled("gcc", tmp_path, *sources), text=True).stdout
    program = compiled("aarch64-linux-gnu-gcc", tmp_path, *sources)
    on_arm = run("qemu-aarch64", program, text=True).stdout
    assert len(on_x86.splitlines()) == 9
    for ours, exact in zip(on_arm.splitlines(), on_x86.splitlines(), strict=True):
        ours, exact = (np.array(line.split(), float) for line in (ours, exact))
        assert exact.std() > 0
        assert ours == pytest.approx(exact, rel=1e-3, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["ddpg", "sac", "dqn"])
@pytest.mark.parametrize(
    ("rows", "activation", "layer_norm"),
    [(3, "relu", True), (261, "tanh", False), (50, "elu", True)],
)
def test_neon_gives_torchs_values_and_update(arm_program, agent, rows, activation, layer_norm):
    chosen = {"actor_hidden": [13, 22], "critic_hidden": [13, 22], "actor_every": 1, "critics": 1}
    chosen |= {"activation": activation, "layer_norm": layer_norm, "lr": 0.01}
    settings = {f"agent.{key}": value for key, value in chosen.items()}
    settings |= {"env.kwargs": {"bits": 2}} if agent == "dqn" else {}
    env_id = "her/BitFlip-v0" if agent == "dqn" else "toys:Reach-v0"
    learner = updater(problem(env_id, agent=agent, **settings))
    context, names = learner.agent.context, ["network"] if agent == "dqn" else ["actor", "critics"]
    optimizers = [learner.optimizers[name] for name in names]

    state, goal, state2, goal2 = (torch.randn(rows, width) for width in (2, 4, 2, 4))
    u = torch.tensor(context.spec.actions.random(np.random.default_rng(0), rows)).float()
    arrays = state, goal, u, -torch.rand(rows), torch.rand(rows), state2, goal2
    noise = torch.tensor(copy.deepcopy(context.rng).standard_normal(4 * rows, dtype=np.float32))
    x = torch.cat([state, goal], dim=1).requires_grad_()
    given = torch.cat([*(o.flat for o in optimizers), *(a.flatten() for a in (*arrays, noise, x))])
    numbers = rows, int(layer_norm), ["relu", "tanh", "elu"].index(activation)
    floats = given.detach().numpy().tobytes()
    out = np.frombuffer(
        run("qemu-aarch64", arm_program, agent, *numbers, input=floats).stdout, "f4"
    )

    y = learner.agent.actor.net(x)
    (dx,) = torch.autograd.grad(y, x, y)
    learner.run(Transitions(*arrays, (-1.0, 0.0)))
    losses = learner.pop_figures()
    figures = [
        losses.get(name, [0])[0] for name in ("critic_loss", "mean_q", "actor_loss", "entropy")
    ]
    exact = {key: np.concatenate([o.state()[key] for o in optimizers]) for key in ("m", "w")}
    gradient = 10 * exact["m"]  # after one step, Adam's first moment is a tenth of it
    passes = [tensor.detach().flatten().numpy() for tensor in (y, dx)]
    ours, weights = np.split(out, [-len(gradient)])
    assert ours == pytest.approx(np.concatenate([*passes, figures, gradient]), rel=1e-4, abs=1e-5)
    clear = np.abs(gradient) > 1e-5  # Adam takes a full step even on rounding
    assert weights[clear] == pytest.approx(exact["w"][clear], abs=1e-4)
