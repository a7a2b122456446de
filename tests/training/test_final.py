"""The choice of the best policy, and the figure that a run reports for it."""

from pathlib import Path

import pytest
from helpers import QUICK, curve, evaluate, her, ok, rows, spawn, train

from her import load_run
from her.policy import read_policy
from her.rollout.seeds import evaluation_seeds
from her.training import epoch_test
from her.training.epoch_test import Score
from her.training.finalists import Finalist, after_test, leader, winner

TESTED = ["env=point", *QUICK, "n_confirm_rollouts=12"]


def finalists_of(*tests):
    """Each test is (its success rate, its episodes, the policy's true rate)."""
    finalists = []
    for number, (rate, episodes, truth) in enumerate(tests):
        latest = Finalist({"number": number, "truth": truth}, Score(rate, 0.0, 0.0, episodes))
        finalists = after_test(finalists, latest, 100)
    return finalists


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tests", "best", "retested"),
    [
        ([(1.0, 20, 0.8), (0.9, 20, 0.93)], 1, [1, 0]),  # luck does not keep the lead
        ([(0.95, 100, 0.95), (1.0, 20, 0.8)], 0, [1]),  # nor take it
        ([(0.1, 20, 0.1), (0.75, 20, 0.75), (0.92, 100, 0.9)], 2, []),  # a run that reaches 90%
        ([(0.9, 20, 0.9), (0.2, 20, 0.2)], 0, []),
        ([(1.0, 20, 1.0)] * 9, 8, [8]),
        ([(0.0, 20, 0.0)] * 3, 2, []),
        ([(0.1, 20, 0.1), (0.0, 5, 0.3)], 1, [1]),  # five failures may have been bad luck
        ([(0.0, 5, 0.0)] * 3, 2, []),
    ],
)
def test_only_policies_that_their_tests_cannot_tell_apart_play_again(tests, best, retested):
    played = []

    def retest(finalist):
        played.append(finalist.policy["number"])
        return Score(finalist.policy["truth"], 0.0, 0.0, 100)

    assert winner(finalists_of(*tests), 100, retest).policy["number"] == best
    assert played == retested


def test_while_a_run_goes_on_a_long_test_outweighs_a_lucky_short_one():
    assert leader(finalists_of((0.95, 100, 0), (1.0, 20, 0)), 100).policy["number"] == 0


@pytest.mark.slow
def test_the_last_line_reports_the_saved_policy_on_new_episodes_and_resuming_is_exact():
    printed = ok(her("train", *TESTED, "steps=600", "run_dir=whole")).stdout
    final, tests = load_run("whole").final, rows("whole")
    assert f"return {final['test/return']:.4g} over 12 new episodes" in printed
    assert {row["test/episodes"] for row in tests} == {4}

    train("parts", *TESTED, "steps=300")
    ok(her("train", "resume=parts", "steps=600"))
    assert curve("parts") == curve("whole")
    assert load_run("parts").final == final
    assert read_policy("parts")["env_steps"] == read_policy("whole")["env_steps"]


def test_without_confirming_episodes_the_last_test_is_called_that():
    assert "The last test" in ok(her("train", "env=point", *QUICK, "steps=50", "run_dir=r")).stdout
    assert not Path("r/final.yaml").exists()


@pytest.mark.parametrize(
    "settings",
    [
        ["env=point", "task=rnd"],
        ["env=point", "agent=es", "agent.workers=0"],
        ["env=language_reach"],
        ["env.id=her/PixelPoint-v0"],
    ],
)
def test_the_final_figures_are_those_of_the_saved_policy(settings, monkeypatch):
    monkeypatch.setattr(epoch_test, "seeds_for_test", lambda _, t, n, *more: evaluation_seeds(0, n))
    train("run", *settings, *QUICK, "n_confirm_rollouts=8", "n_cycles=1", "steps=150")
    again = evaluate("run=run", "episodes=8")["mean_env_return"]
    assert load_run("run").final["test/env_return"] == pytest.approx(again, rel=1e-4)


def test_ranks_share_the_final_test():
    ok(spawn("train", *TESTED, "steps=300", "run_dir=run", ranks=2))
    assert load_run("run").final["test/episodes"] == 12
