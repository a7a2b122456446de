"""The rules that decide settings, on recorded facts. No environment is made here."""

from dataclasses import replace

import pytest
from helpers import composed

import her
from her import ext
from her.core import registry
from her.core.imports import name_of
from her.core.nested import dotted
from her.discovery.movement import TaskScale
from her.probe.facts import Facts, GoalFacts
from her.probe.resolve import applied, resolve
from her.probe.situation import Situation
from her.system.machine import Machine

PUSH = Facts(
    episode_length=50,
    discrete_actions=False,
    observation_width=25,
    goal_width=3,
    goal_spread=0.071,
    goals_are_images=False,
    hides_achieved_goal=False,
    image_sides={},
    frame_bytes=0,
    pixel_correlation=1.0,
    vector_size=None,
    goals=GoalFacts(
        scale=TaskScale([0.05] * 3, 50),
        least_move=[0.0005] * 3,
        is_object=True,
        actions_are_targets=False,
        actions_act_at_once=True,
        stride=0.0007,
        distance=0.16,
        starts_anywhere=True,
        layout_changes=False,
        reward_peaks=True,
        reward_reads_info=False,
        reward_is_only_distance=True,
        success_radius=0.05,
        largest_radius=0.05,
        stays_in_radius=1.0,
        ignored_entries=[],
    ),
)


def like_push(**goals):
    return replace(PUSH, goals=replace(PUSH.goals, **goals))


def changing(facts, **goals):
    return replace(facts, goals=replace(facts.goals, layout_changes=True, **goals))


MAZE = replace(like_push(is_object=False, stride=0.05, distance=3.0), episode_length=800)
NEEDLE = like_push(is_object=False, stride=0.1, success_radius=0.01, stays_in_radius=0.01)
STAGE = replace(NEEDLE, goals=replace(NEEDLE.goals, actions_are_targets=True))
HEAVY = replace(NEEDLE, goals=replace(NEEDLE.goals, actions_act_at_once=False))
BITS = replace(like_push(is_object=False, stride=1.0), discrete_actions=True, episode_length=20)
CAMERA = replace(PUSH, image_sides={"pixels": 84}, frame_bytes=84 * 84 * 3, pixel_correlation=0.8)
LAPTOP = Machine(cores=4, kernels="avx2", step_seconds=1e-3)


def decided(facts, machine=LAPTOP, **given):
    settings = composed(**{"env.id": "Recorded-v0"} | given)
    provides = registry.find("task", settings.task.name).provides
    run, decisions = resolve(Situation(settings, facts, machine, provides))
    assert all(decision.reason for decision in decisions)
    return dotted(run.settings.model_dump(mode="json"))


@pytest.mark.parametrize(
    ("facts", "given", "expected"),
    [
        (PUSH, {}, {"n_batches": 100, "gamma": 0.95, "min_std": 0.0071, "planner": "none"}),
        (PUSH, {}, {"env.num_envs": 4, "env.workers": 1, "kernels": "native", "guide": "auto"}),
        (PUSH, {"dataset": "d-v0"}, {"n_batches": 50, "symmetry": "auto", "guide": None}),
        (PUSH, {"agent": "es"}, {"kernels": "torch", "env.num_envs": 16}),
        (
            replace(PUSH, vector_size=64),
            {},
            {"cycle_steps": 128, "n_batches": 128, "pool": "vector"},
        ),
        (MAZE, {}, {"planner": "graph", "curriculum.name": "omega", "random_hold": 6}),
        (MAZE, {}, {"env.train_path_length": 150, "gamma": 1 - 1 / 60, "waypoint_distance": 0.1}),
        (MAZE, {"planner": "none"}, {"curriculum.name": "omega", "env.train_path_length": None}),
        (MAZE, {"fit_defaults": False}, {"planner": "none", "curriculum": "none", "gamma": 0.99}),
        (MAZE, {"replay_k": 0}, {"planner": "none"}),
        (changing(MAZE, distance=1.0), {}, {"planner": "none", "curriculum": "none"}),
        (changing(MAZE, distance=3.0), {}, {"planner": "graph"}),
        (HEAVY, {}, {"task.dense_scale": 0.03, "replay_k": 1, "agent.action_penalty": 0.01}),
        (HEAVY, {"replay_k": 4}, {"real_goal_share": 0.3, "replay_k": 4}),
        (HEAVY, {"agent.action_penalty": 0.3}, {"agent.action_penalty": 0.3}),
        (HEAVY, {"recipe": "paper"}, {"task.dense_scale": None}),
        (NEEDLE, {}, {"agent.name": "servo"}),
        (NEEDLE, {"agent": "ddpg"}, {"task.dense_scale": 0.03, "gamma": 0.95}),
        (STAGE, {}, {"agent.name": "servo", "gamma": 0.95}),
        (STAGE, {"agent": "sac"}, {"agent.name": "sac", "gamma": 0.5}),
        (STAGE, {"gamma": 0.7}, {"agent.name": "ddpg", "gamma": 0.7}),
        (STAGE, {"crashes": [{"entry": 0, "above": 9}]}, {"agent.name": "ddpg", "gamma": 0.5}),
        (
            replace(STAGE, goals=replace(STAGE.goals, actions_act_at_once=False)),
            {},
            {"agent.name": "ddpg", "gamma": 0.95},
        ),
        (BITS, {}, {"agent.name": "dqn", "agent.critic_hidden": [128, 128], "symmetry": []}),
        (BITS, {"agent.lr": 0.01}, {"agent.name": "dqn", "agent.lr": 0.01}),
        (CAMERA, {}, {"batch_size": 64, "agent.lr": 1e-3, "image_shift": 4, "symmetry": []}),
        (CAMERA, {"steps": 10**6}, {"buffer_size": 4 * 10**9 // (84 * 84 * 3)}),
    ],
)
def test_what_is_decided(facts, given, expected):
    settings = decided(facts, **given)
    for key, value in expected.items():
        assert settings[key] == pytest.approx(value), key


def test_a_dropped_planner_takes_its_short_horizon_with_it():
    settings = composed(**{"env.id": "Recorded-v0"})
    run, (guess, *_) = resolve(Situation(settings, MAZE, LAPTOP, her.GoalTask.provides))
    without = applied(run.settings, [replace(guess, values=guess.fallback)])
    after, _ = resolve(replace(run, settings=without), may_guess=False)
    assert (run.settings.gamma, after.settings.gamma) == (pytest.approx(1 - 1 / 60), 0.99)
    assert (after.settings.planner, after.settings.env.train_path_length) == ("none", None)


def test_ranks_divide_the_work():
    shares = [decided(PUSH, Machine(rank, ranks=3), steps=3000) for rank in range(3)]
    assert [share["cycle_steps"] for share in shares] == [34, 33, 33]
    keys = "batch_size", "buffer_size", "n_batches", "env.num_envs", "overlap", "env.workers"
    assert {tuple(map(share.get, keys)) for share in shares} == {(86, 1000, 100, 1, False, 0)}


@pytest.mark.parametrize(("facts", "device"), [(PUSH, "cpu"), (CAMERA, "cuda:0")])
def test_native_kernels_are_for_runs_that_stay_on_the_cpu(facts, device):
    settings = decided(facts, replace(LAPTOP, gpu="cuda:0"), device="auto")
    assert (settings["device"], settings["kernels"] == "native") == (device, device == "cpu")


def test_no_auto_is_left_but_those_of_the_searches_and_the_critic():
    left = [key for key, value in decided(PUSH, device="auto").items() if value == "auto"]
    of_tests = {"n_test_rollouts", "n_confirm_rollouts"}  # each test decides for itself
    assert (
        set(left) - {"objects", "objects_alike"}
        == {"agent.critic", "env.goal", "guide", "image_shift", "symmetry"} | of_tests
    )


class Heir(her.GoalTask):
    pass


class OwnScore(her.GoalTask):
    def score(self, batch):
        return super().score(batch)


class Slow(ext.DDPG):
    class Settings(ext.DDPG.Settings):
        lr: float = 1e-4


@pytest.mark.parametrize("facts", [PUSH, MAZE, NEEDLE, STAGE])
def test_a_subclass_gets_the_decisions_of_its_parent(facts):
    name = name_of(Heir)
    assert decided(facts, task=name) == decided(facts) | {"task.name": name}


def test_a_plug_ins_own_reward_and_own_default_are_kept():
    assert decided(STAGE, task=name_of(OwnScore))["agent.name"] == "ddpg"
    assert decided(CAMERA, agent=name_of(Slow))["agent.lr"] == 1e-4


def test_a_guess_for_the_agent_is_stored_though_the_agent_is_chosen_after_it():
    asked = composed(**{"env.id": "Recorded-v0"})
    provides = registry.find("task", "goal").provides
    run, decisions = resolve(Situation(asked, CAMERA, LAPTOP, provides))
    assert run.settings.agent.given["lr"] == applied(asked, decisions).agent.given["lr"] == 1e-3
