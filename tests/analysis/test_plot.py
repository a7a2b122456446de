import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import her, ok, refusal

from her import HerError, plot
from her.analysis.statistics import (
    band,
    interquartile_mean,
    mean_interval,
    probability_of_improvement,
)
from her.analysis.tables import as_csv, as_markdown


def fake_run(folder, successes, extra="", seed=None, env="E-v0", task="goal"):
    Path(folder).mkdir(parents=True)
    names = f"agent: {{name: ddpg}}\ntask: {{name: {task}}}\nenv: {{id: {env}}}\n"
    seed = len(folder) if seed is None else seed
    Path(folder, "config.yaml").write_text(f"format: 1\nseed: {seed}\n{names}{extra}")
    lines = [f"{100 * i},{2 * i},{s}\n" for i, s in enumerate(successes, 1)]
    Path(folder, "progress.csv").write_text(
        "env_steps,wall_s,test/success_rate\n" + "".join(lines) + "9"
    )


def test_interquartile_mean_by_hand():
    assert interquartile_mean(np.array([100.0, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    assert interquartile_mean(np.array([1.0, 2, 6])) == 3


def test_the_interval_by_hand():
    """With one degree of freedom, Student's 97.5% quantile is 12.706."""
    assert mean_interval(np.array([2.0, 6])) == pytest.approx((4 - 25.412, 4 + 25.412), abs=1e-3)
    assert mean_interval(np.array([0.2, 0.6]), episodes=20) == (0, 1)
    assert mean_interval(np.ones(2), episodes=20) == pytest.approx((40 / 43.8415, 1), abs=1e-5)


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_intervals_cover_the_truth_95_times_in_100(seeds):
    rng, trials = np.random.default_rng(0), 200
    returns, rates = rng.normal(size=(trials, seeds)), rng.binomial(10, 0.5, (trials, seeds)) / 10
    rivals = rng.normal(-(2**0.5), size=(trials, seeds))  # a return is higher with P = 0.841
    cases = {
        0.0: [mean_interval(scores) for scores in returns],
        0.5: [mean_interval(scores, episodes=10) for scores in rates],
        0.841: [probability_of_improvement([p])[1] for p in zip(returns, rivals, strict=True)],
    }
    for truth, intervals in cases.items():
        assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.92


def test_an_offline_run_is_not_said_to_need_no_steps():
    for name, extra, steps in (("online", "", 500), ("offline", "dataset: d-v0", 0)):
        fake_run(name, [], extra)
        table = f"env_steps,updates,test/success_rate\n{steps},250,1\n"
        Path(name, "progress.csv").write_text(table)
    printed = ok(her("plot", "online", "offline")).stdout
    assert "updates to 0.9" in printed
    assert printed.count("| 1 | 1 | 250 | 1 of 1 |") == 2
    assert "took no steps" in refusal(her("plot", "online", "offline", "--x", "steps"))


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
    assert "| recipe=fast | 2 | 0.9 [0, 1] | 250 | 2 of 2 |" in result.stdout
    assert r"| recipe=$x\|\<b>^$ | 1 | 0.1 | over 100 | 0 of 1 |" in result.stdout
    assert "s/d has had no test yet" in result.stderr
    assert Path(f"curves.{suffix}").read_bytes().startswith(magic)
    assert "| 5 | 2 of 2 |" in ok(her("plot", "s/a", "s/bb", "--x", "time")).stdout


def test_the_probability_of_improvement_by_hand():
    first, second = (
        (np.array([1.0, 3]), np.array([1.0, 2])),
        (np.array([5.0, 6]), np.array([0.0, 1])),
    )
    assert probability_of_improvement([first])[0] == (0.5 + 0 + 1 + 1) / 4
    assert probability_of_improvement([first, second])[0] == (0.625 + 1) / 2
    # At p = 0.3856, 1 - p is 1.96 * sqrt(p (1 - p) (1 + (1 - p) / (2 - p) + p / (1 + p)) / 4).
    assert probability_of_improvement([second]) == (1, pytest.approx((0.3856, 1), abs=1e-3))
    assert probability_of_improvement([(np.array([1.0]), np.array([0.0, 2]))]) == (0.5, None)


def test_runs_whose_code_may_differ_are_not_seeds_of_one_method():
    for folder, seed in {"circle-0": 0, "circle-1": 1, "square-2": 2}.items():
        fake_run(f"objects/{folder}", [0.5], seed=seed, task="custom")
    result = ok(her("plot", "objects"))
    assert r"| circle-\* | 2 |" in result.stdout
    assert "| square-2 | 1 |" in result.stdout
    assert "do not name their task" in result.stderr
    assert "| mine | 3 |" in ok(her("plot", "mine=objects")).stdout

    for folder in ("before", "after"):
        fake_run(f"edits/{folder}", [0.5], seed=0)
    result = ok(her("plot", "mine=edits"))
    assert "| mine before | 1 |" in result.stdout
    assert "share a seed" in result.stderr


def test_different_budgets_are_named_and_compared_within_the_common_one():
    fake_run("long", [0.2, 0.4, 1.0], "lr: 1")
    fake_run("short", [0.3, 0.5], "lr: 2")
    result = ok(her("plot", "long", "short"))
    assert "final scores cannot be compared" in result.stderr
    assert "| lr=1 | 1 | 1 | 300 | 1 of 1 | 300 | 200 | 0.4 |" in result.stdout
    assert "| lr=1 | lr=2 | 0 | 1 |" in result.stdout


def test_each_environment_has_a_panel_and_each_method_one_colour():
    for env, lrs in {"A-v0": [1, 2], "B-v0": [2]}.items():
        for lr in lrs:
            fake_run(f"runs/{env}/{lr}", [0.5, 0.6], f"lr: {lr}\ngamma: {env}", env=env)
    figure = plot("runs")
    assert [axes.get_title() for axes in figure.axes] == ["A-v0", "B-v0"]
    assert [{line.get_color() for line in a.lines} for a in figure.axes] == [{"C0", "C1"}, {"C1"}]
    assert not any(axes.collections for axes in figure.axes)  # one seed has no interval
    figure.savefig("own.pdf")
    assert b"/FontFile2" in Path("own.pdf").read_bytes()
    assert b"/Type3" not in Path("own.pdf").read_bytes()


def test_runs_that_are_tested_at_other_times_are_compared_at_the_same_step():
    fake_run("often", [0.1, 0.2, 0.3], "lr: 1")
    fake_run("seldom", [], "lr: 2")
    Path("seldom/progress.csv").write_text("env_steps,test/success_rate\n500,0.5\n100,0.1\n")
    assert "| lr=2 | 1 | 0.5 | over 500 | 0 of 1 | 500 | 300 | 0.3 |" in (
        ok(her("plot", "often", "seldom")).stdout
    )


def test_what_the_labels_leave_out_is_named():
    fake_run("a", [0.5], "lr: 1\nbatch_size: 8\nreplay_strategy: {name: mine, steps: 3}")
    fake_run("b", [0.5], "lr: 2\nbatch_size: 9\nreplay_strategy: future")
    result = ok(her("plot", "a", "b"))
    assert "| replay_strategy=mine | 1 |" in result.stdout
    assert "also differ in lr, batch_size." in result.stderr


def test_a_linked_run_counts_and_one_without_a_table_is_named():
    fake_run("elsewhere", [0.5], seed=0)
    fake_run("runs/a", [0.5], seed=1)
    fake_run("runs/b", [0.5], seed=2)
    Path("runs/b/progress.csv").rename("runs/b/versions.yaml")
    Path("runs/link").symlink_to("../elsewhere")
    result = ok(her("plot", "runs"))
    assert "| 2 | 0.5 [0.0945, 0.905] |" in result.stdout
    assert "runs/b has had no test" in result.stderr


def test_labels_stay_text():
    fake_run("lr=1", [0.5], seed=0)
    fake_run("b", [0.25], seed=0)
    formula, tex = "=1+1", r"_$\input{x}$ 5% & [a](b)"
    files = "--table", "t.csv", "--table", "t.tex", "--out", "f.svg"
    printed = ok(her("plot", f"{formula}=lr=1", f"{tex}=b", *files)).stdout
    assert r"| \_$\\input{x}$ 5% \& [a]\(b) |" in printed
    first, second = csv.DictReader(Path("t.csv").read_text().splitlines())
    assert (first["runs"], second["runs"]) == ("'=1+1", tex)
    assert (second["final test/success_rate"], second["final test/success_rate, low"]) == (
        "0.25",
        "",
    )
    assert r"{\_\${\textbackslash}input\{x\}\$ 5\% \& [a](b)}" in Path("t.tex").read_text()
    texts = plot({tex: "b"}, out="f.png").legends[0].get_texts()
    assert [text.get_text() for text in texts] == [f"{tex} (1 seed)"]


def test_bad_input():
    fake_run("a", [0.5])
    assert "no run in or under b" in refusal(her("plot", "b"))
    assert ".csv" in refusal(her("plot", "a", "--table", "x.doc"))
    assert ".png" in refusal(her("plot", "a", "--out", "x.doc"))
    assert "Choose another name" in refusal(her("plot", "a", "--table", "a/progress.csv"))
    assert "from 0 to 1" in refusal(her("plot", "a", "--threshold", "90"))
    assert "Keep one" in refusal(her("plot", "one=a", "two=a"))
    for runs in (None, [], {"none": [], "some": "a"}, [("label", "a")], ""):
        with pytest.raises(HerError, match=r"is empty|is no path"):
            plot(runs)
    assert "Did you mean test/success_rate?" in refusal(her("plot", "a", "--y", "test/success"))


def test_a_negative_number_stays_a_number_in_csv_and_a_formula_does_not():
    cells = [{"given": text} for text in ("-0.5", "-1e-3", "-1+2", "-A1")]
    assert as_csv(cells).split() == ["given", "-0.5", "-1e-3", "'-1+2", "'-A1"]


def test_final_scores_are_those_on_new_episodes_if_every_run_has_them():
    for name, extra, final in (("a", "", 0.8), ("b", "gamma: 0.9", 0.85)):
        fake_run(name, [0.5, 1.0], extra)
        Path(name, "final.yaml").write_text(f"format: 3\ntest/success_rate: {final}\n")
    printed = ok(her("plot", "a", "b")).stdout
    assert "| 1 | 0.8 | 200 |" in printed
    assert "| 1 | 0.85 | 200 |" in printed
    assert printed.split()[-6:-3] == ["0", "|", "1"]  # a run of `a` never scores above
    Path("b/final.yaml").unlink()
    mixed = ok(her("plot", "a", "b"))
    assert mixed.stdout.count("| 1 | 1 | the last test | 200 |") == 2
    assert "b has no final test/success_rate" in mixed.stderr
    Path("b/final.yaml").write_text("format: 3\ntest/success_rate: 52%\n")
    assert "final.yaml is damaged" in refusal(her("plot", "a", "b"))


def test_cells_stand_under_their_headings_whatever_a_rows_order():
    table = [{"a": 1, "b": 2}, {"c": 5, "b": 4, "a": 3}]
    assert as_csv(table).split() == ["a,b,c", "1,2,", "3,4,5"]
    assert as_markdown(table).splitlines()[1:] == ["|---|---|---|", "| 1 | 2 |  |", "| 3 | 4 | 5 |"]


def test_the_share_of_a_number_in_info_is_filled_in():
    fake_run("a", [])
    table = "env_steps,test/info/bump,test/info_share/bump\n1,2,\n2,2,0.5\n3,,\n"
    Path("a/progress.csv").write_text(table)
    (axes,) = plot("a", y="test/info_share/bump", verbose=False).axes
    assert list(axes.lines[0].get_ydata()) == [1, 0.5, 0]
    with pytest.raises(HerError, match="has no values"):
        plot("a", y="test/info_share/other")
    with pytest.raises(HerError, match="Did you mean test/info/bump"):
        plot("a", y="bump")
    Path("a/final.yaml").write_text("format: 3\ntest/info/bump: 2\n")  # so every episode had one
    assert "| 1 | 1 | 3 |" in ok(her("plot", "a", "--y", "test/info_share/bump")).stdout
