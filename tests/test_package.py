"""The package, installed with and without a compiler."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from helpers import QUICK, refusal, rows
from installing import install, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_without_a_compiler_it_installs_and_trains_on_torch(source):
    install(Path.cwd(), source, compiler=False)
    result = run("env/bin/her", "train", "env=point", *QUICK, "steps=200", "run_dir=run")
    assert re.search("kernels +torch", result.stdout)
    assert "not built" in result.stderr
    assert rows("run")[-1]["updates"] > 0
    native = ["env/bin/her", "train", "resume=run", "steps=300", "kernels=native"]
    assert "python -m her.kernels.build" in refusal(
        subprocess.run(native, capture_output=True, text=True)
    )
    if source == "wheel":
        run("env/bin/python", "-m", "her.kernels.build")
        run(*native)
        assert "kernels: native" in Path("run/versions-from-200.yaml").read_text()


def assert_trains_natively(program):
    run(program, "train", *QUICK, "steps=100", "env.workers=1", "run_dir=run", "kernels=native")
    assert rows("run")[-1]["env_steps"] == 100


@pytest.mark.xdist_group("installed")
def test_the_wheel_has_its_kernels_and_its_policies(installed):
    assert_trains_natively(installed / "her")
    words = "evaluate", "pretrained=fetch_reach", "episodes=2", "json=true"
    assert json.loads(run(installed / "her", *words).stdout)["success_rate"] == 1


def test_an_installation_from_git_has_its_kernels():
    assert_trains_natively(install(Path.cwd(), "git") / "her")
