import json
import math
from pathlib import Path

import minari
import numpy as np
import pytest
import torch
from helpers import QUICK, batch, curve, evaluate, her, ok, problem, random_episodes, refusal, train

from her.app.algorithms import make_algorithm
from her.core import Observation, Step
from her.envs.make import Registered
from her.formats.datasets import read_dataset, write_dataset
from her.tasks.distance import DistanceTask
from her.tasks.recorded import under_task
from her.training.experience import batches


def constant(net, value):
    with torch.no_grad():
        net.layers[-1].weight.zero_()
        net.layers[-1].bias.copy_(torch.as_tensor(value))


def test_distance_by_hand():
    o, nothing, no = np.array([[4.0, 9, 5], [1.0, 9, 1.25]]), np.zeros((2, 0)), np.zeros(2, bool)
    step = Step(o, nothing, nothing, np.ones(2), np.ones(2), np.zeros(2), no, no, nothing)
    task = DistanceTask([0, 2], [1.0, 1.0], threshold=0.5)
    step = task.rewrite(Observation(o, nothing, nothing), step, np.ones(2))
    assert (step.task_r.tolist(), step.r.tolist()) == ([-5, -0.25], [1, 1])
    assert step.terminated.tolist() == step.success.tolist() == [False, True]


def test_falling_over_keeps_its_distance_for_ever():
    task = problem(
        "her/Point-v0", "distance", gamma=0.9, **{"task.entries": [0], "task.point": [0]}
    ).task
    ends = {"terminated": [False, True, True], "success": [0, 1, 0]}
    assert task.score(batch(3, r=[-2.0, -0.01, -2], **ends)).r == pytest.approx([-2, -0.01, -20])


def test_symmetries_leave_another_tasks_rewards_true():
    settings = {"task.entries": [0], "task.point": [5.0], "n_batches": 1}
    settings["translations"] = [{"observation": [0], "most": 1.0}]
    algorithm = make_algorithm(problem("her/Point-v0", "distance", **settings))
    for _ in range(3):
        algorithm.cycle(100)
    drawn, _ = next(batches(algorithm._sources, algorithm.agent, 1, np.random.default_rng(0)))
    assert drawn.r == pytest.approx(drawn.o2[:, 0] - 5, abs=1e-5)


def test_a_dense_goal_reward_by_hand():
    task = problem("toys:Reach-v0", **{"task.dense_scale": 5.0}).task
    drawn = batch(3, ag2=[[0.0, 0], [3, 4], [9, 12]])
    assert task.score(drawn).r.tolist() == [0, -0.5, -0.75]


def test_a_sliding_puck_is_stored_as_one_step_and_not_exported():
    coasting = {"effector": [0, 1, 2], "target": [3, 4, 5], "radius": 0.07, "still": 5e-4}
    read = problem("FetchSlide-v4", **{"task.coasting": coasting})
    clock = iter(range(50))

    def strike_and_stop(seen, slots):
        ahead = np.append(seen.o[0, 6:8], [0, 0])
        return [0.4 * ahead / np.abs(ahead).max() * (next(clock) < 5)]

    (whole,) = read.collector(read.pool(1, 0)).collect_episodes(strike_and_stop, [2])
    kept, priority = read.task.prepare(whole)
    jumps = np.linalg.norm(np.diff(kept.ag, axis=0), axis=1)
    assert np.linalg.norm(np.diff(whole.ag, axis=0), axis=1).max() < 0.04 < 0.1 < jumps.max()
    assert np.flatnonzero(priority).tolist() == list(range(jumps.argmax() + 1))

    train("run", "env=fetch_slide", *QUICK, "steps=200", "env.workers=0")
    assert "add episodes=N" in refusal(her("dataset", "run=run", "out=slide-v0"))


def test_diayn_by_hand():
    task = problem("her/Point-v0", "diayn", **{"task.skills": 2}).task
    constant(task.discriminator, [0.0, math.log(3)])
    scored = task.score(batch(2, g=[[7.0, 7, 1, 0], [7, 7, 0, 1]], r=[9.0, 9]))
    assert scored.r == pytest.approx([math.log(0.25 / 0.5), math.log(0.75 / 0.5)])


@pytest.mark.parametrize(("add_to", "expected"), [(None, [3, 3]), ("goal", [3, 2])])
def test_rnd_by_hand(add_to, expected):
    task = problem("her/Point-v0", "rnd", **{"task.add_to": add_to, "task.weight": 1.5}).task
    constant(task.fixed, 1.0)
    constant(task.predictor, 3.0)
    task._errors.std.fill_(2)  # so the bonus is 1.5 * (3 - 1)^2 / 2
    assert task.score(batch(2, g=[[0.0, 0], [0.5, 0]])).r == pytest.approx(expected)


def test_diayn_finds_skills():
    assert train("run", "env=point", "task=diayn", "steps=4000")[-1]["test/skill_accuracy"] > 0.8
    control = train(
        "control", "env=point", "task=diayn", "steps=2000", "agent.lr=1e-9", "task.lr=1e-9"
    )
    assert control[-1]["test/skill_accuracy"] < 0.4
    assert Path("run/pictures/paths.png").exists()


def test_rnd_leads_the_agent_round_the_maze_without_random_actions():
    common = "env=point_maze", "task=rnd", "steps=2000", "n_cycles=5"
    common += "warmup_steps=0", "random_eps=0", "n_test_rollouts=1"
    table, control = train("run", *common), train("frozen", *common, "n_batches=1", "agent.lr=1e-9")
    assert table[-1]["train/cells_visited"] > 3 * control[-1]["train/cells_visited"]
    assert table[-1]["train/rnd_loss"] < 0.5 * table[0]["train/rnd_loss"]


def test_the_distance_task_is_learned_and_logged_apart_from_the_environments_reward():
    table = train("run", "env=point", "task=distance", "task.time_limit=20", "stop_at_success=0.9")
    assert table[-1]["test/success_rate"] >= 0.9
    assert table[-1]["test/return"] > -4 > table[-1]["test/env_return"]
    assert table[0]["train/length_max"] == 20


def test_a_users_own_task():
    own = "task=custom", "task.target=toys:StayRight", "task.kwargs.sign=-1"
    train("run", "env=point", *own, "steps=1000")
    assert evaluate("run=run", "episodes=10")["success_rate"] == 1


@pytest.mark.parametrize("env_id", ["toys:SkewedActions-v0", "toys:Collisions-v0", "CartPole-v1"])
def test_episodes_survive_a_dataset(env_id):
    read = problem(env_id)
    episodes = random_episodes(read, 3)
    write_dataset("data-v0", episodes, read.spec, read.env, "test")
    for ours, back in zip(episodes, read_dataset("data-v0", read.spec, read.env), strict=True):
        for name, value in vars(ours).items():
            np.testing.assert_allclose(getattr(back, name), value, atol=1e-6, err_msg=name)


def test_minari_opens_a_runs_experience_without_the_tasks_additions():
    train("run", "env=point", "task=diayn", *QUICK, "steps=240")
    ok(her("dataset", "run=run", "out=point/skills-v0"))
    dataset = minari.load_dataset("point/skills-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (6, 180)
    assert dataset[0].observations["desired_goal"].shape == (31, 2)
    assert set(dataset[0].rewards) <= {-1, 0}
    assert dataset.recover_environment().spec.id == "her/Point-v0"
    assert "never overwritten" in refusal(her("dataset", "run=run", "out=point/skills-v0"))


@pytest.fixture
def collected():
    """Random play, recorded by Minari's own collector."""
    env = minari.DataCollector(Registered("her/Point-v0")(), record_infos=False)
    env.action_space.seed(0)
    for seed in range(100):
        env.reset(seed=seed)
        for t in range(30):
            action = env.action_space.sample() if t % 3 == 0 else action  # noqa: F821
            env.step(action)
    with pytest.warns(UserWarning, match="is set to None"):
        env.create_dataset("random-v0")


@pytest.mark.usefixtures("collected")
def test_offline_training_from_minaris_collector():
    common = "env=point", "dataset=random-v0", "steps=1000", "bc_alpha=50", "n_cycles=20"
    goals, distance = (
        train("goals", *common)[-1],
        train("distance", *common, "task=distance", "task.threshold=0.2")[-1],
    )
    cloned = train("control", *common, "bc_alpha=1e-6", "replay_strategy=none", "steps=300")[-1]
    assert (goals["env_steps"], goals["updates"]) == (0, 1000)
    assert min(goals["test/success_rate"], distance["test/success_rate"]) >= 0.8
    assert cloned["test/success_rate"] <= 0.2


@pytest.mark.usefixtures("collected")
def test_offline_training_resumes_and_misfits_are_named():
    common = "env=point", "dataset=random-v0", *QUICK
    train("whole", *common, "steps=16"), train("parts", *common, "steps=8")
    assert "Finished at 16 updates" in ok(her("train", "resume=parts", "steps=16")).stdout
    assert curve("parts") == curve("whole")
    assert "Its actions are Box" in refusal(her("train", "env=fetch_reach", "dataset=random-v0"))
    wrong = refusal(her("train", "env.id=PointMaze_UMaze-v3", "dataset=random-v0"))
    assert "'observation' has shape (2,), the environment's (4,)" in wrong

    file = Path("minari/random-v0/data/metadata.json")
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "action_space"})
    )
    assert "does not state its spaces" in refusal(her("train", *common))


def test_recorded_episodes_are_split_where_the_task_would_end_them():
    read = problem("toys:Counter-v0")
    (episode,) = read.collector(read.pool(1, 0)).collect_episodes(lambda *_: [[0.0]], [3])
    parts = list(under_task(episode, DistanceTask([1], [2.0], threshold=0.5), seed=0))
    assert [part.task_r.tolist() for part in parts] == [[-1, 0], [-1, -2, -3]]
    assert [part.o[:, 1].tolist() for part in parts] == [[0, 1, 2], [2, 3, 4, 5]]


def test_demonstrations_fill_their_share_of_each_batch():
    read = problem("her/Point-v0")
    marked = read.collector(read.pool(1, 0)).collect_episodes(lambda *_: [[0.25, 0.25]], 2)
    write_dataset("demos-v0", marked, read.spec, read.env, "test")
    algorithm = make_algorithm(problem("her/Point-v0", demos="demos-v0", batch_size=16))
    algorithm.cycle(1000), algorithm.cycle(1000)
    for _, drawn in batches(algorithm._sources, algorithm.agent, 3, np.random.default_rng(0)):
        assert (drawn.u == 0.25).all(dim=1).tolist() == [False] * 14 + [True] * 2
