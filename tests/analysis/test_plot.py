from pathlib import Path

import numpy as np
import pytest
from helpers import her, ok, refusal

from her.analysis.statistics import band, bootstrap_interval, interquartile_mean


def fake_run(folder, successes, extra=""):
    Path(folder).mkdir(parents=True)
    names = "agent: {name: ddpg}\ntask: {name: goal}\n"
    Path(folder, "config.yaml").write_text(f"format: 1\nseed: {len(folder)}\n{names}{extra}")
    lines = [f"{100 * i},{2 * i},{s}\n" for i, s in enumerate(successes, 1)]
    Path(folder, "progress.csv").write_text(
        "env_steps,wall_s,test/success_rate\n" + "".join(lines) + "9"
    )


def test_interquartile_mean_by_hand():
    assert interquartile_mean(np.array([100.0, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    assert interquartile_mean(np.array([1.0, 2, 6])) == 3


def test_the_bootstrap_of_two_seeds_spans_them():
    assert bootstrap_interval(np.array([0.2, 0.6])) == (0.2, 0.6)


def test_a_run_counts_only_as_far_as_it_came():
    curve = band(
        [(np.array([1, 3]), np.array([0.0, 2])), (np.array([1, 2, 4]), np.array([2.0, 2, 8]))]
    )
    assert curve.x.tolist() == [1, 2, 3, 4]
    assert curve.middle.tolist() == [1, 1.5, 3.5, 8]
    assert curve.seeds.tolist() == [2, 2, 2, 1]


@pytest.mark.parametrize(
    ("suffix", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_runs_are_grouped_by_what_differs(suffix, magic):
    fake_run("s/a", [0.5, 1.0], "recipe: fast\nlr: 1")
    fake_run("s/bb", [0.0, 0.5, 0.9, 0.8], "recipe: fast\nlr: 1\nsteps: 5")
    fake_run("s/c", [0.1], "recipe: $x|<b>^$\nlr: 2")
    fake_run("s/d", [])
    result = ok(her("plot", "s", "--out", f"curves.{suffix}"))
    assert "| recipe=fast | 2 | 0.9 [0.8, 1] | 250 | 2 of 2 |" in result.stdout
    assert r"| recipe=$x\|<b>^$ | 1 | 0.1 [0.1, 0.1] | never | 0 of 1 |" in result.stdout
    assert "s/d has had no test yet" in result.stderr
    assert Path(f"curves.{suffix}").read_bytes().startswith(magic)
    assert "| 5 | 2 of 2 |" in ok(her("plot", "s/a", "s/bb", "--x", "time")).stdout


def test_bad_input():
    fake_run("a", [0.5])
    assert "no run in or under b" in refusal(her("plot", "b"))
    assert ".png" in refusal(her("plot", "a", "--out", "x.doc"))
    assert "Did you mean test/success_rate?" in refusal(her("plot", "a", "--y", "test/success"))
