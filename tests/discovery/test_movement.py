"""Telling an object from a robot, and targets from speeds, in a probe's few steps."""

import numpy as np
import pytest

from her.discovery import movement

SCALE = movement.TaskScale(radii=[0.05, 0.05], episode_length=50)


def played(speed=0.0, pull=0.0, noise=0.0, smoothing=0.0, wild=False, seed=0):
    """The achieved goals before and after each step of four random episodes."""
    rng, paths = np.random.default_rng(seed), []
    for length in (50, 30, 30, 30):
        position, error, path = rng.uniform(-0.15, 0.15, 2), np.zeros(2), []
        for _ in range(length + 1):
            position = (1 - pull) * position + speed * rng.uniform(-1, 1, 2)
            error = smoothing * error + rng.normal(0, noise, 2)
            path.append(position + error)
        paths.append(np.array(path))
    paths[0][20, 0] += 1e6 * wild
    return np.vstack([path[:-1] for path in paths]), np.vstack([path[1:] for path in paths])


@pytest.mark.parametrize("wild", [False, True])
@pytest.mark.parametrize(
    ("how", "is_object", "targets"),
    [
        ({}, True, False),
        ({"speed": 1e-4}, True, False),  # a simulator's creep
        ({"noise": 0.001}, True, False),
        ({"noise": 0.008}, True, False),
        ({"noise": 0.002, "smoothing": 0.3}, True, False),
        ({"speed": 0.005}, False, False),
        ({"speed": 0.02, "noise": 0.002}, False, False),
        ({"speed": 0.15, "pull": 1.0}, False, True),  # as aimless as noise, but too large for it
        ({"speed": 0.06, "pull": 0.4}, False, True),
    ],
)
def test_objects_and_targets_are_recognised(how, is_object, targets, wild):
    for seed in range(5):
        before, after = played(**how, wild=wild, seed=seed)
        tame = ~movement.wild_steps(before, after, SCALE)
        before, after = before[tame], after[tame]
        least = movement.least_goal_move(before, after, SCALE)
        assert movement.is_object(before, after, least) == is_object
        assert movement.actions_are_targets(before, after) == targets


def test_each_entry_has_a_radius_in_its_own_unit():
    goals = np.array([[-100, -0.01, 7], [100, 0.01, 7]])
    assert movement.TaskScale.of(20, goals, 50).radii == [20, 0.01, 0.01]
    assert movement.TaskScale.of(None, goals, 50).radii == [25, 0.0025, 0.0025]


def test_a_push_stands_out_from_noise():
    before, after = played(noise=0.001)
    before[11:50, 0] += 0.02
    after[10:50, 0] += 0.02
    least = movement.least_goal_move(before, after, SCALE)
    assert np.flatnonzero(movement.moved(before, after, least)).tolist() == [10]
    assert not movement.wild_steps(before, after, SCALE).any()


def test_the_steps_into_and_out_of_a_wild_reading_are_wild():
    before, after = played(speed=0.02, wild=True)
    assert np.flatnonzero(movement.wild_steps(before, after, SCALE)).tolist() == [19, 20]


def test_a_jump_to_the_next_episode_is_not_wild():
    before = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    assert not movement.wild_steps(before, before + 0.01, SCALE).any()


def test_the_speed_of_an_object_that_is_touched_once_is_not_wild():
    position = np.append(np.zeros(100), np.full(101, 0.02))
    speed = np.diff(position, prepend=0) + np.random.default_rng(0).normal(0, 1e-9, 201)
    states = np.column_stack([speed, position])
    assert not movement.wild_steps(states[:-1], states[1:], movement.TaskScale([0.05], 50)).any()
