"""A run that exits, crashes or hangs says so, and leaves no process behind."""

import contextlib
import multiprocessing
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import ENVIRON, QUICK, her, ok, refusal, rows, spawn, train

import her as library
from her.store import archive
from her.system.signals import deferred_signals
from her.training import loop

MISHAP = ["env.id=mishaps:Mishap-v0", *QUICK, "env.num_envs=1", "run_dir=run", "steps=300"]
SHORT = {"steps": 300, "n_cycles": 1, "n_batches": 1, "n_test_rollouts": 1, "verbose": False}


@pytest.mark.parametrize("workers", [0, 1])
def test_an_environment_that_exits_is_an_error(workers):
    message = refusal(her("train", *MISHAP, "env.kwargs.mishap=exit", f"env.workers={workers}"))
    assert "go_wrong called sys.exit(0)" in message
    assert "sys.exit(0)" in refusal(her("evaluate", "run=run", "env.kwargs.after=3"))


def test_a_callback_that_exits_is_an_error():
    with pytest.raises(library.HerError, match=r"called sys.exit\(0\).*test_endings.py"):
        library.train("her/Point-v0", on_test=lambda row: sys.exit(0), **SHORT)


@pytest.mark.parametrize(("answer", "steps"), [(True, 100), (np.True_, 100), (57, 300), ([0], 300)])
def test_only_true_from_the_callback_stops_a_run(answer, steps):
    assert library.train("her/Point-v0", on_test=lambda row: answer, **SHORT).env_steps == steps


@pytest.mark.slow
def test_a_segfault_names_its_place():
    result = spawn("train", *MISHAP, "env.kwargs.mishap=segfault", "env.workers=0")
    assert result.returncode == -signal.SIGSEGV
    assert "Segmentation fault" in result.stderr
    assert "in go_wrong" in result.stderr


@contextlib.contextmanager
def hung(*settings):
    """A trainer that waits one second for its environment, and the processes that hang."""
    program = (
        "import her.system.watchdog as w, her.cli.main as m; w.PATIENCE, w.TICK = 1, 0.1; m.main()"
    )
    words = [sys.executable, "-c", program, "train", *MISHAP, *settings]
    with subprocess.Popen(words, env=ENVIRON, stderr=subprocess.PIPE, text=True) as trainer:
        stuck = []
        try:
            while not Path("pids").exists():
                assert trainer.poll() is None
                time.sleep(0.05)
            stuck = [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]
            yield trainer, *stuck
        finally:
            for process in [trainer, *stuck]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


def ends(process):
    for _ in range(600):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False


def says(process, *texts):
    return any(all(text in line for text in texts) for line in process.stderr)


@pytest.mark.slow
def test_a_hung_step_is_named_and_sigterm_ends_it():
    with hung("env.kwargs.mishap=hang", "env.workers=0") as (trainer, _, _):
        assert says(trainer, "has not answered", "in go_wrong")
        trainer.terminate()
        assert says(trainer, "Got SIGTERM")
        assert says(trainer, "error: The environment hangs in go_wrong")
        assert trainer.wait(60) == 1


@pytest.mark.slow
def test_a_step_that_hangs_with_the_interpreters_lock_is_named():
    with hung("env.kwargs.mishap=hang_with_lock", "env.workers=0") as (trainer, _, _):
        assert says(trainer, "in go_wrong")


@pytest.mark.slow
def test_a_hung_worker_and_its_simulator_end_with_the_trainer():
    with hung("env.kwargs.mishap=hang_with_lock", "env.workers=1") as (trainer, worker, simulator):
        assert says(trainer, "has not answered", "in a subprocess")
        trainer.kill()
        assert ends(worker)
        assert ends(simulator)


@pytest.mark.slow
def test_a_worker_survives_sigterm_and_its_simulator_does_not():
    with hung("env.kwargs.mishap=hang", "env.workers=1") as (_, worker, simulator):
        worker.terminate()
        simulator.terminate()
        assert ends(simulator)
        assert worker.status() != psutil.STATUS_ZOMBIE


def test_a_forked_simulator_does_not_inherit_the_trainers_patience():
    fork = multiprocessing.get_context("fork")
    with deferred_signals():
        simulator = fork.Process(target=signal.raise_signal, args=[signal.SIGTERM])
        simulator.start()
        simulator.join()
    assert simulator.exitcode == -signal.SIGTERM


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["render_raises", "render_gives_none", "render_grows"])
def test_a_render_that_fails_in_mid_episode_ends_only_the_videos(mishap):
    result = ok(her("train", *MISHAP, f"env.kwargs.mishap={mishap}", "video_every=1"))
    assert result.stderr.count("Training goes on without videos") == 1
    assert rows("run")[-1]["env_steps"] == 300
    assert "Rendering failed" in refusal(her("evaluate", "run=run", "episodes=1", "video=a.gif"))


def test_sigusr2_reaches_an_earlier_handler_after_the_save():
    saved_steps = []
    handler = lambda *_: saved_steps.append(rows("run")[-1]["env_steps"])  # noqa: E731
    before = signal.signal(signal.SIGUSR2, handler)
    try:
        train("run", *MISHAP, "env.kwargs.mishap=preempt", "env.workers=0")
    finally:
        signal.signal(signal.SIGUSR2, before)
    assert saved_steps == [200]


def test_under_submitit_sigterm_saves_and_training_goes_on(monkeypatch):
    def on_test(row):
        saved_steps.append(archive.load(latest, "checkpoint")["env_steps"])
        if row["env_steps"] == 100:
            signal.raise_signal(signal.SIGTERM)

    saved_steps, latest = [], Path("run/checkpoints/latest.npz")
    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setattr(loop, "SAVE_SHARE", -1)  # no routine saves
    library.train("her/Point-v0", run_dir="run", on_test=on_test, **SHORT)
    assert saved_steps == [0, 100, 100]


def test_a_signal_during_the_last_save_is_not_lost(monkeypatch):
    def save(path, kind, content):
        if "training" in content and content["env_steps"] == 300:
            signal.raise_signal(signal.SIGTERM)
        plain_save(path, kind, content)

    plain_save = archive.save
    monkeypatch.setattr(archive, "save", save)
    assert library.train("her/Point-v0", **SHORT).signal == signal.SIGTERM
