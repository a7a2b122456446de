"""What `es` and `reinforce` owe to a task."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import curve, problem, random_episodes

import her
from her.app.assemble import make_algorithm
from her.app.without_replay import make_worker
from her.nn.actor import weights
from her.nn.optim import flatten
from her.tasks.absorbing import rewards_to_horizon
from her.training.evolution.worker import Job

SMALL = {
    "es": {"agent.pairs": 2, "agent.pairs_per_job": 2},
    "reinforce": {"agent.batch_steps": 120},
}


class Ageing(her.Task):
    """Each test makes the later rewards larger."""

    tests = 0

    def rewrite(self, before, step, t):
        return step._replace(task_r=(1 + self.tests) * step.o[:, 0])

    def assess(self, episodes):
        self.tests += 1
        return {"tests": self.tests}

    def state(self):
        return {"tests": self.tests}

    def load(self, state):
        self.tests = state["tests"]


@pytest.mark.parametrize("agent", SMALL)
def test_a_tasks_state_survives_a_resume(agent):
    settings = {"agent": agent, "n_cycles": 1, "n_test_rollouts": 1, **SMALL[agent]}
    her.train("her/Point-v0", task=Ageing(), steps=480, run_dir="whole", **settings)
    her.train("her/Point-v0", task=Ageing(), steps=240, run_dir="parts", **settings)
    her.train("her/Point-v0", task=Ageing(), steps=480, resume="parts")
    assert [row["test/tests"] for row in curve("parts")] == ["1.0", "2.0", "3.0", "4.0"]
    assert curve("parts") == curve("whole")


def test_a_remote_workers_task_follows_the_runs():
    read = replace(problem("her/Point-v0", agent="es"), task=Ageing())
    actor = make_algorithm(read).actor
    worker = make_worker(read, read.settings.agent, np.zeros(999, np.float32), remote=True)
    job = Job(flatten(actor.net).numpy(), weights(actor.inputs), np.zeros(1, int), np.array([[1]]))
    young, old = (worker.run(replace(job, task={"tests": n})).returns[0, 0] for n in (0, 2))
    assert old == pytest.approx(3 * young) != 0


@pytest.mark.parametrize(
    ("point", "expected"), [(9, [-8, -7, -7, -7]), (2.25, [-1.25, -0.25, 0, 0])]
)
def test_a_failure_keeps_its_distance_until_the_horizon_and_a_success_does_not(point, expected):
    settings = {"task.entries": [1], "task.point": [point], "task.threshold": 0.5}
    read = problem("toys:Counter-v0", "distance", **settings)
    (two_steps,) = read.collector(read.pool(1, 0)).collect_episodes(lambda *_: [[0.0]], [0])
    assert rewards_to_horizon(read.task, 4, two_steps).tolist() == expected


@pytest.mark.parametrize(("success", "last"), [(0, -1), (1, 0)])
def test_a_crash_in_a_goal_environment_costs_the_steps_that_it_saves(success, last):
    read = problem("toys:Reach-v0")
    (episode,) = random_episodes(read, 1)
    ended = replace(episode, terminated=True, success=np.full(20, success))
    assert rewards_to_horizon(read.task, 22, ended)[20:].tolist() == [last, last]


class Ledge(gym.Env):
    """A step to the left ends the episode. The point at 3 is out of reach, but can be neared."""

    observation_space = gym.spaces.Box(-1, 1, (1,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.x = 0.0
        return np.array([self.x]), {}

    def step(self, action):
        self.x += 0.2 * action
        return np.array([self.x]), 0.0, action == 0, False, {}


@pytest.mark.parametrize("agent", SMALL)
def test_falling_over_is_no_way_out_of_the_distance_task(agent):
    settings = {"task.entries": [0], "task.point": [3.0], "task.time_limit": 5, **SMALL[agent]}
    settings |= {"agent.pairs": 8} if agent == "es" else {"agent.lr": 0.02}
    her.train(Ledge, task="distance", agent=agent, steps=2000, run_dir="run", **settings)
    assert curve("run")[-1]["test/length"] == "5.0"
