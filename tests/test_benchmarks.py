import argparse
import importlib
from pathlib import Path

import pytest
from helpers import QUICK, ROOT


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
