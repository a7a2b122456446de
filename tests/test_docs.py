"""The manual agrees with `conf/`, and its quick examples run as written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import BIN, ROOT, her, ok, rows

from her.core import dotted
from her.settings.files import CONF

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/configuration.md").read_text()


def keys(file):
    content = yaml.safe_load(file.read_text())
    return dotted({key: value for key, value in content.items() if key != "defaults"})


def test_the_reference_has_every_key_and_default():
    listed = dict(re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", REFERENCE, re.MULTILINE))
    for key, default in keys(CONF / "train.yaml").items():
        assert yaml.safe_load(listed[key]) == default, key
    grouped = {
        key for group in ("agent", "task") for f in (CONF / group).iterdir() for key in keys(f)
    }
    assert {key for key in grouped if key.startswith(("agent.", "task."))} == set(
        re.findall(r"`((?:agent|task)\.\w+)`", REFERENCE)
    )
    assert [key for key in keys(CONF / "evaluate.yaml") if f"`{key}`" not in REFERENCE] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def follow(page, *sections):
    """Save the examples that start with a file's name, and run the others in their order."""
    text = (ROOT / "docs" / page).read_text()
    for section in sections:
        body = re.search(rf"^#+ {section}\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL)[1]
        for language, code in re.findall(r"```(python|sh|yaml)\n(.*?)```", body, re.DOTALL):
            if named := re.match(r"# (\w+\.\w+)\n", code):
                Path(named[1]).write_text(code)
            elif language == "python":
                ok(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True))
            else:
                for program, *words in map(shlex.split, code.splitlines()):
                    if program == "her":
                        ok(her(*words))
                    else:
                        words = [BIN / word if word == "her" else word for word in words]
                        ok(subprocess.run([BIN / program, *words], capture_output=True, text=True))


def test_your_own_environment(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    follow("own-environment.md", "Your own environment", "Declaring what you know")
    assert rows("runs/crane")[-1]["test/success_rate"] >= 0.9


def test_running():
    follow("running.md", "From Python", "Stopping and resuming", "Deploying a policy")
    assert rows("runs/api")[-1]["env_steps"] == 500
    assert rows("runs/point")[-1]["env_steps"] == 2000


def test_your_own_task(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    follow("tasks.md", "Your own task")
    assert rows("runs/circle")[-1]["test/success_rate"] >= 0.9
