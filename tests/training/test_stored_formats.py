"""What earlier releases stored. The folders under tests/data are never written again.

Each `released_COMMIT` has tiny runs of every kind that its format added. Its `expected.json` holds,
for each, the settings that made it, one action of its policy, and the curve to which that release
resumed it.
"""

import json
import shutil
from typing import Annotated

import numpy as np
import pytest
import torch
from helpers import ENVIRON, TESTS, curve, her, ok, refusal, rows, spawn

import her as package
from her import ext, load_policy, load_run
from her.core.data import Observation
from her.core.needs import Earlier
from her.core.nested import dotted
from her.nn.encoders import Images, View
from her.nn.vision import Vision
from her.policy import pretrained_names, read_policy
from her.settings.stored import from_stored, with_components
from her.store.run_folder import RunFolder

FIRST, SECOND = (TESTS / "data" / f"released_{commit}" for commit in ("6880c19", "26e3f14"))
FORMAT_1 = TESTS / "data" / "format_1"
EXPECTED = {
    release / name: expected
    for release in (FIRST, SECOND)
    for name, expected in json.loads((release / "expected.json").read_text()).items()
}
# The latest critic's value of the policy's action, as commit 26e3f14 gives it.
VALUES = {"ddpg": -2.2173, "paper": -0.1942, "sac": -0.7742, "dqn": 0.3442, "heir": -2.9805}
VALUES = {FIRST / name: q for name, q in (VALUES | {"two_ranks": -2.1008}).items()}
VALUES |= {folder: expected["q"] for folder, expected in EXPECTED.items() if "q" in expected}


def label(folder):
    return f"{folder.parent.name[-7:]}-{folder.name}"


def observation_of(folder):
    """An image is given by its shape and the value of all its pixels."""
    given = EXPECTED[folder]["observation"]
    if not isinstance(given, dict):
        return given
    return {
        key: np.full(value["shape"], value["fill"]) if isinstance(value, dict) else value
        for key, value in given.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("folder", EXPECTED, ids=label)
@pytest.mark.parametrize("kernels", ["torch", "auto"])
def test_a_released_run_opens_and_resumes_to_its_reference_curve(folder, kernels, monkeypatch):
    name, expected = folder.name, EXPECTED[folder]
    shutil.copytree(folder, "run")
    shutil.copytree(FIRST / "minari", "minari")
    monkeypatch.syspath_prepend(folder.parent)
    action = load_policy("run", trust=True)(observation_of(folder), expected["skill"])
    assert action == pytest.approx(expected["action"], abs=1e-5)

    saved_at = rows("run")[-1]["env_steps"]
    resume = "train", "resume=run", f"steps={expected['steps']}", f"kernels={kernels}", "trust=true"
    ok(spawn(*resume, ranks=2) if name == "two_ranks" else her(*resume))
    for row, reference in zip(rows("run"), expected["curve"], strict=True):
        if name == "diayn" and row["env_steps"] > saved_at:
            continue  # that release left the entropy out of DIAYN's targets
        if name in ("dqn", "heir", "hipss") and row["env_steps"] > saved_at:
            # That release gave equal weight to groups of episodes, and these differ in size.
            reference = {k: v for k, v in reference.items() if k != "train/success_rate"}
        if "image" in name:  # that release took the hashes of images for positions
            reference = {k: v for k, v in reference.items() if k != "train/cells_visited"}
        if name == "two_ranks":
            # With torch's rounding, one of four episodes spends a step less at its goal. It does
            # so under that release's code too.
            returns = {k: v for k, v in reference.items() if k.endswith("return") and "test" in k}
            assert {column: row[column] for column in returns} == pytest.approx(returns, abs=0.26)
            reference = {k: v for k, v in reference.items() if k not in returns}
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


def test_a_released_run_needs_trust_once_and_keeps_its_best_policy(monkeypatch):
    shutil.copytree(SECOND / "crashes", "run")
    monkeypatch.setitem(ENVIRON, "PYTHONPATH", str(SECOND))
    best = read_policy("run")["env_steps"]
    assert "add trust=true" in refusal(spawn("evaluate", "run=run"))
    ok(spawn("train", "resume=run", "trust=true"))
    ok(spawn("evaluate", "run=run", "episodes=1"))
    assert read_policy("run")["env_steps"] == best


def test_a_plot_finds_an_old_run_equal_to_its_like_that_names_newer_settings():
    for name in ("old", "resumed"):
        shutil.copytree(TESTS / "data" / "format_1", f"runs/{name}")
    ok(her("train", "resume=runs/resumed", "steps=300"))
    assert "have equal settings" in ok(her("plot", "runs")).stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["images", "crashes", "plug_ins"])
def test_a_run_with_files_of_two_formats_resumes_exactly(name, monkeypatch):
    monkeypatch.syspath_prepend(SECOND)
    for run, stops in {"whole": [600], "parts": [500, 600]}.items():
        shutil.copytree(SECOND / name, run)
        for steps in stops:
            ok(her("train", f"resume={run}", f"steps={steps}", "trust=true"))
    assert curve("parts") == curve("whole")


@pytest.mark.parametrize("folder", VALUES, ids=label)
def test_a_released_run_can_be_looked_into(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder.parent)
    run, observation = load_run(folder, trust=True), observation_of(folder)
    assert run.q(observation, run.policy(observation)) == pytest.approx(VALUES[folder], abs=1e-4)
    if not run.settings["dataset"]:
        assert sum(map(len, run.episodes())) >= run.history[-1]["train/buffer_size"] > 0


def test_released_episodes_show_the_tasks_reward_and_every_termination():
    """In this environment a step costs 1 and up to 0.2 of effort, and success ends an episode."""
    episodes = load_run(SECOND / "crashes").episodes()
    won = [episode for episode in episodes if episode.success[-1] == 1]
    fallen = [episode for episode in episodes if episode.o[-1, 0] > 0.8]
    assert len(won) > 1 < len(fallen)
    assert {(episode.terminated, episode.crashed) for episode in won} == {(True, False)}
    assert {(episode.terminated, episode.crashed) for episode in fallen} == {(True, True)}
    assert fallen[0].task_r == pytest.approx(-1 - 0.1 * np.abs(fallen[0].u).sum(axis=1))


def test_migrated_settings_are_complete(monkeypatch):
    """Otherwise a change of today's defaults would alter them."""
    for release in (FIRST, SECOND):
        monkeypatch.syspath_prepend(release)
    stored = [RunFolder(folder).read_config() for folder in (*EXPECTED, FORMAT_1)]
    for settings in stored + [read_policy(name)["settings"] for name in pretrained_names()]:
        complete = with_components(from_stored(settings)).model_dump(mode="json")
        assert dotted(complete).keys() == dotted(settings).keys()


class Growing(ext.DDPG):
    pass


def test_a_setting_that_is_added_later_has_its_earlier_value_in_a_stored_run(monkeypatch):
    class Later(ext.DDPG.Settings):
        weight: Annotated[float, Earlier(0.0)] = 0.5

    package.train("point", agent=Growing, run_dir="run", steps=100)
    monkeypatch.setattr(Growing, "Settings", Later)
    ok(her("train", "resume=run", "steps=200"))
    assert load_run("run").settings["agent"]["weight"] == 0


@pytest.fixture(autouse=True)
def _goal_images_shifted_twice(monkeypatch):
    """As in the references. Today's runs encode a goal once, with one shift for the whole step."""
    encode, read_step = Vision.encode_inputs, Vision.read_step

    def read_twice(self, batch, rng):
        if not self.goal_camera:
            return read_step(self, batch, rng)
        both = Observation(batch.o, batch.g, batch.ag), Observation(batch.o2, batch.g, batch.ag2)
        views = [View(self.read_images(seen), rng.random((len(batch), 2))) for seen in both]
        return Images(*views, torch.from_numpy(batch.ag.copy()))

    monkeypatch.setattr(Vision, "read_step", read_twice)
    monkeypatch.setattr(Vision, "encode_inputs", lambda *given: encode(*given[:4]))
