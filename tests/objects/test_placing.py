"""Training, resuming and using a policy for several objects."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tables
from helpers import (
    QUICK,
    assert_resumes_exactly,
    assert_resumes_in_new_processes,
    evaluate,
    her,
    ok,
    refusal,
    rows,
    train,
)

from her import load_policy, load_run

PUCKS = "env.id=her/Pucks-v0"
ONE_TEST = "n_cycles=1000", "n_test_rollouts=30", "n_confirm_rollouts=0"


@pytest.mark.learning
def test_two_pucks_are_learned_and_the_policy_places_four():
    assert train("run", PUCKS, "steps=6000", *ONE_TEST)[-1]["test/success_rate"] >= 0.8
    control = train("none", PUCKS, "steps=6000", "objects=none", *ONE_TEST)[-1]
    assert control["test/success_rate"] <= 0.5
    four = evaluate("run=run", "env.kwargs.pucks=4", "episodes=30")
    assert four["success_rate"] >= 0.5
    assert four["objects_placed"] >= max(0.8, four["success_rate"])

    ok(her("dataset", "run=run", "out=pucks-v0", "episodes=60"))
    said = ok(her("train", PUCKS, "dataset=pucks-v0", "steps=300", "run_dir=offline", *ONE_TEST))
    assert "recorded steps, the goal's entries moved as 2 objects" in said.stderr
    assert "found mirror" in said.stdout


@pytest.mark.learning
def test_a_tower_is_built_from_below():
    last = train("run", "env.id=tables:Tower-v0", "steps=12000", *ONE_TEST)[-1]
    assert last["test/success_rate"] >= 0.6


@pytest.mark.learning
def test_the_aim_tightens_until_the_environment_agrees():
    picky = "env.id=tables:Picky-v0", "env.kwargs.within=0.03"
    train("run", *picky, "steps=8000", *ONE_TEST)
    objects = load_policy("run").module.spec.objects
    assert objects.aim * objects.radii[0] < 0.04


@pytest.mark.slow
def test_a_run_goes_on_without_objects_that_training_refutes(monkeypatch):
    monkeypatch.setattr("her.tasks.placing.MOVES", 10)
    monkeypatch.setattr("her.tasks.placing.TOGETHER", -1)
    said = ok(her("train", PUCKS, "steps=1500", "run_dir=run", *QUICK))
    assert "So the run drops objects=[[0,1],[2,3]]. It learns anew." in said.stderr
    assert load_policy("run", "latest").module.spec.objects is None
    assert rows("run")[-1]["env_steps"] == 1500


@pytest.mark.slow
@pytest.mark.parametrize("env", [PUCKS, "env.id=tables:Tower-v0"])
def test_a_resume_is_exact(env):
    assert_resumes_exactly(env, steps=2400)


@pytest.mark.slow
def test_two_ranks_resume_exactly():
    assert_resumes_in_new_processes(PUCKS, *QUICK, stop=1200, steps=2400, ranks=2)
    assert "test/objects_placed" in rows("whole")[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Tower", "Heavy", "Named"])
def test_the_saved_policy_and_its_onnx_file_take_whole_observations(name):
    train("run", f"env.id=tables:{name}-v0", "steps=300", *QUICK)
    ok(her("export", "run", "--out", "policy.onnx"))
    env, session = getattr(tables, name)(), onnxruntime.InferenceSession("policy.onnx")
    policy = load_policy("run")
    for seed in range(10):
        seen, _ = env.reset(seed=seed)

        def entry(dotted, seen=seen):
            key, _, part = dotted.partition(".")
            return (seen[key][part] if part else seen[key])[None]

        (action,) = session.run(["action"], {i.name: entry(i.name) for i in session.get_inputs()})
        assert action[0] == pytest.approx(policy(seen), abs=1e-5)
    assert load_run("run").q(seen, action[0]) <= 0


@pytest.mark.slow
def test_other_uses_of_a_run():
    train("run", PUCKS, "steps=300", *QUICK)
    assert "several objects" in refusal(her("export", "run", "--out", "policy.c"))
    assert "add episodes=N" in refusal(her("dataset", "run=run", "out=pucks-v0"))
    assert "trained on 2 objects" in refusal(her("evaluate", "run=run", "env.kwargs.pucks=1"))
    train("more", PUCKS, "env.kwargs.pucks=3", "init_from=run", "steps=300", *QUICK)
    seen, _ = gym.make("her/Pucks-v0", pucks=3).reset(seed=0)
    assert np.shape(load_policy("more")(seen)) == (2,)
