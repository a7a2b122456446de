"""Wrappers that stack, change or hide the goals, and spaces of unusual form."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import QUICK, batch, her, ok, problem, random_episodes, refusal, train

from her import HerError, load_policy
from her.envs.spaces import describe_actions


def test_stacked_goals_are_read_from_the_newest_frame():
    (plain,), (stacked,) = (
        random_episodes(problem(name), 1) for name in ("toys:Reach-v0", "odd_toys:Stacked-v0")
    )
    assert np.array_equal(stacked.ag, plain.ag)
    assert np.array_equal(stacked.g, plain.g)
    assert stacked.o[5].tolist() == plain.o[3:6].ravel().tolist()
    task = problem("odd_toys:Stacked-v0").task
    assert task.score(batch(2, g=[[0.1, 0], [0.2, 0]])).r.tolist() == [0, -1]


@pytest.mark.slow
def test_a_policy_on_stacked_frames_ignores_older_goals():
    train("run", "env.id=odd_toys:Stacked-v0", "steps=100", *QUICK)
    policy, (seen, _) = load_policy("run"), gym.make("Stacked-v0").reset(seed=0)
    action = policy(seen)
    seen["desired_goal"][:2] += 0.5
    assert np.array_equal(policy(seen), action)
    seen["desired_goal"][2] += 0.5
    assert not np.array_equal(policy(seen), action)


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("ScaledGoals", "the wrapper TransformObservation changes the goals"),
        ("ScaledAndPassedOn", "the wrapper ScaledAndPassedOn changes the goals"),
        ("RelativeGoal", "the wrapper RelativeGoal changes the goals"),
        ("Nested", "its goals are nested, in observation[0]"),
        ("NoSeed", "reset(self, *, seed=None, options=None)"),
    ],
)
def test_a_refusal_names_the_cause_and_the_fix(name, says):
    assert says in refusal(her("train", f"env.id=odd_toys:{name}-v0"))


def test_a_change_that_leaves_the_rewards_alone_is_only_named():
    report = ok(her("check", "env.id=odd_toys:ShiftedGoals-v0")).stdout
    assert "problem: The wrapper TransformObservation changes the goals" in report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("Flattened", "the wrapper FlattenObservation removes the goals"),
        ("GoalInInfo", "the goal is in info['goal']"),
    ],
)
def test_goals_that_hindsight_cannot_use_are_warned_of(name, why):
    result = ok(
        her("train", f"env.id=odd_toys:{name}-v0", "steps=100", "fit_defaults=false", *QUICK)
    )
    assert f"Hindsight is off: {why}" in result.stderr


@pytest.mark.parametrize(
    ("choice", "says"),
    [
        ("seed=0", "on"),
        ("replay_strategy=none", "off, because replay_strategy is none"),
        ("replay_k=0", "off, because replay_k is 0"),
        ("agent=reinforce", "off, because agent=reinforce has no replay buffer"),
        ("task=diayn", "off, because task=diayn does not relabel"),
    ],
)
def test_a_run_says_whether_hindsight_is_on(choice, says):
    lines = ok(her("train", "env.id=toys:Reach-v0", "steps=100", choice)).stdout.splitlines()
    assert ["hindsight", says] in [line.split(maxsplit=1) for line in lines]


@pytest.mark.parametrize(
    ("space", "choices"),
    [
        (gym.spaces.MultiDiscrete([2, 2], start=[-1, 5]), [[-1, 5], [-1, 6], [0, 5], [0, 6]]),
        (gym.spaces.MultiBinary(2), [[0, 0], [0, 1], [1, 0], [1, 1]]),
        (gym.spaces.Tuple([gym.spaces.Discrete(1), gym.spaces.Discrete(2)]), [[0, 0], [0, 1]]),
        (gym.spaces.Box(1, 3, (1,), np.int32), [[1], [2], [3]]),
    ],
)
def test_several_discrete_actions_are_one_choice(space, choices):
    actions = describe_actions(space)
    u = np.arange(actions.classes, dtype=np.float32)[:, None]
    assert actions.to_env(u).tolist() == choices
    assert all(space.contains(actions.to_env(row)) for row in u)
    assert np.array_equal(actions.from_env(np.array(choices)), u)


def test_too_many_combinations_are_refused():
    with pytest.raises(HerError, match="1,000 combinations, and the limit is 256"):
        describe_actions(gym.spaces.MultiDiscrete([10, 10, 10]))
    assert describe_actions(gym.spaces.Discrete(256)).classes == 256
    with pytest.raises(HerError, match="the limit is 256"):
        describe_actions(gym.spaces.Discrete(257))


@pytest.mark.learning
@pytest.mark.parametrize("name", ["Buttons", "Stacked"])
def test_general_settings_learn(name):
    arguments = "steps=10000", "stop_at_success=0.9", "n_cycles=5"
    assert train("run", f"env.id=odd_toys:{name}-v0", *arguments)[-1]["test/success_rate"] >= 0.9
