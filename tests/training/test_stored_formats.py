"""What earlier releases stored. The folders under tests/data are never written again.

`released_6880c19` has a tiny run of every agent and task. Its `expected.json` holds, for each, the
settings that made it, one action of its policy, and the curve to which that release resumed it.
"""

import json
import shutil

import numpy as np
import pytest
from helpers import TESTS, her, ok, rows, spawn

from her import load_policy

RELEASED = TESTS / "data" / "released_6880c19"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_run_opens_and_resumes_to_its_reference_curve(name, monkeypatch):
    expected = EXPECTED[name]
    shutil.copytree(RELEASED / name, "run")
    shutil.copytree(RELEASED / "minari", "minari")
    monkeypatch.syspath_prepend(RELEASED)
    action = load_policy("run")(expected["observation"], expected["skill"])
    assert action == pytest.approx(expected["action"], abs=1e-5)

    resume = "train", "resume=run", f"steps={expected['steps']}"
    ok(spawn(*resume, ranks=2) if name == "two_ranks" else her(*resume))
    for row, reference in zip(rows("run"), expected["curve"], strict=True):
        kept = {column: row[column] for column in reference}
        # Processors round differently, and FetchPush's contacts magnify that.
        tolerance = 0.05 if name == "fetch_push" else 2e-3
        assert kept == pytest.approx(reference, rel=tolerance, abs=1e-4, nan_ok=True)


def test_format_1_opens_and_resumes():
    shutil.copytree(TESTS / "data" / "format_1", "run")
    here, goal = np.array([0.1, 0.2]), np.array([0.5, -0.5])
    action = load_policy("run")({"observation": here, "achieved_goal": here, "desired_goal": goal})
    assert action == pytest.approx([-0.55133, -0.01435], abs=1e-4)
    ok(her("train", "resume=run", "steps=300"))
    assert [(row["env_steps"], row["train/buffer_size"]) for row in rows("run")] == [
        (100, 0),
        (200, 120),
        (300, 240),
    ]


def test_a_plot_groups_an_old_run_with_its_like_that_names_newer_settings():
    for name in ("old", "resumed"):
        shutil.copytree(TESTS / "data" / "format_1", f"runs/{name}")
    ok(her("train", "resume=runs/resumed", "steps=300"))
    assert "| her/Point-v0 | 2 |" in ok(her("plot", "runs")).stdout
