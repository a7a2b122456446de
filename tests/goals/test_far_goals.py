"""The planner, the curriculum and long episodes, in whole runs."""

from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import yaml
from helpers import (
    LABELLED,
    QUICK,
    assert_resumes_in_new_processes,
    evaluate,
    her,
    labelled_episode,
    ok,
    refusal,
    train,
    train_each,
)

from her import load_policy, load_run
from her.core.data import Observation, Step
from her.goals.curriculum import CurriculumContext, CurriculumGoals
from her.goals.omega import Omega, log_density, real_share
from her.probe.tolerance import radii
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.replay.strategies import Future, Geometric, SampledSteps
from her.rollout.crashes import Crash

LABYRINTH = ["env.id=her/Labyrinth-v0", "env.workers=0"]


def config(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


@pytest.fixture(scope="session")
def solved(tmp_path_factory, seed):
    folder = tmp_path_factory.mktemp("labyrinth") / "run"
    train(folder, *LABYRINTH, "steps=200000", "stop_at_success=0.9", f"seed={seed}")
    return folder


@pytest.mark.learning
@pytest.mark.xdist_group("labyrinth")
def test_the_labyrinth_is_solved_from_its_id_and_its_policy_travels(solved):
    assert evaluate(f"run={solved}")["success_rate"] >= 0.8
    assert evaluate(f"run={solved}", "planner=none", "episodes=20")["success_rate"] < 0.2
    assert (config(solved)["planner"], config(solved)["curriculum"]["name"]) == ("graph", "omega")
    assert (solved / "pictures/graph.png").read_bytes().startswith(b"\x89PNG")

    ok(her("export", solved, "--out", "policy.onnx"))
    session, policy = onnxruntime.InferenceSession("policy.onnx"), load_policy(solved)
    here, goal = np.random.default_rng(0).uniform(-1, 1, (2, 200, 2))
    seen = {"observation": here, "achieved_goal": here, "desired_goal": goal}
    assert np.allclose(session.run(None, seen)[0], policy(seen), atol=1e-4)
    planned = policy(seen)
    policy.module.waypoints = None
    assert np.abs(policy(seen) - planned).mean() > 0.1


@pytest.mark.learning
@pytest.mark.xdist_group("labyrinth")
def test_without_planner_and_curriculum_it_is_not(solved):
    steps = f"steps={load_run(solved).history[-1]['env_steps']:.0f}"
    history = train("run", *LABYRINTH, steps, "planner=none", "curriculum=none", "n_cycles=100")
    assert max(row["test/success_rate"] for row in history) < 0.2


@pytest.mark.parametrize("env_id", ["FetchReach-v4", "FetchPush-v4", "her/Point-v0"])
def test_near_goals_get_neither(env_id):
    train("run", *QUICK, f"env.id={env_id}", "steps=1", "n_test_rollouts=1", "env.workers=0")
    assert config("run")["planner"] == config("run")["curriculum"] == "none"
    assert load_policy("run").module.waypoints is None


def test_long_episodes_are_cut_in_training_alone_if_they_start_anywhere():
    result = ok(her("train", *QUICK, "env.id=PointMaze_Large-v3", "steps=400", "run_dir=run"))
    assert "planner=graph curriculum=omega" in result.stderr
    assert [len(episode) for episode in load_run("run").episodes()] == [150, 150]
    assert load_run("run").history[-1]["test/length"] == 800


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_all_of_it_resumes_exactly(ranks):
    settings = [*LABYRINTH, *QUICK, "env.action_repeat=2", "env.train_path_length=70"]
    settings += ["n_cycles=5", "n_test_rollouts=2", "random_eps=0.02", "waypoint_distance=0.1"]
    assert_resumes_in_new_processes(*settings, stop=2500, steps=4000, ranks=ranks)
    whole, parts = (load_policy(run, "latest").module.waypoints for run in ("whole", "parts"))
    assert whole.table.equal(parts.table)
    assert (whole.table >= 0).any()
    train_each(["resume=parts", "steps=4500"], ranks=3 - ranks)


def test_a_repeated_action_is_one_transition_and_counts_every_step():
    settings = "env=point", "env.action_repeat=4", "env.action_scale=0.25", "steps=600"
    last = train("run", *QUICK, *settings)[-1]
    assert (last["env_steps"], last["test/length"], last["train/steps"]) == (600, 30, 600)
    for episode in load_run("run").episodes():
        held = np.array([4] * 7 + [2])[:, None]
        assert np.allclose(np.diff(episode.ag, axis=0), 0.1 * 0.25 * held * episode.u, atol=1e-6)
    policy = load_policy("run")
    assert policy.action_repeat == 4
    far = {"observation": [0, 0], "achieved_goal": [0, 0], "desired_goal": [50, 50]}
    assert np.abs(policy(far)).max() <= 0.25
    assert "episodes=N" in refusal(her("dataset", "run=run", "out=d-v0"))


def test_a_crash_ends_a_training_episode_and_no_test():
    crashes = "crashes=[{entry:0,below:-0.5},{entry:1,above:0.5}]"
    last = train("run", *QUICK, "env=point", crashes, "steps=1500")[-1]
    episodes = load_run("run").episodes()
    for episode in episodes:
        crashed = (episode.o[1:, 0] < -0.5) | (episode.o[1:, 1] > 0.5)
        assert not crashed[:-1].any()
        assert crashed[-1] or len(episode) == 30
        at_goal = np.linalg.norm(episode.ag[-1] - episode.g[-1]) <= 0.1
        assert episode.terminated == crashed[-1]
        assert episode.crashed == (len(episode) < 30 and not at_goal)
        assert not (crashed[-1] and episode.success[-1])
    assert {episode.terminated for episode in episodes} == {True, False}
    assert last["test/length"] == 30


def test_a_crash_is_no_success():
    o, success = np.array([[0.0], [0.0], [0.0], [1.0]]), np.array([1, 0, np.nan, 1])
    step = Step(**dict.fromkeys(Step._fields) | {"o": o, "success": success})
    step = Crash(0, 0.5, np.inf).applied_to(step._replace(terminated=np.zeros(4, bool)))
    assert step.terminated.tolist() == [True, True, True, False]
    assert np.array_equal(step.success, [0, 0, np.nan, 1], equal_nan=True)


def test_a_success_within_a_held_action_is_stored():
    distance = "task=distance", "task.entries=[0,1]", "task.point=[0.2,0]", "task.threshold=0.15"
    train("run", *QUICK, "env=point", *distance, "env.action_repeat=3", "steps=1500")
    episodes = load_run("run").episodes()
    arrived = [np.linalg.norm(episode.o[-1] - [0.2, 0]) < 0.15 for episode in episodes]
    assert sum(arrived) > 5
    assert [episode.success[-1] == 1 for episode in episodes] == arrived


def test_waypoints_lie_beyond_a_radius_of_success_of_any_shape():
    play = SimpleNamespace(steps=SimpleNamespace(ag=np.zeros((1, 2))), goals=np.eye(2) * 9)
    in_a_box = lambda ag, g: (np.abs(ag - g) < [1, 2]).all(axis=1)  # noqa: E731
    assert radii(in_a_box, play).max() == pytest.approx(2, abs=1e-4)


def test_entries_that_are_no_inputs_change_no_action():
    train("run", *QUICK, "env=ant_maze", "steps=10", "n_test_rollouts=1", "env.max_path_length=5")
    policy, seen = load_policy("run"), gym.make("AntMaze_UMaze-v5").reset(seed=0)[0]
    usual = policy(seen)
    seen["observation"][27:] += 1
    assert np.array_equal(policy(seen), usual)
    seen["observation"][26] += 1
    assert not np.array_equal(policy(seen), usual)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("env=cartpole agent=dqn planner=graph", "needs an environment with goals"),
        ("env=point agent=es planner=graph", "has no replay buffer"),
        ("env=point agent=reinforce env.action_repeat=2", "has no replay buffer"),
        ("env=point env.action_scale=0.5 dataset=d-v0", "learns from recorded actions"),
        ("env=bit_flip env.action_scale=0.5", "the actions are discrete"),
        ("env=point input_entries=[2]", "has only 2"),
        ("env=point crashes=[{entry:2,below:0}]", "has only 2"),
        ("env=point crashes=[{entry:0,below:5}]", "already counts as a crash"),
        ("env=point crashes=[{entry:0,under:5}]", "crashes.0.under. docs/configuration.md"),
        ("env=point crashes=[2]", "must be a valid dictionary."),
        ("env=point crashes=[{entry:0}]", "needs a value for below or above"),
        ("env=point crashes=[{entry:0,below:1,above:0}]", "Make below the smaller one"),
    ],
)
def test_what_cannot_work_is_refused(settings, says):
    assert says in refusal(her("train", *settings.split()))


def test_the_density_and_the_share_of_real_goals():
    sample = np.array([[0.0], [2.0]])
    expected = np.log([(1 + np.exp(-2)) / 2, np.exp(-0.5)])
    assert log_density(np.array([[0.0], [1.0]]), sample, 1.0) == pytest.approx(expected)
    origin = np.zeros((1, 1))  # from a goal at x, the KL divergence is x^2 / 2
    assert [real_share(origin + x, origin, 1, -3) for x in (0, 2, 4)] == [1, 1, 0.2]


def omega(real, reachable=lambda seen: np.ones(len(seen.g), bool)):
    """States are (0, t). Most lie at t = 1, a few at 2, and one at 3."""
    buffer = EpisodeBuffer(row_type(LABELLED), 100)
    for length in (3, 2, 2, 2, *[1] * 20):
        rows = to_rows(labelled_episode(0, length), buffer.dtype)
        rows["g"] = real
        buffer.add(rows)
    context = CurriculumContext(LABELLED, np.random.default_rng(0), None, reachable, buffer)
    first = Observation(np.zeros((200, 2)), np.tile(real, (200, 1)), np.zeros((200, 2)))
    return Omega(Omega.Settings(), context), first, buffer


def test_omega_pursues_the_rarest_goal_within_reach_until_real_ones_are_achieved():
    curriculum, first, _ = omega([0.0, 9.0])
    chosen = curriculum.goals(first)[:, 1]
    assert set(chosen) == {3, 9}
    assert np.mean(chosen == 9) == pytest.approx(1 / (20 - 3), abs=0.04)
    curriculum, first, _ = omega([0.0, 9.0], lambda seen: seen.g[:, 1] < 3)
    assert set(curriculum.goals(first)[:, 1]) == {2, 9}
    curriculum, first, _ = omega([0.0, 2.0])
    assert set(curriculum.goals(first)[:, 1]) == {2}


def test_arrival_lasts_until_the_episode_ends():
    curriculum, _, buffer = omega([0.0, 9.0])
    curriculum.goals = lambda first: np.array([[0.0, 3.0]])
    pursuit = CurriculumGoals(curriculum, buffer, 1, 2, lambda ag, g: (ag == g).all(axis=1))
    arrived = []
    for t, beginning in [(0, True), (3, False), (4, False), (0, True)]:
        here = np.array([[0.0, t]])
        pursuit(Observation(here, np.array([[0, 9.0]]), here), np.array([0]), np.array([beginning]))
        arrived.append(bool(pursuit.arrived[0]))
    assert arrived == [False, True, True, False]


def drawn(strategy, t):
    """The goals for step `t` of the first of two episodes."""
    buffer = EpisodeBuffer(row_type(LABELLED), 100)
    for number in range(2):
        buffer.add(to_rows(labelled_episode(number, 10), buffer.dtype))
    steps = np.full(20_000, t)
    steps = SampledSteps(buffer, steps, steps, 10 - steps)
    return buffer.column("ag", strategy.positions(steps, np.random.default_rng(0)))


def test_a_window_bounds_future_goals():
    assert set(drawn(Future(Future.Settings(window=3)), 2)[:, 1]) == {3, 4, 5}
    assert set(drawn(Future(Future.Settings(window=3)), 8)[:, 1]) == {9, 10}


def test_geometric_goals_halve_with_each_step_and_mix_with_others():
    states = drawn(Geometric(Geometric.Settings(mean=2)), 6)[:, 1].astype(int)
    assert np.bincount(states)[7:] / len(states) == pytest.approx(
        [4 / 8, 2 / 8, 1 / 8, 1 / 8], 0.05
    )
    goals = drawn(Geometric(Geometric.Settings(mean=1e6, next_share=0.2, random_share=0.4)), 6)
    assert np.mean(goals[:, 0] == 1) == pytest.approx(0.4 / 2, abs=0.01)
    assert np.mean((goals == [0, 7]).all(axis=1)) == pytest.approx(0.2 + 0.4 / 20, abs=0.01)
