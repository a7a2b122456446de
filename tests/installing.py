"""Installing outside the checkout. The new environments borrow this one's libraries."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

from helpers import ROOT, ok


def run(*words, **options):
    return ok(subprocess.run(list(map(str, words)), capture_output=True, text=True, **options))


def install(folder, source, compiler=True):
    """From a wheel that is built from the sdist, or from a git URL. Returns the new `bin`."""
    copy, env = folder / "source", folder / "env"
    environ = os.environ | ({} if compiler else {"CC": "no-such-compiler"})
    for name in ("her", "conf"):
        ignored = shutil.ignore_patterns("__pycache__", "*.so")
        shutil.copytree(ROOT / name, copy / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE", "hatch_build.py"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", copy, env=environ)
        (target,) = copy.glob("dist/*.whl")
    else:
        who = "-c", "user.name=test", "-c", "user.email=test@example.com"
        for words in (["init"], ["add", "."], [*who, "commit", "-m", "All"]):
            run("git", *words, cwd=copy)
        target = f"git+{copy.as_uri()}"
    venv.create(env)
    (site,) = env.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    offline = "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"
    run(env / "bin/python", "-m", "pip", "install", *offline, target, env=environ)
    shutil.rmtree(copy)
    found = run(env / "bin/python", "-P", "-c", "import her; print(her.__file__)").stdout
    assert found.startswith(str(site))
    return env / "bin"
