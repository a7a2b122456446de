"""What a run says about its own figures."""

import pytest
from helpers import QUICK, evaluate, her, ok, problem, rows

from her.app.goal_checks import goals_differ_in_form

CAUSES = "never moved", "Desired goals are far", "Values diverged"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["env.id=toys:Reach-v0"], None),
        (["env.id=odd_toys:Puck-v0", "env.kwargs.every=0"], "never moved"),
        (["env.id=odd_toys:OutOfReach-v0"], "Desired goals are far"),
        (["env.id=toys:Reach-v0", "agent.critic=mlp", "agent.lr=30"], "Values diverged"),
    ],
)
def test_a_run_that_did_not_learn_names_the_cause_and_no_other(arguments, cause):
    result = ok(her("train", "steps=1200", *QUICK, "n_batches=1", "n_test_rollouts=10", *arguments))
    assert [text for text in CAUSES if text in result.stderr] == ([cause] if cause else [])


@pytest.mark.slow
def test_achieved_goals_of_another_form_are_named_at_the_start():
    report = ok(her("check", "env.id=odd_toys:EitherGoal-v0")).stdout
    assert "problem: Achieved goals do not resemble desired ones" in report
    assert goals_differ_in_form(problem("odd_toys:EitherGoal-v0"))
    assert not goals_differ_in_form(problem("odd_toys:Puck-v0"))


@pytest.mark.learning
def test_where_goals_are_replaced_success_counts_at_any_step():
    arguments = "steps=6000", "n_cycles=5", "stop_at_success=0.9", "run_dir=run"
    result = ok(her("train", "env.id=odd_toys:Relay-v0", *arguments))
    last = rows("run")[-1]
    assert last["env_steps"] < 6000
    assert last["test/success_rate"] < 0.5 < 0.9 <= last["test/any_step_success_rate"]
    assert "% at any step, return" in result.stdout.splitlines()[-2]
    assert evaluate("run=run")["any_step_success_rate"] >= 0.8
    assert "final test/any_step_success_rate" in ok(her("plot", "run")).stdout


@pytest.mark.slow
def test_a_goal_that_moves_by_itself_is_not_called_replaced():
    result = ok(her("train", "env.id=odd_toys:Tracking-v0", "steps=1500"))
    assert "replaced" not in result.stdout + result.stderr
