"""The examples, from an installed wheel, in a folder that holds nothing else."""

import ast
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from helpers import BIN, QUICK, ROOT, curve, ok, rows, train

EXAMPLES = ROOT / "examples"
PLUG_INS = ["expectile_agent", "bilinear_critic", "near_future_goals", "hard_goals"]
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MPLBACKEND": "agg"}
# The new environment borrows this one's MPI.
BORROWED = {"MPI4PY_LIBMPI": str(BIN.parent / "lib")}

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("installed")]


@pytest.fixture
def run(installed):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)

    def run(program, *words, ranks=1):
        words = [*[BIN / "mpirun", "-n", ranks] * (ranks > 1), installed / program, *words]
        options = {"capture_output": True, "text": True, "env": os.environ | OFFLINE | BORROWED}
        return ok(subprocess.run(list(map(str, words)), **options))

    return run


def documented(name):
    """The arguments in the example's first line."""
    return re.search(r"her (train .*)", (EXAMPLES / f"{name}.py").read_text())[1].split()


@pytest.mark.learning
@pytest.mark.parametrize("name", PLUG_INS)
def test_a_plug_in_learns_and_is_stored_with_its_run(name, run):
    source = ast.parse((EXAMPLES / f"{name}.py").read_text())
    imports = [
        ast.unparse(n) for n in ast.walk(source) if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    assert imports == ["from her import ext"]

    common = "n_cycles=5", "warmup_steps=200"
    run("her", *documented(name), *common, "stop_at_success=0.9", "run_dir=run")
    assert rows("run")[-1]["test/success_rate"] >= 0.9
    assert f"name: {name}:" in Path("run/config.yaml").read_text()
    assert re.search(r"success (100|[89]\d)", run("her", "evaluate", "run=run").stdout)
    # The plug-in takes effect, and without updates nothing is learned.
    train("plain", "env=point", *common, "steps=500")
    assert curve("plain")[0] != curve("run")[0]
    steps = f"steps={rows('run')[-1]['env_steps']:.0f}"
    train("control", *documented(name)[1:], *common, steps, "agent.lr=1e-9")
    assert rows("control")[-1]["test/success_rate"] <= 0.2


@pytest.mark.slow
def test_all_four_together_resume_exactly_on_two_ranks(run):
    chosen = ["train", "env=point", *(documented(name)[-1] for name in PLUG_INS), *QUICK]
    chosen += ["curriculum.share=0.9", "agent.expectile=0.7"]
    run("her", *chosen, "steps=1000", "run_dir=whole", ranks=2)
    run("her", *chosen, "steps=400", "run_dir=parts", ranks=2)
    run("her", "train", "resume=parts", "steps=1000", ranks=2)
    assert curve("parts") == curve("whole")
    stored = yaml.safe_load(Path("parts/config.yaml").read_text())
    assert stored["curriculum"] == {"name": "hard_goals:HardGoals", "share": 0.9, "candidates": 32}


def test_the_logger_goes_on_in_one_mlflow_run(run):
    run("her", *documented("mlflow_logger"), *QUICK, "steps=200", "run_dir=run")
    run("her", "train", "resume=run", "steps=300")
    program = """if True:
        from mlflow import MlflowClient
        client = MlflowClient("sqlite:///mlflow.db")
        (only,) = client.search_runs(["0"])
        returns = client.get_metric_history(only.info.run_id, "test/return")
        print([(entry.step, entry.value) for entry in returns])
        print(len(client.list_artifacts(only.info.run_id, "pictures/paths")))
    """
    history, pictures = map(ast.literal_eval, run("python", "-c", program).stdout.splitlines())
    assert history == [(row["env_steps"], row["test/return"]) for row in rows("run")]
    assert len(history) == pictures == 3


@pytest.mark.learning
def test_the_script_draws_values_that_peak_at_the_start(run):
    out = run("python", "draw_values.py").stdout
    assert float(re.search(r"best goal is (\S+) from", out)[1]) < 0.2
    assert "holds 200 episodes" in out
    assert Path("values.png").read_bytes().startswith(b"\x89PNG")
