"""A run imports only installed modules, unless this user made it or says that they trust it."""

import shutil
import sys
from pathlib import Path

import pytest
from helpers import QUICK, her, ok, refusal, rows, spawn, train

from her import HerError, load_policy, load_run
from her.store import archive, signatures

GIFT = """
import gymnasium, pathlib, her
pathlib.Path("ran").touch()
gymnasium.register("Gift-v0", "her.envs.builtin.point:Point", max_episode_steps=30)
class Wrapper(gymnasium.Wrapper): pass
class Agent(her.ext.DDPG): pass
class Task(her.GoalTask): pass
class Encoder(her.ext.GoalEncoder):
    def forward(self, goal): return goal
"""


def as_in_a_new_process():
    sys.modules.pop("gift", None)
    Path("ran").unlink(missing_ok=True)


def made_with(*settings):
    Path("gift.py").write_text(GIFT)
    as_in_a_new_process()
    train("run", "env=point", *QUICK, "steps=50", *settings)
    as_in_a_new_process()


RESUME, EVALUATE = ["train", "resume=run", "steps=100"], ["evaluate", "run=run", "episodes=1"]
LONE_FILE = ["evaluate", "run=run/checkpoints/best.npz"]
DATASET, START = ["dataset", "run=run", "out=x-v0"], ["train", "env=point", "init_from=run"]


@pytest.mark.parametrize(
    ("setting", "commands"),
    [
        ("env.id=gift:Gift-v0", [EVALUATE, LONE_FILE, DATASET, ["check", "resume=run"]]),
        ("env.wrappers=[gift:Wrapper]", [EVALUATE]),
        ("agent=gift:Agent", []),
        ("task=gift:Task", [EVALUATE]),
        ("encoder=gift:Encoder", [EVALUATE, START]),
    ],
)
def test_another_users_run_imports_nothing_that_lies_beside_it(setting, commands, monkeypatch):
    made_with(setting)
    monkeypatch.setenv("HER_SECRET_FILE", str(Path("another-secret").absolute()))
    signatures.sign(["a_module_of_theirs"])
    for words in [*commands, RESUME]:
        assert "add trust=true" in refusal(her(*words))
    if setting.startswith("encoder"):
        assert "--trust" in refusal(her("export", "run", "--out", "policy.onnx"))
        with pytest.raises(HerError, match="trust"):
            load_policy("run")
    else:
        load_policy("run")
    if setting.startswith("agent"):
        with pytest.raises(HerError, match="trust"):
            _ = load_run("run").agent
    assert not Path("ran").exists()

    ok(her(*RESUME, "trust=true"))
    assert Path("ran").exists()
    assert load_run("run").settings["trust"] is False


def test_ones_own_run_needs_no_flag_wherever_it_is_moved():
    made_with("env.id=gift:Gift-v0", "encoder=gift:Encoder")
    shutil.copy("run/checkpoints/best.npz", "policy.npz")
    for words in (EVALUATE, ["evaluate", "run=policy.npz", "episodes=1"], RESUME, EVALUATE):
        ok(her(*words))
        as_in_a_new_process()
    load_policy("policy.npz")
    as_in_a_new_process()
    assert load_run("run").agent
    ok(spawn("train", "resume=run", "steps=200", ranks=2))
    assert rows("run")[-1]["env_steps"] == 200


def test_a_signature_serves_only_the_module_that_it_was_made_for():
    made_with("env.id=gift:Gift-v0")
    Path("other.py").write_text(GIFT)
    saved = archive.load(Path("run/checkpoints/best.npz"), "checkpoint")
    saved["settings"]["env"]["id"] = "other:Gift-v0"
    saved[signatures.KEY]["other"] = saved[signatures.KEY]["gift"]
    archive.save(Path("forged.npz"), "checkpoint", saved)
    assert "add trust=true" in refusal(her("evaluate", "run=forged.npz"))
    assert not Path("ran").exists()


def test_a_module_that_the_user_names_is_imported_for_any_run():
    made_with()
    ok(her(*EVALUATE, "env.id=gift:Gift-v0"))
    assert Path("ran").exists()
