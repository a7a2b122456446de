"""What random play suggests is no fact, and all ranks hold the same guesses."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import BIN, ENVIRON, her, labelled_episode, ok, problem, random_episodes

from her.rollout.test_worker import summarise


def test_episodes_may_outlast_those_of_random_play():
    read = problem("odd_toys:Impatient-v0")
    assert read.spec.episode_length < 15
    rightwards = lambda seen, slots: np.ones((len(slots), 2))  # noqa: E731
    (episode,) = read.collector(read.pool(1, workers=0)).collect_episodes(rightwards, 1)
    assert len(episode) == 50


def arrival(distance, then=()):
    """An episode of Latched that succeeds at `distance` from its goal, and moves on to `then`."""
    distances = np.array([90.0, 80, distance, *then])
    ag, steps = np.column_stack([distances, 0 * distances]), len(distances) - 1
    changes = {"ag": ag, "g": np.zeros((steps, 2)), "r": -distances[1:]}
    return replace(labelled_episode(0, steps), success=np.minimum(np.arange(steps), 1), **changes)


def test_the_threshold_outlasts_a_flag_that_stays_set_or_is_wrong():
    task = problem("odd_toys:Latched-v0").task
    task.observe([arrival(14, then=[50, 120]), arrival(70), arrival(12)])
    at = np.array([[13.0, 0], [15, 0], [60, 0]])
    assert task.reached(at, np.zeros((3, 2))).tolist() == [True, False, False]


def test_estimates_are_stored_under_their_public_names():
    read, other = problem("odd_toys:Latched-v0"), problem("odd_toys:Latched-v0").task
    read.task.observe(random_episodes(read, 40))
    state = json.loads(json.dumps(read.task.state()))
    assert state["successes"] > 0
    other.load(state)
    assert other.inferred.estimates == read.task.inferred.estimates


@pytest.mark.slow
def test_a_goal_that_seldom_moves_is_not_called_still():
    report = ok(her("check", "env.id=odd_toys:Puck-v0")).stdout
    assert "the achieved goal moves in 5 of 20 random episodes" in report
    assert "problem" not in report
    # The probe's 20 episodes see nothing, so more are played.
    assert (
        "problem" not in ok(her("check", "env.id=odd_toys:Puck-v0", "env.kwargs.every=30")).stdout
    )
    still = ok(her("check", "env.id=odd_toys:Puck-v0", "env.kwargs.every=0")).stdout
    assert "problem: The achieved goal moved in none of 200 random episodes" in still


def test_success_is_counted_at_the_last_step_and_at_any():
    def episodes(*flags):
        return [replace(labelled_episode(0, 2), success=np.array(two, float)) for two in flags]

    figures = summarise(episodes([0, 0], [1, 0], [0, 1], [1, 0]))
    assert (figures["success_rate"], figures["any_step_success_rate"]) == (0.25, 0.75)
    assert np.isnan(summarise(episodes([np.nan, np.nan]))["any_step_success_rate"])


RANKS = """
import json
from helpers import problem, random_episodes
from her.system.parallel import connect

world = connect()
read = problem("odd_toys:ByRank-v0", parallel=world)
read.task.observe(random_episodes(read, 3))
guesses = [repr(read.spec), repr(read.task.profile), read.gamma, read.task.state()]
guesses = world.gather(guesses)
if world.rank == 0:
    print(json.dumps(guesses))
"""


@pytest.mark.slow
def test_ranks_agree_though_they_see_different_episodes():
    words = [BIN / "mpirun", "-n", "2", sys.executable, "-m", "mpi4py", "-c", RANKS]
    result = ok(subprocess.run(words, env=ENVIRON, capture_output=True, text=True, timeout=300))
    first, second = json.loads(result.stdout)
    assert first == second
    *_, gamma, estimates = first
    assert gamma == pytest.approx(0.9)
    # Only rank 1 played 18 steps, and got a bonus of 4.
    assert (estimates["longest_episode"], estimates["bonus_return"]) == (18, pytest.approx(4))
