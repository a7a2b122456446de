"""The C file gives the policy's actions, on x86 and on ARM."""

import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import QUICK, TESTS, her, ok, refusal, train

from her import load_policy
from her.core.actions import Actions
from her.core.observations import Entry, Observations
from her.core.spec import EnvSpec
from her.nn.actor import Actor
from her.nn.encoders import Encoder
from her.nn.inputs import Inputs
from her.nn.networks import NetworkContext, make_network
from her.nn.waypoints import Waypoints
from her.policy import Policy
from her.store import archive
from her.store.c_export import export_c

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Debian's x86 tools"
)

STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"
MACHINES = {
    "x86": (["gcc", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"], []),
    "arm": (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
}
OB, AG, G = (Entry((key,), (2,)) for key in ("observation", "achieved_goal", "desired_goal"))
SKEWED = Actions((2,), (-2.0, 1.0), (4.0, 3.0))
SPEC = EnvSpec(Observations((OB,), (G,), (AG,)), SKEWED, horizon=10, ag_in_o=False)


def run(*words, **options):
    return ok(subprocess.run(list(map(str, words)), capture_output=True, **options))


def in_c(rows, machine="x86", *flags):
    """The actions of the policy.c in the working folder."""
    compiler, emulator = MACHINES[machine]
    run(*compiler, *STRICT, *flags, "-I.", "policy.c", TESTS / "robot/act.c", "-lm", "-o", "act")
    options = {
        "input": np.asarray(rows, float).tobytes(),
        "env": {"ASAN_OPTIONS": "detect_leaks=0"},
    }
    return np.frombuffer(run(*emulator, "./act", **options).stdout).reshape(len(rows), -1)


def random_actor(spec=SPEC, activation="relu", layer_norm=True, squash=True, **options):
    torch.manual_seed(0)
    inputs, outputs = Inputs(spec, **options), spec.actions.classes or 2 * spec.actions.width
    sizes = inputs.state_width, inputs.goal_width, outputs, [9, 7], layer_norm, activation
    net = make_network("mlp", NetworkContext(*sizes))
    for values in (*net.parameters(), inputs.normalizer.mean):
        values.data.normal_(std=0.6)
    inputs.normalizer.std.uniform_(0.2, 2)
    typical = net(torch.randn(99, inputs.state_width), torch.randn(99, inputs.goal_width))
    net.layers[-1].bias.data -= typical.detach().mean(dim=0)  # so that no action always wins
    return Actor(spec, inputs, Encoder(inputs.goal_width), net, squash)


def as_observation(rows):
    return dict(zip((OB.name, AG.name, G.name), np.split(rows, 3, axis=-1), strict=True))


ROWS = np.random.default_rng(0).normal(size=(200, 6)) * 2


@pytest.mark.parametrize("machine", MACHINES)
def test_a_pretrained_policy(machine):
    ok(her("export", "fetch_push", "--out", "policy.c"))
    policy = load_policy("fetch_push")
    normalizer = policy.module.inputs.normalizer
    o = np.random.default_rng(0).normal(normalizer.mean[:25], normalizer.std[:25], (300, 25))
    ag, g = o[:, 3:6], np.roll(o[:, 3:6], 1, axis=0)
    expected = policy({"observation": o, "achieved_goal": ag, "desired_goal": g})
    assert expected.std(axis=0).min() > 0.01
    assert np.abs(in_c(np.hstack([o, ag, g]), machine) - expected).max() < 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "tanh", "layer_norm": False, "squash": False},
        {"activation": "elu", "relative_goals": False, "raw_clip": 1.5},
        {"activation": "silu", "entries": [1], "clip": 2.0},
        {"activation": "gelu", "spec": replace(SPEC, o_dtype="float64", ag_in_o=True)},
        {"spec": replace(SPEC, actions=Actions(classes=5, first_class=-1, dtype="int64"))},
        {"spec": replace(SPEC, actions=Actions((2,), (0, -1), (2, 1), "int64", classes=9))},
    ],
)
def test_every_kind_of_plain_policy(options):
    actor = random_actor(**options)
    export_c(actor, Path("policy.c"))
    expected = Policy(actor)(as_observation(ROWS)).reshape(len(ROWS), -1)
    assert np.ptp(expected) > 0
    assert np.abs(in_c(ROWS) - expected).max() < 1e-4


@pytest.mark.parametrize("machine", MACHINES)
def test_waypoints(machine):
    actor, rng = random_actor(), np.random.default_rng(1)
    without = Policy(actor)(as_observation(ROWS))
    nodes, markers = rng.normal(size=(5, 2)), rng.normal(size=(8, 2))
    table = rng.integers(-1, 5, (5, 5))
    actor.waypoints = Waypoints(nodes, markers, np.arange(8) % 5, table, radius=2.0)
    export_c(actor, Path("policy.c"))
    expected = Policy(actor)(as_observation(ROWS))
    assert np.abs(in_c(ROWS, machine) - expected).max() < 1e-4 < np.abs(without - expected).max()


def test_several_entries_without_goals_and_keys_that_try_to_end_the_comment():
    key = "*/ #error x \n /* ??/ é"
    entries = Entry((key,), (), "int64", classes=3, first_class=1), Entry(("table",), (2, 2))
    actor = random_actor(replace(SPEC, observations=Observations(entries)))
    export_c(actor, Path("policy.c"))
    classes, table = np.arange(len(ROWS)) % 3 + 1, ROWS[:, :4]
    expected = Policy(actor)({key: classes, "table": table.reshape(-1, 2, 2)})
    assert np.abs(in_c(np.column_stack([classes, table])) - expected).max() < 1e-4
    assert 'observation[1] to [4]: the entry "table"' in Path("policy.c").read_text()


@pytest.mark.parametrize("machine", MACHINES)
def test_no_input_makes_it_command_a_nan(machine):
    actor = random_actor()
    export_c(actor, Path("policy.c"))
    faulty = [np.where(np.arange(6) == i, x, 0) for i in range(6) for x in (np.nan, -np.inf)]
    assert in_c(faulty, machine).tolist() == [[0, 2]] * 12  # zero, or the middle of 1 to 3
    huge = in_c(1e308 * np.sign(ROWS), machine)
    assert ((huge >= SKEWED.low) & (huge <= SKEWED.high)).all()

    for parameter in actor.net.parameters():  # the network itself overflows
        parameter.data.fill_(3e38)
    export_c(actor, Path("policy.c"))
    assert in_c(np.ones((1, 6)), machine).tolist() == [[0, 2]]


GENTLE = replace(SKEWED, max_change=(0.75, 0.5))


@pytest.mark.parametrize(
    ("machine", "history", "actions"),
    [("arm", 3, GENTLE), ("x86", 1, GENTLE), ("x86", 4, SKEWED), ("x86", 2, Actions(classes=3))],
)
def test_a_policy_with_a_memory(machine, history, actions):
    actor = random_actor(replace(SPEC, history=history, actions=actions))
    export_c(actor, Path("policy.c"))
    policy, expected = Policy(actor), []
    for episode in np.split(ROWS, 20):
        policy.reset()
        expected += [np.ravel(policy(as_observation(row))) for row in episode]
    assert np.abs(in_c(ROWS, machine, "-DEPISODE=10") - expected).max() < 1e-4
    assert np.abs(in_c(ROWS, machine, "-DEPISODE=1") - expected).max() > 0.1


def test_after_a_faulty_input_a_gentle_policy_slows_down_within_its_bound():
    actor = random_actor(replace(SPEC, actions=GENTLE))
    actor.net.layers[-1].bias.data.fill_(100)
    export_c(actor, Path("policy.c"))
    actions = in_c([[0] * 6] * 3 + [[np.nan] * 6] * 4, "x86", "-DEPISODE=9")
    expected = [[0.75, 1.5, 2.25, 1.5, 0.75, 0, 0], [2.5, 3, 3, 2.5, 2, 2, 2]]
    assert np.abs(actions.T - expected).max() < 1e-4


@pytest.mark.parametrize(
    ("moving", "expected"),
    [
        ("-2,1", [[-1.25, -0.5, 0.25, 1], [1.5, 2, 2.5, 3]]),
        ("-20,1", [[-2, -1.25, -0.5, 0.25], [1.5, 2, 2.5, 3]]),  # a person's, beyond the range
        ("-2,1/0.0", [[0.75, 1.5, 2.25, 3], [2.5, 3, 3, 3]]),
    ],
)
def test_the_bound_holds_from_the_action_that_the_robot_follows_at_a_reset(moving, expected):
    actor = random_actor(replace(SPEC, actions=GENTLE))
    actor.net.layers[-1].bias.data.fill_(100)
    export_c(actor, Path("policy.c"))
    actions = in_c(np.zeros((4, 6)), "x86", "-DEPISODE=2", f"-DMOVING={moving}")
    assert np.abs(actions.T - expected).max() < 1e-4


def test_it_needs_only_libm_has_its_format_and_refuses_fast_math():
    export_c(random_actor(), Path("policy.c"))
    run("gcc", *STRICT, "-fno-stack-protector", "-c", "policy.c")
    assert set(run("nm", "-uj", "policy.o", text=True).stdout.split()) <= {"sqrtf", "tanhf"}
    assert f"#define HER_FORMAT {archive.FORMAT}\n" in Path("policy.c").read_text()
    fast = subprocess.run(["gcc", "-Ofast", "-c", "policy.c"], capture_output=True, text=True)
    assert "Add -fno-finite-math-only" in fast.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("env=point task=diayn", "takes a skill"),
        ("env.id=her/LanguageReach-v0 task=language", "reads sentences"),
        ("env.id=her/PixelPoint-v0", "reads images"),
    ],
)
def test_what_c_cannot_express_is_refused_with_the_reason(arguments, cause):
    train("run", *arguments.split(), *QUICK, "steps=10")
    assert cause in refusal(her("export", "run", "--out", "policy.c"))
    assert not Path("policy.c").exists()


def test_another_kind_of_file_is_refused():
    assert ".onnx or .c" in refusal(her("export", "fetch_push", "--out", "policy.h"))
