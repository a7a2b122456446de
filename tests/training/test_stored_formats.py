"""What earlier releases stored. The folders under tests/data are never written again.

`released_6880c19` has a tiny run of every agent and task. Its `expected.json` holds, for each, the
settings that made it, one action of its policy, and the curve to which that release resumed it.
"""

import json
import shutil

import numpy as np
import pytest
from helpers import TESTS, her, ok, rows, spawn

from her import load_policy, load_run
from her.core.nested import dotted
from her.policy import pretrained_names, read_policy
from her.settings.compose import checked
from her.settings.stored import completed
from her.store.run_folder import RunFolder

RELEASED = TESTS / "data" / "released_6880c19"
FORMAT_1 = TESTS / "data" / "format_1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("kernels", ["torch", "auto"])
def test_a_released_run_opens_and_resumes_to_its_reference_curve(name, kernels, monkeypatch):
    expected = EXPECTED[name]
    shutil.copytree(RELEASED / name, "run")
    shutil.copytree(RELEASED / "minari", "minari")
    monkeypatch.syspath_prepend(RELEASED)
    action = load_policy("run")(expected["observation"], expected["skill"])
    assert action == pytest.approx(expected["action"], abs=1e-5)

    saved_at = rows("run")[-1]["env_steps"]
    resume = "train", "resume=run", f"steps={expected['steps']}", f"kernels={kernels}"
    ok(spawn(*resume, ranks=2) if name == "two_ranks" else her(*resume))
    for row, reference in zip(rows("run"), expected["curve"], strict=True):
        if name == "diayn" and row["env_steps"] > saved_at:
            continue  # that release left the entropy out of DIAYN's targets
        if name in ("dqn", "heir", "hipss") and row["env_steps"] > saved_at:
            # That release gave equal weight to groups of episodes, and these differ in size.
            reference = {k: v for k, v in reference.items() if k != "train/success_rate"}
        kept = {column: row[column] for column in reference}
        # Processors round differently, and FetchPush's contacts magnify that. That release logged
        # SAC's entropy weight one step of Adam later.
        tolerance = 0.05 if name == "fetch_push" else 3e-3 if name == "sac" else 2e-3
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


def test_a_plot_finds_an_old_run_equal_to_its_like_that_names_newer_settings():
    for name in ("old", "resumed"):
        shutil.copytree(TESTS / "data" / "format_1", f"runs/{name}")
    ok(her("train", "resume=runs/resumed", "steps=300"))
    assert "have equal settings" in ok(her("plot", "runs")).stderr


@pytest.mark.parametrize("folder", [*(RELEASED / name for name in EXPECTED), FORMAT_1])
def test_no_setting_of_an_old_run_comes_from_todays_defaults(folder):
    stored = completed(RunFolder(folder).read_config())
    assert dotted(checked(stored).model_dump(mode="json")).keys() == dotted(stored).keys()


@pytest.mark.parametrize("name", ["ddpg", "paper", "sac", "dqn", "heir", "two_ranks"])
def test_a_released_run_can_be_looked_into(name):
    run, observation = load_run(RELEASED / name), EXPECTED[name]["observation"]
    assert -100 < run.q(observation, run.policy(observation)) < 1
    assert sum(map(len, run.episodes())) >= run.history[-1]["train/buffer_size"] > 0


@pytest.mark.parametrize("name", pretrained_names())
def test_no_setting_of_a_pretrained_policy_comes_from_todays_defaults(name):
    stored = completed(read_policy(name)["settings"])
    assert dotted(checked(stored).model_dump(mode="json")).keys() == dotted(stored).keys()


def test_a_stored_image_encoder_gains_no_setting_of_another():
    own = {"name": "mine:Encoder", "depth": 2}
    stored = RunFolder(FORMAT_1).read_config() | {"image_encoder": own}
    assert completed(stored)["image_encoder"] == own
