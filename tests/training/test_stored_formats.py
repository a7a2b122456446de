"""Runs that earlier releases stored. The folders under tests/data are never written again."""

import shutil

import numpy as np
import pytest
from helpers import TESTS, her, ok, rows

from her import load_policy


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
