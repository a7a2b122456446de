import math
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import QUICK, batch, evaluate, her, problem, refusal, train

from her.app.assemble import make_algorithm
from her.core.data import Episodes, Observation, Step
from her.replay.buffer import EpisodeBuffer, row_type
from her.tasks.distance import DistanceTask
from her.training.experience import store


def constant(net, value):
    with torch.no_grad():
        net.layers[-1].weight.zero_()
        net.layers[-1].bias.copy_(torch.as_tensor(value))


def test_distance_by_hand():
    o, nothing, no = np.array([[4.0, 9, 5], [1.0, 9, 1.25]]), np.zeros((2, 0)), np.zeros(2, bool)
    step = Step(o, nothing, nothing, np.ones(2), np.ones(2), np.zeros(2), no, no, nothing)
    task = DistanceTask(DistanceTask.Settings(entries=[0, 2], point=[1, 1], threshold=0.5))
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
    (drawn,) = algorithm.batches(1).take(1).raw()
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
    buffer = EpisodeBuffer(row_type(read.spec), 100)
    store(Episodes.stack([whole]), read.task, buffer)
    kept = np.arange(len(buffer) + 1)
    ag, priority = buffer.column("ag", kept), buffer.column("priority", kept[:-1])
    jumps = np.linalg.norm(np.diff(ag, axis=0), axis=1)
    assert np.linalg.norm(np.diff(whole.ag, axis=0), axis=1).max() < 0.04 < 0.1 < jumps.max()
    assert np.flatnonzero(priority).tolist() == list(range(jumps.argmax() + 1))

    train("run", "env=fetch_slide", *QUICK, "steps=200", "env.workers=0")
    assert "add episodes=N" in refusal(her("dataset", "run=run", "out=slide-v0"))


def test_diayn_by_hand():
    task = problem("her/Point-v0", "diayn", **{"task.skills": 2}).task
    constant(task.discriminator, [0.0, math.log(3)])
    scored = task.score(batch(2, g=[[7.0, 7, 1, 0], [7, 7, 0, 1]], r=[9.0, 9]))
    assert scored.r == pytest.approx([math.log(0.25 / 0.5), math.log(0.75 / 0.5)])


def test_rnd_by_hand():
    task = problem("her/Point-v0", "rnd", **{"task.add_to": "goal", "task.weight": 1.5}).task
    constant(task.fixed, 1.0)
    constant(task.predictor, 3.0)
    task._errors.std.fill_(2)  # so the bonus is 1.5 * (3 - 1)^2 / 2
    assert task.score(batch(2, g=[[0.0, 0], [0.5, 0]])).r == pytest.approx([3, 2])


@pytest.mark.parametrize("frequency", [None, 4.0])
def test_novelty_alone_is_standardised_and_resumes(frequency):
    settings = {"task.weight": 1.5, "task.frequency": frequency}
    task = problem("her/Point-v0", "rnd", **settings).task
    seen, unseen = [0.1, 0.1], [0.9, -0.5]
    for _ in range(30):
        task.update(batch(1, o2=[seen]))
    # Any two values, in equal shares, lie one deviation from their mean.
    assert task.score(batch(2, o2=[seen, unseen])).r == pytest.approx([-1.5, 1.5])
    assert task.score(batch(2, o2=[seen, seen])).r.tolist() == [0, 0]

    resumed = problem("her/Point-v0", "rnd", seed=1, **settings).task
    resumed.load(task.state())
    assert resumed.bonus(np.array([unseen])) == task.bonus(np.array([unseen]))


def test_rnd_passes_hooks_on_to_the_other_task():
    task = problem("her/Point-v0", "rnd", **{"task.add_to": "goal"}).task
    for hook in ("wrapper", "start", "rewrite", "prepare", "absorbing_reward", "strip"):
        with mock.patch.object(task.base, hook) as passed_on:
            assert getattr(task, hook)("argument") is passed_on.return_value
        passed_on.assert_called_once_with("argument")


@pytest.mark.learning
def test_diayn_finds_skills():
    assert train("run", "env=point", "task=diayn", "steps=4000")[-1]["test/skill_accuracy"] > 0.8
    frozen = "agent.lr=1e-9", "task.lr=1e-9", "n_batches=1", "n_test_rollouts=80"
    control = train("control", "env=point", "task=diayn", "steps=4000", "n_cycles=1000", *frozen)
    assert control[-1]["test/skill_accuracy"] < 0.4
    assert Path("run/pictures/paths.png").exists()


@pytest.mark.learning
def test_rnd_leads_the_agent_round_the_maze_without_random_actions():
    common = "env=point_maze", "task=rnd", "steps=3500", "n_cycles=5"
    common += "warmup_steps=0", "random_eps=0", "n_test_rollouts=1", "task.frequency=null"
    table, control = train("run", *common), train("frozen", *common, "n_batches=1", "agent.lr=1e-9")
    assert table[-1]["train/cells_visited"] > 3 * control[-1]["train/cells_visited"]
    assert table[-1]["train/rnd_loss"] < 0.5 * table[0]["train/rnd_loss"]


@pytest.mark.learning
def test_rnd_covers_more_than_with_a_frozen_predictor():
    common = "env=point_maze", "task=rnd", "steps=6000", "n_test_rollouts=1"
    learned, frozen = train("learned", *common)[-1], train("frozen", *common, "task.lr=1e-12")[-1]
    assert learned["train/cells_visited"] > 1.25 * frozen["train/cells_visited"]


@pytest.mark.learning
def test_the_distance_task_is_learned_and_logged_apart_from_the_environments_reward():
    table = train("run", "env=point", "task=distance", "task.time_limit=20", "stop_at_success=0.9")
    assert table[-1]["test/success_rate"] >= 0.9
    assert table[-1]["test/return"] > -4 > table[-1]["test/env_return"]
    assert table[0]["train/length_max"] == 20


@pytest.mark.learning
def test_a_users_own_task():
    own = "task=toys:StayRight", "task.sign=-1"
    train("run", "env=point", *own, "steps=1000")
    assert evaluate("run=run", "episodes=10")["success_rate"] == 1
