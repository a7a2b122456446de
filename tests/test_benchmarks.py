import argparse
import importlib
from pathlib import Path

import pytest
from helpers import QUICK, ROOT, rows


@pytest.fixture
def trainings(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("trainings")


def test_settings_may_follow_a_list_of_values(trainings, monkeypatch):
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--out")
    monkeypatch.setattr("sys.argv", ["x", "a.b=1", "--out=o", "--tasks", "t", "u", "agent=td3"])
    given, overrides = trainings.parse(parser)
    assert (given.tasks, given.out, overrides) == (["t", "u"], "o", ["a.b=1", "agent=td3"])


@pytest.mark.slow
def test_a_finished_run_stands_only_for_its_own_settings(trainings):
    folder, settings = Path("out/run"), ["env=point", *QUICK, "steps=100"]
    trainings.train(folder, settings)
    first = (folder / "progress.csv").read_text()
    trainings.train(folder, settings)
    with pytest.raises(SystemExit, match="agent=td3, give another --out"):
        trainings.train(folder, [*settings, "agent=td3"])
    assert (folder / "progress.csv").read_text() == first


@pytest.fixture
def suite(trainings):
    return importlib.import_module("suite")


def test_a_row_of_the_suite_marks_the_seeds_and_the_median_that_missed(suite):
    task = suite.Task("family", "name", "id", budget=9000)
    solved, missed = suite.Outcome(2500, 10, 0.9, True), suite.Outcome(9000, 40, 0.89, True)
    slow = suite.Outcome(5000, 20, 1.0, True)
    assert "| 2.5, >9, 5 | 5,000 | 20 | 90, 89, 100 |" in suite.row(task, [solved, missed, slow])
    assert "| >9, >9, 5 | >9,000 | >40 |" in suite.row(task, [missed, missed, slow])


@pytest.mark.slow
def test_the_suite_trains_on_after_a_lucky_test_and_then_stays_finished(suite, monkeypatch):
    confirmations = iter([0.89, 0.9])
    monkeypatch.setattr(suite, "her", lambda *_: f'{{"success_rate": {next(confirmations)}}}')
    task, folder = suite.Task("family", "name", "her/Point-v0", budget=20_000), Path("out/0")
    for _ in range(2):  # the second call would find no confirmation left
        suite.measure(task, folder, ["n_cycles=10"])
    met = [row["env_steps"] for row in rows(folder) if row["test/success_rate"] >= 0.9]
    outcome = suite.read_outcome(folder)
    assert (outcome.steps, outcome.success, outcome.is_final) == (met[1], 0.9, True)
