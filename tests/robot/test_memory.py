"""`history`, `env.max_action_change` and `env.privileged_keys`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import robots
from helpers import (
    LABELLED,
    QUICK,
    assert_resumes_exactly,
    batch,
    evaluate,
    her,
    labelled_episode,
    ok,
    problem,
    refusal,
    train,
)

from her import load_policy, load_run
from her.core.actions import Actions
from her.core.data import Observation
from her.nn.inputs import Inputs
from her.policy import Policy, load_actor, read_policy
from her.replay.augmentation import Augmentation
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.replay.earlier import past_of, requested
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.replay.strategies import NoHindsight
from her.replay.symmetry import Symmetry, Transform, Translation

REVERSIBLE = "env.id=robots:Reversible-v0"
SECRET = "env.privileged_keys=[a_secret]"


def filled(spec, *episodes):
    buffer = EpisodeBuffer(row_type(spec), 100)
    for episode in episodes:
        buffer.add(to_rows(episode, buffer.dtype))
    return buffer


@pytest.mark.parametrize("env_id", ["her/Point-v0", "her/BitFlip-v0"])
def test_the_buffer_gives_the_past_that_the_policy_saw_and_stores_none_of_it(env_id):
    read, seen, rng = problem(env_id, history=3), [], np.random.default_rng(0)

    def act(observation, slots):
        seen.append(observation.o[0, read.spec.o_width :])
        return read.spec.actions.random(rng, 1)

    buffer = filled(read.spec, *read.collector(read.pool(1, workers=0)).collect_episodes(act, 2))
    steps = np.flatnonzero(buffer.newest(100)["left"])
    assert np.array_equal(past_of(read.spec, buffer, steps).reshape(len(seen), -1), seen)
    assert buffer.dtype == row_type(replace(read.spec, history=1))


def test_the_past_by_hand_before_and_after_two_steps():
    spec = replace(LABELLED, history=3)
    buffer = filled(spec, labelled_episode(6, 4), labelled_episode(7, 4))
    sampler = Sampler(Hindsight(NoHindsight()), lambda b: b, 0.9, n_step=2, spec=spec)
    drawn = sampler(buffer, 200, np.random.default_rng(0))[0]
    before, after = drawn.past[(drawn.o == [7, 1]).all(axis=1)][0]
    assert before.tolist() == [[7, 0, 7, 0, 0], [7, 0, 7, 0, 0]]  # nothing of episode 6
    assert after.tolist() == [[7, 2, 7, 2, 2], [7, 1, 7, 1, 1]]


def test_networks_get_changes_and_actions():
    inputs = Inputs(replace(LABELLED, history=3))
    o, zero = np.array([[5.0, 9, 4, 7, 0, 0, 0.5, 1, 6, 0, 0, -0.5]]), np.zeros((1, 2))
    assert inputs.raw(Observation(o, zero, zero))[0, :8].tolist() == [5, 9, 1, 2, 0.5, 3, 1, -0.5]
    assert inputs.state_width == 8


def test_symmetries_move_the_past_with_the_present():
    ones, rng = np.ones((50, 2)), np.random.default_rng(0)
    given = batch(50, o=ones, past=np.ones((50, 2, 3, 6)))
    flip = Transform.from_setting(2, negate=[0])
    for symmetry, action in (
        (Symmetry(flip, flip, flip), None),
        (Translation([0], [0], 0.5), 1),
    ):
        changed = Augmentation([symmetry], (2, 2, 2))(given, rng)
        x = changed.o[:, 0]
        expected = np.column_stack(np.broadcast_arrays(x, 1, x, 1, action or x, 1))
        assert np.ptp(x) > 0.5
        assert np.allclose(changed.past, expected[:, None, None])


@pytest.mark.learning
def test_a_history_reveals_what_one_observation_hides():
    common = REVERSIBLE, "env.kwargs.simulated=false", "steps=4500", "n_cycles=45"
    common += "fit_defaults=false", "symmetry=[]", "n_confirm_rollouts=0", "n_test_rollouts=200"
    assert train("control", *common)[-1]["test/success_rate"] < 0.65
    assert train("run", *common, "history=3")[-1]["test/success_rate"] > 0.75

    env, policy, won = robots.Reversible(simulated=False), load_policy("run"), 0
    for seed in range(30):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(20):
            observation, _, _, _, info = env.step(policy(observation))
        won += info["is_success"]
    assert won > 20


def test_all_three_together_resume_exactly():
    memory = "history=3", "env.max_action_change=0.4", "env.action_repeat=2"
    assert_resumes_exactly(REVERSIBLE, SECRET, *memory, "cycle_steps=45", steps=360)


def test_the_bound_holds_in_exploration_and_in_the_saved_policy():
    train(
        "run",
        "env.id=toys:SkewedActions-v0",
        "env.max_action_change=[0.001,0.3]",
        *QUICK,
        "steps=300",
    )
    actions = load_policy("run").module.spec.actions
    for episode in load_run("run").episodes():
        changes = np.abs(np.diff(actions.to_env(episode.u), axis=0, prepend=[actions.idle]))
        assert (changes <= [0.001, 0.3]).all()
    assert (changes.max(axis=0) > [0.00099, 0.299]).all()

    policy = load_policy("run")
    policy.module.net.layers[-1].bias.data.fill_(100)
    seen = dict.fromkeys(["observation", "achieved_goal", "desired_goal"], np.zeros((2, 2)))
    first, second = policy(seen), policy(seen)
    policy.reset(np.array([True, False]))
    steps = (np.vstack([first[0], second[0], policy(seen)]) - actions.idle)[:, 0] / 0.001
    assert steps == pytest.approx([1, 2, 1, 3], abs=1e-3)
    assert "Export it as F.c" in refusal(her("export", "run", "--out", "policy.onnx"))


def test_a_critic_learns_that_requests_beyond_the_limit_do_the_same():
    spec = replace(LABELLED, actions=Actions((1,), (-1,), (1,), max_change=(0.25,)))
    u = np.zeros((4, 1), np.float32)
    for t, wanted in enumerate([1, 1, 0.4, -1]):
        u[t] = spec.actions.limited(np.array([wanted]), u[t - 1])
    buffer, rng = filled(spec, replace(labelled_episode(0, 4), u=u)), np.random.default_rng(0)
    drawn = requested(spec, buffer, np.tile(np.arange(4), 2000), rng).reshape(-1, 4)
    assert drawn.min(axis=0) == pytest.approx([0.25, 0.5, 0.4, -1], abs=0.01)
    assert drawn.max(axis=0) == pytest.approx([1, 1, 0.4, 0.15], abs=0.01)


@pytest.mark.parametrize("more", ["history=2", "kernels=torch agent=sac"])
def test_privileged_entries_reach_the_critic_alone(more):
    train("run", REVERSIBLE, SECRET, *more.split(), *QUICK, "steps=300")
    places = np.random.default_rng(0).uniform(-1, 1, (3, 2, 9, 2))
    steps = [{"observation": o, "achieved_goal": o, "desired_goal": g} for o, g in places]
    policy, trained = load_policy("run"), Policy(load_actor(read_policy("run")))
    for seen, secret in zip(steps, ([1.0], [-1.0], [1.0]), strict=True):
        assert np.allclose(policy(seen), trained(seen | {"a_secret": [secret] * 9}), atol=1e-6)
    q = [load_run("run").q(seen | {"a_secret": [[x]] * 9}, np.ones((9, 2))) for x in (-1, 1)]
    assert np.abs(q[0] - q[1]).mean() > 1e-3

    assert evaluate("run=run", "env.kwargs.simulated=false", "episodes=5") == evaluate(
        "run=run", "episodes=5"
    )
    ok(her("export", "run", "--out", "policy.c"))
    assert "secret" not in Path("policy.c").read_text()
    real = "env.kwargs.simulated=false", "init_from=run", "steps=100"
    train("real", REVERSIBLE, *real, *more.split(), *QUICK)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("env=point history=2 agent=reinforce", "history cannot be used"),
        ("env.id=her/PixelPoint-v0 history=2", "the observation has images"),
        ("env=fetch_reach init_from=fetch_reach history=2", "has history=1"),
        ("env=point env.max_action_change=[1,1,1]", "has 3 numbers, and an action 2"),
        ("env=bit_flip env.max_action_change=1", "the actions are discrete"),
        (f"{REVERSIBLE} env.privileged_keys=[secret]", "Did you mean a_secret?"),
        ("env=point env.privileged_keys=[desired_goal]", "besides any goals"),
    ],
)
def test_refusals(arguments, message):
    assert message in refusal(her("train", *arguments.split()))
