"""`her train`. Under MPI, rank 0 alone composes, and sends each job's settings to the others."""

import contextlib
import functools
import gc
import importlib
import os
import shlex
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from her.cli.command import run_command
from her.cli.main import STARTED
from her.cli.overrides import Arguments, read_arguments, read_request
from her.core.errors import HerError
from her.settings.schema import Settings
from her.store.run_folder import RunFolder
from her.system.failure import ending_all_ranks, explain, wait_for_lower_ranks
from her.system.launchers import launched
from her.system.parallel import connect

if TYPE_CHECKING:
    from her.training.loop import Result


def main(words: list[str]) -> None:
    try:
        parallel = connect()
    except HerError:
        if launched().rank > 0:  # every rank has the same to say
            wait_for_lower_ranks(1)
            sys.exit(1)
        raise
    with ending_all_ranks(parallel):
        if parallel.rank > 0:
            _import_libraries()  # while rank 0 does the same
            while settings := parallel.broadcast(None):
                if {"--multirun", "-m"} & set(words):
                    with contextlib.suppress(Exception):  # rank 0 reports it
                        train(settings, time.monotonic(), in_sweep=True)
                else:
                    train(settings, STARTED)
            return
        try:
            arguments = read_arguments(words)
            if arguments.is_sweep and not arguments.flags.keys() & {"--help", "--cfg", "--info"}:
                from her.cli.sweep import sweep

                sweep(arguments, _sweep_job)
            else:
                run_command(Settings, arguments, _job)
        except SystemExit:
            parallel.broadcast(None)
            raise
        parallel.broadcast(None)


@functools.cache
def _import_libraries() -> None:
    """Import torch and the rest. Their objects never die, so the garbage collector may skip them.

    Otherwise it spends about a second on them, most of it when the process ends.
    """
    gc.disable()
    try:
        importlib.import_module("her.app.train")
        gc.freeze()
    finally:
        gc.enable()


def _job(arguments: Arguments) -> None:
    request = read_request(arguments)
    _import_libraries()
    from her.app.resume import settings_for

    train(connect().broadcast(settings_for(request)), STARTED)


def _sweep_job(settings: Settings) -> "Result":
    """A job that an earlier sweep began is resumed, or skipped if it has finished."""
    from her.app.resume import finished_run, going_on_with

    if not settings.resume and RunFolder(settings.run_dir or "").holds_run():
        settings = going_on_with(settings)
    if result := finished_run(settings):
        print(f"{result.run_dir} has finished already.", flush=True)
        return result
    return train(connect().broadcast(settings), time.monotonic(), in_sweep=True)


def train(settings: Settings, started: float, in_sweep: bool = False) -> "Result":
    from her.app.train import run
    from her.training.display import outcome

    parallel = connect()
    with parallel.failing_together(explain) if in_sweep else contextlib.nullcontext():
        result = run(settings, parallel, started=started)
    if parallel.rank > 0:
        return result
    folder = shlex.quote(str(result.run_dir))
    program = _on_path(Path(sys.executable).with_name("her"))
    if result.signal:
        name = signal.Signals(result.signal).name
        print(f"Stopped by {name} and saved. To go on:\n  {program} train resume={folder}")
        sys.exit(0)
    done = f"{result.env_steps:,} steps"
    if settings.dataset:
        done = f"{result.last['updates']:,.0f} updates"
    figures = result.final or result.last
    tested, kind = ("best policy", "new episodes") if result.final else ("last test", "episodes")
    print(
        f"Finished at {done} and {result.last['wall_s']:.0f} s. The {tested} has "
        f"{outcome(figures)} over {figures['test/episodes']:.0f} {kind}. To test it again, or "
        f"with video=policy.mp4 to watch it:\n  {program} evaluate run={folder}",
        flush=True,
    )
    return result


def _on_path(command: Path) -> str:
    """How to type `her`, also where its virtual environment is not active."""
    if shutil.which(command.name) == str(command) or not command.exists():
        return command.name
    return shlex.quote(
        os.path.relpath(command) if command.is_relative_to(Path.cwd()) else str(command)
    )
