"""OGBench's environments and data, and GCIQL."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import (
    QUICK,
    assert_resumes_in_new_processes,
    evaluate,
    her,
    ok,
    problem,
    refusal,
    train,
)

from her.agents.gciql import expectile_loss
from her.app.recorded import recorded_episodes
from her.envs.goal_from_info import GoalFromInfo
from her.envs.make import Registered

MAZE = ["env=ogbench_pointmaze_medium", "n_test_rollouts=1"]


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("ogbench") / "medium.npz"
    ok(her("dataset", "oracle=pointmaze-medium-v0", f"out={path}", "episodes=30"))
    return path


def test_the_expectile_loss():
    assert expectile_loss(torch.tensor([2.0, -2.0]), 0.9).tolist() == pytest.approx([3.6, 0.4])
    value = torch.tensor(9.0, requires_grad=True)  # 0.9 * (10 - v) = 0.1 * (v - 0)
    expectile_loss(torch.tensor([0.0, 10.0]) - value, 0.9).sum().backward()
    assert value.grad.item() == pytest.approx(0, abs=1e-5)


def test_a_seed_chooses_the_task_and_repeats_its_noise():
    env = GoalFromInfo(Registered("ogbench:pointmaze-medium-v0")(), [0, 1], 1.0, tasks=5)
    np.random.seed(0)  # noqa: NPY002
    first, tasks = [], []
    for seed in (0, 1, 2, 3, 4, 5, 0):
        first.append(env.reset(seed=seed)[0])
        tasks.append(env.unwrapped.cur_task_id)
        assert np.allclose(first[-1]["desired_goal"], env.unwrapped.cur_goal_xy)
    assert tasks == [1, 2, 3, 4, 5, 1, 1]
    assert np.array_equal(first[0]["desired_goal"], first[6]["desired_goal"])
    assert not np.array_equal(first[0]["desired_goal"], first[5]["desired_goal"])
    assert np.random.random() == np.random.RandomState(0).random()  # noqa: NPY002


@pytest.mark.slow
@pytest.mark.xdist_group("ogbench")
def test_the_data_have_ogbenchs_form(data):
    from ogbench.utils import load_dataset

    theirs = load_dataset(data)
    assert theirs["actions"].shape == (30 * 1000, 2)
    moved = theirs["next_observations"] - theirs["observations"]
    assert np.median(np.abs(moved - 0.2 * theirs["actions"])) < 1e-5
    assert "never overwritten" in refusal(her("dataset", "oracle=cube-single-v0", f"out={data}"))
    assert "no oracle" in refusal(her("dataset", "oracle=antmaze-medium-v0", "out=ant.npz"))


@pytest.mark.slow
def test_the_cubes_oracle_carries_it_about_and_the_preset_reads_its_position():
    made = her("dataset", "oracle=cube-single-v0", "out=cube.npz", "episodes=1")
    ok(made)
    assert "Warning" not in made.stderr
    height = np.load("cube.npz")["observations"][:, 21]
    assert height.min() == pytest.approx(0.2, abs=0.03)
    assert np.count_nonzero(np.diff(height > 0.6)) > 10
    last = train("run", "env=ogbench_cube", "dataset=cube.npz", "steps=4", "n_test_rollouts=1")[-1]
    assert last["train/value_loss"] > 0


@pytest.mark.learning
@pytest.mark.xdist_group("ogbench")
def test_gciql_and_the_planner_solve_the_five_tasks_and_an_untrained_policy_does_not(data):
    train("run", *MAZE, f"dataset={data}", "steps=1000")
    figures = evaluate("run=run", "episodes=20")
    assert figures["success_rate"] >= 0.8
    assert {name: task["episodes"] for name, task in figures["tasks"].items()} == {
        f"task {number}": 4 for number in range(1, 6)
    }
    train("control", *MAZE, f"dataset={data}", "steps=1")
    assert evaluate("run=control", "episodes=5")["success_rate"] == 0


@pytest.mark.learning
def test_gciql_learns_from_a_minari_dataset_of_random_actions():
    train("source", "env=point", "steps=1")
    ok(her("dataset", "run=source", "out=random-v0", "episodes=300", "random=true"))
    settings = "env=point", "agent=gciql", "dataset=random-v0", "n_test_rollouts=50", "gamma=0.9"
    assert train("run", *settings, "steps=500")[-1]["test/success_rate"] > 0.7
    cloned = train("cloned", *settings, "steps=500", "agent.cloning=1e3", "replay_strategy=none")
    assert cloned[-1]["test/success_rate"] < 0.3


@pytest.mark.slow
@pytest.mark.xdist_group("ogbench")
def test_it_resumes_exactly_on_two_ranks(data):
    settings = [*MAZE, f"dataset={data}", "n_batches=10", "n_cycles=1", "env.max_path_length=30"]
    assert_resumes_in_new_processes(*settings, stop=10, steps=20, ranks=2)


class Bomb:
    def __reduce__(self):
        return open, ("exploded", "w")


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"actions": np.array([Bomb()])}, "is damaged, or lacks"),
        ({"observations": np.zeros((4, 3))}, "shape (4, 3), and not (4, 2)"),
        ({"actions": np.full((4, 2), np.nan)}, "NaN"),
        ({"actions": np.full((4, 2), 10)}, "far outside"),
        ({"env_id": "pointmaze-large-v0"}, "recorded in pointmaze-large-v0"),
        ({"terminals": np.ones(4)}, "has no steps"),
        ({"terminals": np.zeros(4)}, "mark no end of an episode"),
        ({"her_format": 99}, "Upgrade"),
    ],
)
def test_a_bad_file_is_refused(changes, says, tmp_path):
    good = {
        "observations": np.zeros((4, 2)),
        "actions": np.zeros((4, 2)),
        "terminals": [0, 0, 0, 1],
    }
    np.savez("bad.npz", **good | changes)
    assert says in refusal(her("train", *MAZE, "dataset=bad.npz"))
    assert not (tmp_path / "exploded").exists()


def random_walks(scale=1):
    """Episodes of her/Point-v0, which moves by a tenth of the action, with goals of their own."""
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (20, 11, 2))
    places = scale * 0.1 * (actions.cumsum(axis=1) - actions).reshape(-1, 2)
    return {
        "observations": places,
        "achieved_goals": places,
        "desired_goals": places[5::11].repeat(11, axis=0),
        "actions": actions.reshape(-1, 2),
        "terminals": np.arange(220) % 11 == 10,
    }


def test_a_file_with_goals_is_read_for_a_goal_environment():
    arrays = random_walks()
    np.savez("walks.npz", **arrays)
    episodes = recorded_episodes(problem("her/Point-v0"), "walks.npz")
    assert [len(episode) for episode in episodes] == [10] * 20
    assert np.array_equal(episodes[1].ag, arrays["achieved_goals"][11:22])
    assert np.array_equal(episodes[1].g, arrays["desired_goals"][11:21])
    assert {(episode.r[4], episode.success[4]) for episode in episodes} == {(0, 1)}
    assert min(episode.r.min() for episode in episodes) == -1
    assert train("run", "env=point", "dataset=walks.npz", *QUICK, "steps=4")[-1]["updates"] == 4

    del arrays["desired_goals"]
    np.savez("walks.npz", **arrays)
    message = refusal(her("train", "env=point", "dataset=walks.npz"))
    assert "needs the arrays achieved_goals and desired_goals" in message


def test_observations_in_other_units_are_refused():
    np.savez("walks.npz", **random_walks(scale=100))
    assert "Check its units" in refusal(her("train", "env=point", "dataset=walks.npz"))


@pytest.mark.parametrize("has_goals", [True, False])
def test_a_files_observations_go_through_the_mapping_of_goals(has_goals):
    arrays = random_walks()
    places, goals = arrays["achieved_goals"], arrays["desired_goals"]
    flat = np.hstack([places, goals, places + 0.25])
    arrays = {k: v for k, v in arrays.items() if has_goals or "goals" not in k}
    np.savez("walks.npz", **arrays | {"observations": flat})
    mapping = {"achieved": [0, 1], "desired": [2, 3], "radius": 0.1, "effector": [4, 5]}
    given = {"env.goal": mapping | {"hidden": [], "previous": []}, "check_dataset": False}
    given["env.wrappers"] = [f"{__name__}:Flat"]
    episode = recorded_episodes(problem("her/Point-v0", **given), "walks.npz")[1]
    seen = np.hstack([places, 0 * goals, places + 0.25, 0 * places + 0.25])[11:22]
    assert episode.o == pytest.approx(seen, abs=1e-6)
    assert episode.g[0] == pytest.approx(goals[11] if has_goals else places[21], abs=1e-6)


class Flat(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-2, 2, (6,), np.float64)

    def observation(self, seen):
        place = seen["achieved_goal"]
        return np.hstack([place, seen["desired_goal"], place + 0.25])
