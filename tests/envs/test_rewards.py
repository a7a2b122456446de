"""Rewards that are more than a cost for being away from the goal."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import QUICK, batch, her, labelled_episode, ok, problem, random_episodes, refusal, rows

UNBOUNDED = (-np.inf, np.inf)


@pytest.mark.learning
def test_a_reward_for_progress_gets_an_mlp_and_is_learned():
    task = problem("odd_toys:Approach-v0").task
    assert (task.metric_critic, task.reward_range) == (False, UNBOUNDED)
    arguments = "steps=10000", "stop_at_success=0.9", "n_cycles=5", "run_dir=run"
    result = ok(her("train", "env.id=odd_toys:Approach-v0", *arguments))
    assert "does not peak at the goal" in result.stderr
    assert rows("run")[-1]["test/success_rate"] >= 0.9


@pytest.mark.parametrize("name", ["Reach", "Dense", "Collisions", "EndsOnSuccess", "Rescaled"])
def test_a_reward_that_peaks_at_the_goal_keeps_the_metric_critic(name):
    task = problem(f"toys:{name}-v0").task
    assert (task.metric_critic, task.reward_range[1]) == (True, 0)


def scored_under_a_far_goal(read, episodes):
    """The learned reward of every step that did not reach its own goal, and where it led."""
    read.task.observe(episodes)
    kept = [read.task.prepare(episode)[0] for episode in episodes]
    away = np.concatenate([episode.success == 0 for episode in kept])
    ag2, u, r, goal_r = (
        np.concatenate(parts)[away]
        for parts in zip(*((e.ag[1:], e.u, e.r, e.goal_r) for e in kept), strict=True)
    )
    far = np.full_like(ag2, 9)
    return read.task.score(batch(len(r), ag2=ag2, u=u, r=r, goal_r=goal_r, g=far))


def test_a_bonus_that_the_probe_saw_is_learned_unclipped():
    read = problem("odd_toys:Charger-v0")
    assert (read.task.metric_critic, read.task.reward_range) == (False, UNBOUNDED)
    scored = scored_under_a_far_goal(read, random_episodes(read, 20))
    assert np.array_equal(scored.r, np.where(scored.ag2[:, 1] > 0.6, 2, -1))
    assert set(scored.r) == {2, -1}


def test_the_metric_critic_can_be_asked_for_all_the_same():
    task = problem("odd_toys:Charger-v0", **{"agent.critic": "metric"}).task
    assert task.reward_range[1] == 0


def test_a_bonus_that_turns_up_later_lowers_all_values_to_fit_below_zero(caplog):
    read = problem("toys:Reach-v0", gamma=0.9)
    episode = replace(labelled_episode(5, 3), r=np.array([-1.0, 9, 4]))
    scored = scored_under_a_far_goal(read, [episode])
    # The bonuses 10 and 5 have the return 10 + 0.9 * 5 = 14.5, so each step loses 1.45.
    assert scored.r == pytest.approx([-2.45, 7.55, 2.55])
    assert read.task.reward_range == (-np.inf, 0)
    assert "a bonus that the probe missed" in caplog.text


def test_a_cost_that_compute_reward_takes_from_the_instance_is_kept():
    read = problem("odd_toys:Tiring-v0")
    scored = scored_under_a_far_goal(read, random_episodes(read, 5))
    effort = 0.1 * np.abs(scored.u).sum(axis=1)
    assert scored.r - scored.r[0] == pytest.approx(effort[0] - effort, abs=1e-6)
    assert "reads something that step sets" in ok(her("check", "env.id=odd_toys:Tiring-v0")).stdout


class Mapped(gym.Wrapper):
    """Its reward takes only goals on its map, as one that looks distances up would."""

    def __init__(self, env, limit):
        super().__init__(env)
        self.limit = limit

    def compute_reward(self, achieved, desired, info):
        if max(np.abs(achieved).max(), np.abs(desired).max()) > self.limit:
            raise LookupError("off the map")
        return self.unwrapped.compute_reward(achieved, desired, info)


def on_a_map(env_id, limit):
    return f"env.id={env_id}", f"env.wrappers=[{{name:{__name__}:Mapped,limit:{limit}}}]"


def test_a_reward_that_refuses_goals_off_its_map_keeps_its_mirrors():
    brief = "steps=1700", "n_batches=10", "n_confirm_rollouts=0"
    assert "found mirror" in ok(her("train", *on_a_map("her/Point-v0", 1), *brief)).stdout


def test_such_a_reward_is_named_if_it_stops_the_search_for_objects():
    said = ok(her("check", *on_a_map("her/Pucks-v0", 0.4))).stdout
    assert "note: compute_reward failed in the search for objects: LookupError: off the map" in said


def test_a_fault_in_the_search_for_objects_is_not_blamed_on_the_reward(monkeypatch):
    monkeypatch.setattr("her.discovery.objects.find_groups", lambda *_: [][0])
    with pytest.raises(IndexError):
        problem("her/Pucks-v0", may_guess=True)


def test_a_reward_that_fails_in_training_is_named():
    words = *on_a_map("her/Point-v0", 1), *QUICK, "steps=300", "goal_noise=3"
    assert "compute_reward failed: LookupError: off the map" in refusal(her("train", *words))
