"""Runs on the defaults that they fitted. `test_rules.py` has the rules themselves."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import QUICK, curve, her, ok, problem, refusal, spawn, train

import her as package
from her.app.assemble import make_algorithm


def fit(env_id, **settings):
    return problem(env_id, may_guess=True, **settings)


@pytest.mark.parametrize(
    ("env_id", "radius", "ignored"),
    [
        ("toys:Reach-v0", 0.15, []),
        ("scenes:Needle-v0", 0.01, []),
        ("HandReach-v3", 0.01, []),
        ("FetchPush-v4", 0.05, []),  # the height only jitters, and does count
        ("highway_env:parking-v0", None, [2, 3]),  # the velocity
        ("HandManipulateBlockRotateZ-v1", None, [0, 1, 2]),  # the position
    ],
)
def test_the_reward_shows_its_radius_and_what_it_ignores(env_id, radius, ignored):
    goals = problem(env_id, **{"env.max_path_length": 30}).situation.facts.goals
    assert (goals.success_radius, goals.ignored_entries) == (radius, ignored)


@pytest.mark.parametrize("env_id", ["toys:Reach-v0", "FetchPush-v4", "her/BitFlip-v0"])
def test_an_ordinary_task_keeps_the_usual_defaults(env_id):
    assert {decision.basis for decision in fit(env_id).decisions} == {"facts", "start"}


def test_the_finer_reward_is_halved_three_radii_away():
    read = fit("scenes:Needle-v0", agent="ddpg")
    algorithm = make_algorithm(read)
    for _ in range(2):
        algorithm.cycle(1000)
    drawn, _ = algorithm._sources[0].sampler(algorithm.buffer, 100, np.random.default_rng(0))
    distance = np.linalg.norm(drawn.ag2 - drawn.g, axis=1)
    assert drawn.r == pytest.approx(-distance / (distance + 0.03))


def test_ignored_entries_keep_the_episodes_own_values():
    read = fit("highway_env:parking-v0", **{"env.max_path_length": 10})
    algorithm = make_algorithm(read)
    algorithm.cycle(100)
    drawn, _ = algorithm._sources[0].sampler(algorithm.buffer, 200, np.random.default_rng(0))
    assert drawn.relabelled.mean() > 0.7
    assert drawn.ag2[:, 2:4].all()
    assert not drawn.g[:, 2:4].any()


@pytest.mark.learning
def test_a_target_within_a_small_radius_is_met_only_with_fitted_defaults():
    words = "env.id=scenes:Stage-v0", "steps=3000", "n_cycles=1000", "n_test_rollouts=50"
    assert train("fitted", *words)[-1]["test/success_rate"] >= 0.9
    assert train("usual", *words, "fit_defaults=false")[-1]["test/success_rate"] <= 0.7


@pytest.mark.learning
def test_a_radius_of_a_tenth_of_a_step_is_met():
    words = "env.id=scenes:Needle-v0", "n_cycles=10", "stop_at_success=0.9"
    last = train("run", *words, "steps=12000")[-1]
    assert last["test/success_rate"] >= 0.9
    control = train("control", *words, "agent.lr=1e-9", f"steps={last['env_steps']:.0f}")[-1]
    assert control["test/success_rate"] <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_fit_is_named_and_stored_and_resumes_exactly(ranks):
    run = her if ranks == 1 else lambda *words: spawn(*words, ranks=2)
    words = "env.id=scenes:Stage-v0", *QUICK
    assert "has agent=servo" in ok(run("train", *words, "steps=400", "run_dir=whole")).stderr
    assert yaml.safe_load(Path("whole/config.yaml").read_text())["noise_eps"] == 0.3
    ok(run("train", *words, "steps=200", "run_dir=parts"))
    ok(run("train", *words, "steps=400", "resume=parts"))
    assert curve("parts") == curve("whole")
    assert type(package.load_run("parts").agent).__name__ == "Servo"


def test_her_check_names_the_fit():
    assert "has agent=servo" in ok(her("check", "env.id=scenes:Needle-v0")).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env.id=toys:Reach-v0 ignored_goal_entries=[2]", "goals have only 2"),
        ("env.id=toys:Reach-v0 agent=servo relative_goals=false", "Set relative_goals=true"),
        ("env.id=Pendulum-v1 agent=servo", "needs an environment with goals"),
        ("env.id=FetchReachDense-v4 task.dense_scale=auto", "Give a number instead"),
    ],
)
def test_refusals(words, message):
    assert message in refusal(her("train", *words.split()))
