"""The manual agrees with the code, and its quick examples run as written."""

import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import BIN, ROOT, her, ok, rows

import her as package
from her import ext
from her.core import registry
from her.core.nested import dotted
from her.core.validation import defaults_of
from her.settings.schema import BUDGET, EvaluateSettings, Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/configuration.md").read_text()


def test_the_reference_has_every_key_and_default():
    listed = dict(re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", REFERENCE, re.MULTILINE))
    for key, default in dotted(defaults_of(Settings) | {"budget": BUDGET}).items():
        if key not in ("agent.name", "task.name", "recipe"):
            assert yaml.safe_load(listed[key]) == default, key
    own = {
        f"{kind}.{key}"
        for kind in ("agent", "task")
        for name in registry.KINDS[kind].built_in
        for key in ["name", *registry.find(kind, name).Settings.model_fields]
    }
    assert own == set(re.findall(r"`((?:agent|task)\.\w+)`", REFERENCE))
    assert [
        key for key in dotted(defaults_of(EvaluateSettings)) if f"`{key}`" not in REFERENCE
    ] == []


def test_the_page_on_extending_has_every_name_and_field_that_a_plug_in_sees():
    page = (ROOT / "docs/extending.md").read_text()
    for name in ext.__all__:
        kind = getattr(ext, name)
        fields = getattr(kind, "_fields", None) or getattr(kind, "__dataclass_fields__", ())
        public = [name, *(field for field in fields if not field.startswith("_"))]
        assert [word for word in public if not re.search(rf"`(\w+\.)*{word}\b", page)] == []


def test_the_page_on_python_has_every_name_and_argument():
    page = (ROOT / "docs/python.md").read_text()
    for name in package.__all__:
        assert f"`her.{name}" in page
        if inspect.isfunction(function := getattr(package, name)):
            listed = re.search(rf"^`her.{name}\((.*?)\)`", page, re.MULTILINE)[1]
            assert re.findall(r"(?:^|, \**)(\w+)", listed) == [
                *inspect.signature(function).parameters
            ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [name.lower().replace(" ", "-").replace("`", "") for name in headings]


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


@pytest.mark.learning
def test_the_tutorial_and_a_preset_for_its_environment(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    page = (ROOT / "docs/tutorial.md").read_text()
    follow("tutorial.md", *re.findall(r"^## (.*)", page, re.MULTILINE))
    assert rows("runs/crane")[-1]["test/success_rate"] >= 0.9
    assert "ahead:Ahead" in Path("crane.tex").read_text()
    assert Path("crane.png").read_bytes().startswith(b"\x89PNG")
    follow("decisions.md", "Declaring what you know")


@pytest.mark.slow
def test_running():
    follow("python.md", "The Python interface")
    follow("running.md", "Stopping and resuming", "Deploying a policy")
    assert rows("runs/api")[-1]["env_steps"] == 500
    assert rows("runs/point")[-1]["env_steps"] == 2000


@pytest.mark.learning
def test_objects_and_failures():
    follow("objects.md", "Several objects")
    follow("not-learning.md", "See where it fails")
    assert rows("runs/pucks")[-1]["test/objects_placed"] >= 0.8
    assert all(Path(name).exists() for name in ("episodes.csv", "map.png", "latency.png"))


@pytest.mark.learning
def test_your_own_task(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    follow("tasks.md", "Your own task")
    assert rows("runs/circle")[-1]["test/success_rate"] >= 0.9


@pytest.mark.learning
def test_cameras(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    follow("cameras.md", "Cameras", "What the networks see", "Using the policy")
    assert rows("runs/pixels")[-1]["test/success_rate"] >= 0.9


@pytest.mark.learning
def test_vector_environments():
    follow("vector-environments.md", "Simulators that step in batches")
    for run in ("runs/points", "runs/sync"):
        assert rows(run)[-1]["test/success_rate"] >= 0.9


@pytest.mark.learning
def test_extending(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    follow("extending.md", "A first plug-in", "Agents")
    assert rows("runs/smooth")[-1]["train/jitter"] > 0
    assert rows("runs/plain")[-1]["test/success_rate"] >= 0.9
