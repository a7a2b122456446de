"""Real suites without a goal dictionary, from their ids."""

import sys

import gymnasium as gym
import pytest
from helpers import her as command
from helpers import ok, problem, refusal, train

import her
from her.app.goal_mapping import as_setting

METAWORLD = "metaworld:Meta-World/MT1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "curriculum"), [("push-v3", "none"), ("pick-place-v3", "clipped")]
)
def test_metaworld_is_read_from_its_id(task, curriculum):
    found = problem(METAWORLD, may_guess=True, **{"env.kwargs": {"env_name": task, "seed": 0}})
    mapping, given = found.spec.goal_map, found.settings
    radius = pytest.approx(0.06, abs=0.025)
    assert as_setting(mapping) == {"achieved": [4, 5, 6], "desired": [36, 37, 38], "radius": radius}
    assert (mapping.effector, mapping.previous[0]) == ((0, 1, 2), (0, 18))
    assert (given.env.action_repeat, given.env.success_at) == (4, "any")
    assert given.env.train_path_length <= 250
    assert given.curriculum.name == curriculum


@pytest.mark.learning
def test_metaworlds_reach_is_learned_and_its_policy_meets_new_goals_in_a_plain_loop():
    words = f"env.id={METAWORLD}", "env.kwargs={env_name:reach-v3,seed:0}", "steps=10000"
    train("run", *words, "n_test_rollouts=1", "n_confirm_rollouts=0")
    policy, won = her.load_policy("run"), 0
    env = gym.make(METAWORLD, env_name="reach-v3", seed=1, disable_env_checker=True)
    for _ in range(10):
        observation, _ = env.reset()
        for _ in range(200):
            observation, *_, info = env.step(policy(observation))
            if info["success"]:
                won += 1
                break
    assert won >= 7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "mapping"),
    [
        ("Reacher-v5", "{offset:[8,9],radius:0.0"),
        ("shimmy:dm_control/reacher-easy-v0", "{offset:[to_target],radius:0.06"),
        ("Pendulum-v1", None),
    ],
)
def test_check_prints_the_mapping_of_an_environment_that_reports_no_success(env_id, mapping):
    said = ok(command("check", f"env.id={env_id}", "n_test_rollouts=1")).stdout
    assert "env.goal=none" in said
    assert f"give 'env.goal={mapping}" in said if mapping else "give 'env.goal" not in said


def test_without_metaworld_the_message_has_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "metaworld", None)
    said = refusal(command("train", f"env.id={METAWORLD}"))
    assert "pip install --no-deps metaworld==3.1.2" in said
