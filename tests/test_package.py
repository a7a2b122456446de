"""Installed outside the checkout. The new environments borrow this one's libraries."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from helpers import QUICK, ROOT, ok, rows


def run(*words, **options):
    return ok(subprocess.run(list(map(str, words)), capture_output=True, text=True, **options))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_trains_and_has_its_policies(source, tmp_path):
    copy = tmp_path / "source"
    for name in ("her", "conf"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":  # built from the sdist
        run(sys.executable, "-m", "build", "--no-isolation", copy)
        (target,) = copy.glob("dist/*.whl")
    else:
        who = "-c", "user.name=test", "-c", "user.email=test@example.com"
        for words in (["init"], ["add", "."], [*who, "commit", "-m", "All"]):
            run("git", *words, cwd=copy)
        target = f"git+{copy.as_uri()}"
    venv.create("env")
    (site,) = Path("env").glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    offline = "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"
    run("env/bin/python", "-m", "pip", "install", *offline, target)
    shutil.rmtree(copy)

    assert (site / "her/conf/train.yaml").exists()
    assert run("env/bin/python", "-c", "import her; print(her.__file__)").stdout.startswith(
        str(tmp_path)
    )
    run("env/bin/her", "train", *QUICK, "steps=100", "env.workers=1", "run_dir=run")
    assert rows("run")[-1]["env_steps"] == 100
    if source == "wheel":
        figures = run(
            "env/bin/her", "evaluate", "pretrained=fetch_reach", "episodes=2", "json=true"
        )
        assert json.loads(figures.stdout)["success_rate"] == 1
