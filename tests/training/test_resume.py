import functools
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import (
    ENVIRON,
    LABELLED,
    QUICK,
    assert_resumes_exactly,
    command,
    curve,
    her,
    ok,
    refusal,
    rows,
    spawn,
    train,
)
from mishaps import is_open_mpi
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from her.store import archive
from her.store.run_folder import RunFolder
from her.store.segments import stored_episodes

KILLS = int(os.environ.get("HER_TEST_KILLS", 3))
SMALL = ["env=point", *QUICK, "buffer_size=500"]  # so that the buffer wraps


def logged_steps(folder):
    board = EventAccumulator(folder, tensor_size_guidance={"scalars": 0}).Reload()
    return [point.step for point in board.Tensors("test/return")]


def stored(folder):
    """For each rank, the rows of each episode."""
    run = RunFolder(folder)
    training = archive.load(run.checkpoint("latest"), "checkpoint")["training"]
    ranks, layout = range(len(training["ranks"])), LABELLED.observations  # which has no images
    return [[held for held, _ in stored_episodes(run, training, rank, layout)] for rank in ranks]


def saved_steps(folder):
    file = RunFolder(folder).checkpoint("latest")
    return archive.load(file, "checkpoint")["env_steps"] if file.exists() else 0


@pytest.mark.slow
def test_the_same_seed_gives_the_same_curve_wherever_environments_run():
    for folder, more in {"a": "env.workers=0", "b": "env.workers=1", "c": "seed=1"}.items():
        train(folder, *QUICK, "steps=400", "n_test_rollouts=2", more)
    assert curve("a") == curve("b") != curve("c")


def test_tests_do_not_disturb_training():
    train("a", *SMALL, "steps=600")
    train("b", *SMALL, "steps=600", "n_cycles=5", "n_test_rollouts=7")
    assert np.array_equal(*(np.concatenate(stored(run)[0]) for run in "ab"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        "env=fetch_push buffer_size=300 n_test_rollouts=1",
        "env=point agent=sac n_step=2 goal_noise=0.2",
        "env=point agent=td3 cycle_steps=null",
        "env=bit_flip",
        "env=point task=diayn",
        "env=point_maze task=rnd task.add_to=goal",
        "env.id=toys:EndsOnSuccess-v0",
        "env=language_reach task.hindsight=hipss task.gate=0",
        "env=point_two_goals agent.pairs=2 agent.population=2",
        "env=point agent=reinforce agent.batch_steps=100",
    ],
)
def test_a_resumed_run_equals_an_undisturbed_one(settings):
    assert_resumes_exactly(*settings.split(), steps=1000 if "agent.pairs" in settings else 600)


def start(*arguments, ranks=1):
    """Returns once training has begun."""
    words = command("train", *arguments, ranks=ranks)
    process = subprocess.Popen(words, env=ENVIRON, stdout=subprocess.PIPE, text=True)
    assert any(line.startswith("run folder") for line in process.stdout)
    return process


def kill(process):
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for member in reversed(family):
        member.kill()
    process.communicate()
    psutil.wait_procs(family, timeout=1)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("model", [False, True])
def test_kills_at_random_moments_and_during_saves(ranks, model):
    settings, rng = SMALL if ranks == 1 else [*SMALL, "env=language_reach"], random.Random(0)
    if model:  # the last kills come once it is fitted
        settings = ["env.id=crates:crates/Crate-v0", *QUICK, "model=true", "buffer_size=1200"]
    first_save = 1200 if model else 1
    endless = [*settings, "steps=1e7", "run_dir=run"]
    partial = Path("run/checkpoints/latest.npz.partial")
    for attempt in range(KILLS):
        process = start(*(["resume=run"] if attempt else endless), ranks=ranks)
        moment = ("at the start", "after a save", "during a save")[attempt % 3]
        while (
            moment == "after a save" and saved_steps("run") < first_save and process.poll() is None
        ):
            time.sleep(0.05)
        while moment == "during a save" and not partial.exists() and process.poll() is None:
            pass
        if moment != "during a save":
            time.sleep(rng.uniform(0, 0.3))
        assert process.poll() is None, "the run ended before it could be killed"
        kill(process)
    budget = f"steps={saved_steps('run') + 600 * ranks}"  # by then the buffer has wrapped
    run = her if ranks == 1 else functools.partial(spawn, ranks=ranks)
    ok(run("train", "resume=run", budget))
    ok(run("train", *settings, budget, "run_dir=whole"))
    assert curve("run") == curve("whole")
    assert logged_steps("run") == [row["env_steps"] for row in rows("whole")]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "ranks"), [("SIGINT", 1), ("SIGTERM", 2), ("SIGUSR2", 1)])
def test_signals_save_and_stop(name, ranks):
    if ranks > 1 and is_open_mpi():
        name = "SIGUSR1"  # after SIGTERM, its launcher kills the ranks
    process = start(*SMALL, "run_dir=run", "steps=1e7", "n_cycles=1000", ranks=ranks)
    if ranks == 1:
        assert "Another process is training" in refusal(her("train", "resume=run"))
    time.sleep(0.3)
    process.send_signal(getattr(signal, name))
    assert f"Stopped by {name} and saved" in process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert saved_steps("run") > 0


@pytest.mark.slow
def test_another_number_of_ranks_loses_no_episode():
    def episodes():
        return {e["o"].tobytes() for part in stored("run") for e in part}

    train("run", "env=point", *QUICK, "steps=500")
    first = episodes()
    ok(spawn("train", "resume=run", "steps=600", ranks=2))
    second = episodes()
    assert first < second
    assert all(len(part) for part in stored("run"))
    ok(her("train", "resume=run", "steps=601"))
    assert second < episodes()
    assert sum((e["left"] > 0).sum() for part in stored("run") for e in part) == 600


def test_an_environment_that_cannot_be_restored_is_mentioned():
    train("run", "env.id=toys:Unseeded-v0", *QUICK, "steps=100")
    assert "cannot be restored exactly" in ok(her("train", "resume=run", "steps=200")).stderr
    assert [row["env_steps"] for row in rows("run")] == [100, 200]


def test_segments_that_left_the_buffer_are_deleted():
    train("run", *SMALL, "steps=200", "buffer_size=100")
    for steps in range(400, 1001, 200):
        ok(her("train", "resume=run", f"steps={steps}"))
    assert len(list(Path("run/replay").iterdir())) <= 2


def test_resume_keeps_its_settings_and_a_finished_run_stays_as_it_is():
    train("run", *SMALL, "steps=200")
    before = Path("run/progress.csv").read_text()
    assert "has done 200 already" in refusal(her("train", "resume=run", "steps=100"))
    assert "its seed is 0, not 3" in refusal(her("train", "resume=run", "seed=3"))
    assert "Finished at 200 steps" in ok(her("train", *SMALL, "resume=run")).stdout
    assert "never overwritten" in refusal(her("train", *SMALL, "run_dir=run"))
    assert Path("run/progress.csv").read_text() == before
