"""Trainings that a benchmark keeps in folders, so that it can go on where it stopped."""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

HER = str(Path(sys.executable).with_name("her"))


def parse(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[str]]:
    """The script's own options, and the KEY=VALUE words, wherever they stand."""
    words = sys.argv[1:]
    overrides = [word for word in words if re.match(r"\+*[\w./]+=", word)]
    return parser.parse_args([word for word in words if word not in overrides]), overrides


def her(*arguments: str) -> str:
    """The environments in this folder can be named from anywhere."""
    path = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(Path(__file__).parent)]))
    environ = os.environ | {"PYTHONPATH": path}
    done = subprocess.run([HER, *arguments], stdout=subprocess.PIPE, text=True, env=environ)
    if done.returncode:  # it has said why
        sys.exit(done.returncode)
    return done.stdout


def run(*arguments: str) -> None:
    print("her train", *arguments, file=sys.stderr)
    if "Stopped by" in her("train", *arguments):
        sys.exit("The run was stopped. The same command goes on with it.")


def is_started(folder: Path, settings: list[str]) -> bool:
    """A folder that holds a run with other settings is refused."""
    record, asked = folder.with_name(f"{folder.name}.txt"), shlex.join(settings)
    started = (folder / "config.yaml").exists()
    if started and record.exists() and record.read_text() != asked:
        sys.exit(f"{folder} holds a run of {record.read_text()}. For {asked}, give another --out.")
    if not started:
        folder.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(asked)
    return started


def train(folder: Path, settings: list[str]) -> None:
    """Start a run, go on with it, or find it finished."""
    started, finished = is_started(folder, settings), folder / "finished"
    if not finished.exists():
        run(*([f"resume={folder}"] if started else [*settings, f"run_dir={folder}"]))
        finished.touch()
