import math
import os
import re
import subprocess
from pathlib import Path

import pytest
from helpers import QUICK, ROOT, curve, her, ok, refusal, rows, spawn

from her.cli.sweep import score

PREEMPTED = ["env.id=mishaps:Mishap-v0", *QUICK, "env.num_envs=1", "env.workers=0", "steps=300"]


def test_a_rerun_skips_finished_jobs_and_resumes_the_rest():
    sweep = "train", *PREEMPTED, "env.kwargs.mishap=none,preempt,nothing", "run_dir=s", "-m"
    assert "run its command again" in ok(her(*sweep)).stdout
    finished, stopped = sorted(Path("s").glob("[0-9]*"))
    assert [rows(run)[-1]["env_steps"] for run in (finished, stopped)] == [300, 200]
    out = ok(her(*sweep)).stdout
    assert f"{finished} has finished already" in out
    assert "resumed at 200" in out
    assert curve(finished) == curve(stopped) == curve(next(Path("s").glob("2_*")))
    changed = her(*sweep, "noise_eps=0.5")
    assert changed.returncode == 1
    assert changed.stderr.count("its noise_eps is 0.2, not 0.5") == 3


def test_a_rerun_accepts_the_defaults_that_a_job_fitted_and_no_other_change():
    sweep = "train", "env.id=her/Labyrinth-v0", *QUICK, "steps=60", "seed=range(1)", "-m"
    ok(her(*sweep, "run_dir=s"))
    assert "has finished already" in ok(her(*sweep, "run_dir=s")).stdout
    assert "its planner is 'graph'" in her(*sweep, "run_dir=s", "planner=none").stderr


def test_a_sweep_with_one_more_seed_keeps_its_jobs_even_with_edited_tables():
    sweep = "train", "env=point", *QUICK, "steps=60", "replay_k=2,4", "run_dir=s", "-m"
    ok(her(*sweep, "seed=range(1)"))
    table = next(Path("s").glob("1_*/progress.csv"))
    table.write_text(table.read_text().replace("test/success_rate", "success"), encoding="utf-16")
    assert ok(her(*sweep, "seed=0,1")).stdout.count("has finished already") == 2
    assert len(list(Path("s").glob("[0-9]*"))) == 4


def test_a_sweep_takes_globs_removals_and_hydras_own_names():
    Path("conf/env").mkdir(parents=True)
    for name in ("own_a", "own_b"):
        Path(f"conf/env/{name}.yaml").write_text("defaults: [point]\nenv: {kwargs: {colour: red}}")
    swept, folders = "env=glob(own_*)", "run_dir=s/${hydra:job.override_dirname}"
    ok(her("train", swept, "~env.kwargs.colour", "+steps=1", "env.workers=0", folders, "-m"))
    assert sorted(run.name for run in Path("s").iterdir()) == [
        f"env.workers=0,env={name},steps=1,~env.kwargs.colour" for name in ("own_a", "own_b")
    ]
    assert "matches nothing" in refusal(her("train", "env=glob(nothing*)", "-m"))
    assert "Cannot read steps=[" in refusal(her("train", "steps=[", "-m"))
    assert "basic_launcher" in ok(her("train", "env=point", "--cfg", "hydra")).stdout


def test_a_rerun_imports_no_code_that_came_with_the_folder():
    sweep = "train", "env=point", *QUICK, "steps=60", "seed=range(1)", "run_dir=gift", "-m"
    ok(her(*sweep))
    Path("gift/notes.py").write_text("open('ran', 'w')")
    config = Path("gift/0_seed-0/config.yaml")
    config.write_text(config.read_text().replace("logger: null", "logger: gift.notes:Log"))
    assert "add trust=true" in her(*sweep).stderr
    assert not Path("ran").exists()


def test_submitit_requeues_a_preempted_job_which_resumes_with_its_own_preset():
    Path("own.yaml").write_text("env: {kwargs: {mishap: preempt}}")
    launcher = "hydra/launcher=submitit_local", "hydra.launcher.timeout_min=60"
    ok(spawn("train", "env=own.yaml", *PREEMPTED, "run_dir=s", "-m", *launcher))
    assert [row["env_steps"] for row in rows("s/0")] == [100, 200, 300]
    (output,) = Path("s").rglob("*_log.out")
    assert "resumed at 200" in output.read_text()
    assert "run its command again" not in output.read_text()


@pytest.mark.parametrize(("order", "scores"), [((0, 1), [0.25, 0]), ((1, 0), [50, -8])])
def test_all_jobs_are_scored_by_one_column(order, scores):
    jobs = [[(math.nan, -10), (0.5, -6)], [(math.nan, 40), (math.nan, 60)]]
    histories = [[{"test/success_rate": s, "test/return": r} for s, r in job] for job in jobs]
    assert [score(histories[i], Path("objective")) for i in order] == scores


CALL = "{x: {_target_: os.makedirs, name: ran}}"


@pytest.mark.parametrize(
    "text",
    [
        f"hydra: {{callbacks: {CALL}}}",
        f"# @package hydra\ncallbacks: {CALL}",
        f"# @package _global_.hydra.callbacks\n{CALL}",
        "defaults:\n  - /env/payload@hydra.callbacks",
        "defaults:\n  - /env@hydra.callbacks: payload",
        "defaults:\n  - override /hydra/launcher: joblib",
        "defaults:\n  - ../../elsewhere",
        "defaults:\n  - /env/payload@${recipe}.callbacks",
    ],
)
def test_a_preset_makes_hydra_call_nothing(text):
    Path("conf/env").mkdir(parents=True)
    Path("conf/env/payload.yaml").write_text(f"# @package _group_\n{CALL}")
    Path("conf/env/gift.yaml").write_text(text)
    Path("conf/env/wrapping.yaml").write_text("defaults: [gift]")
    for preset in ("gift", "conf/env/gift.yaml", "wrapping"):
        assert "gift.yaml" in refusal(her("train", f"env={preset}", "steps=1"))
    assert os.listdir() == ["conf"]
    ok(her("train", "env=point", "--cfg", "job"))  # a preset that is not used harms nobody


def test_a_preset_may_build_on_others_and_refer_to_settings_and_variables(monkeypatch):
    monkeypatch.setenv("SCRATCH", "large")
    Path("own.yaml").write_text(
        "defaults: [point, {override /agent: sac}]\n"
        "n_batches: ${n_cycles}\n"
        "run_dir: ${oc.env:SCRATCH}/run"
    )
    out = ok(her("train", "env=own.yaml", "--cfg", "job", "--resolve")).stdout
    assert "n_batches: 10\n" in out
    assert "name: sac" in out
    assert "run_dir: large/run" in out


@pytest.mark.parametrize(
    ("srun", "status", "requeued"),
    [
        ("exit 3", 3, False),
        ("echo Finished", 0, False),
        ("echo Stopped by SIGUSR1", 0, True),
        ("echo Stopped by SIGTERM", 0, True),
    ],
)
def test_the_slurm_script_passes_on_failure_and_requeues(srun, status, requeued):
    script = re.search(r"```bash\n(#!.*?)```", (ROOT / "docs/running.md").read_text(), re.DOTALL)[1]
    slurm = f"SLURM_JOB_ID=7; srun() {{ {srun}; }}; scontrol() {{ touch $1-$2; }}\n"
    assert subprocess.run(["bash", "-c", slurm + script]).returncode == status
    assert Path("requeue-7").exists() == requeued
