"""The model of the dynamics, and learning from the steps that it imagines."""

import time

import numpy as np
import pytest
from crates import Crate
from helpers import assert_resumes_in_new_processes, her, ok, problem, refusal, rows

from her import load_run
from her.app.assemble import make_algorithm
from her.kernels import library
from her.replay.buffer import split_rows
from her.rollout.test_worker import summarise
from her.system import step_times
from her.training import imagination

CRATE = "crates:crates/Crate-v0"
BRIEF = "n_batches=20", "batch_size=32", "n_test_rollouts=2", "n_confirm_rollouts=0", "symmetry=[]"


def imagined_in(env_id, cycles=20):
    """The algorithm after some random steps, and the episodes that it then imagines."""
    with library.using(library.load()):
        read = problem(env_id, model=True, n_batches=10, warmup_steps=10**4, symmetry=[])
        algorithm = make_algorithm(read)
        for _ in range(cycles):
            algorithm.cycle(100)
        real, imagined = algorithm.batches(1000)._sources
    assert real.rows + imagined.rows == 256
    return algorithm, list(split_rows(imagined.buffer.newest(10**6)))


@pytest.mark.slow
def test_imagined_steps_follow_the_dynamics_and_are_not_counted():
    algorithm, episodes = imagined_in(CRATE)
    assert (algorithm.env_steps, len(algorithm.buffer)) == (2000, 2000)
    o, ag, u = (np.array([episode[name] for episode in episodes]) for name in ("o", "ag", "u"))
    crate, hand, offset = np.split(o, 3, axis=2)
    assert crate == pytest.approx(ag, abs=1e-5)
    assert offset == pytest.approx(crate - hand, abs=1e-5)
    inside = np.abs(hand[:, :-1]) < 0.8
    assert np.median(np.abs(np.diff(hand, axis=1) - 0.1 * u[:, :-1])[inside]) < 0.005
    moves, gap = np.abs(np.diff(ag, axis=1)).max(axis=2) > 1e-6, np.linalg.norm(offset, axis=2)
    assert moves[gap[:, :-1] > 0.35].mean() < 0.01
    assert moves.mean() > 0.02
    assert np.median(gap[:, 1:][moves]) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("sums", "share"), [([1, 5], 0.7), ([2, 4], 0.4), ([1, 1], 0), ([1, 0], 0)]
)
def test_the_share_of_imagined_steps_falls_with_the_error(sums, share):
    model = make_algorithm(problem(CRATE, model=True)).imagination
    model.load({"errors": sums})
    assert model.share == pytest.approx(share)


@pytest.mark.slow
def test_penalties_and_crashes_are_imagined_too(monkeypatch):
    monkeypatch.setattr(imagination, "RANDOM", 1.0)  # the policy has learned to avoid them
    _, episodes = imagined_in("crates:crates/Hot-v0", cycles=30)
    extra = np.concatenate([episode["task_r"][:-1] for episode in episodes])
    right = np.concatenate([episode["o"][1:, 2] for episode in episodes])
    assert np.median(extra[right > 0.45]) == pytest.approx(-2, abs=0.4)
    assert np.median(extra[right < 0.15]) == pytest.approx(0, abs=0.1)
    crashed = [episode for episode in episodes if episode["crashed"].any()]
    assert all(episode["crashed"][-2] for episode in crashed)
    # Crashes are shown to the model more often than they occur, so it expects them a little early.
    assert 0.35 < np.median([episode["o"][-1, 3] for episode in crashed]) < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_resume_is_exact(ranks):
    words = f"env.id={CRATE}", "model=true", *BRIEF, "n_cycles=4"
    assert_resumes_in_new_processes(*words, stop=1600, steps=2400, ranks=ranks)
    assert rows("parts")[-1]["train/model_error"] < 1.5


@pytest.fixture
def slow_steps(monkeypatch):
    monkeypatch.setattr(step_times, "SLOW", 0)


def test_auto_takes_the_model_for_slow_steps_alone(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert problem(CRATE, may_guess=True).settings.model is False
    quick = Crate.step
    monkeypatch.setattr(Crate, "step", lambda *given: time.sleep(0.011) or quick(*given))
    read = problem(CRATE, may_guess=True, **{"env.max_path_length": 20})
    assert (read.settings.model, read.settings.n_batches) == (True, 400)
    assert [decision.on_trial for decision in read.decisions if "model" in decision.values] == [
        "model"
    ]


def test_a_timing_near_the_limit_gives_the_same_answer_again(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    answers = [step_times.is_slow("one", seconds) for seconds in (0.009, 0.011, 0.03, 0.011)]
    assert answers == [False, False, True, False]
    assert [step_times.is_slow("other", s) for s in (0.011, 0.009, 0.001)] == [True, True, False]
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    assert step_times.is_slow("one", 0.011)


@pytest.mark.learning
@pytest.mark.usefixtures("slow_steps")
@pytest.mark.parametrize(
    ("name", "evidence"),
    [("Dice", "The model misses"), ("LateHot", "a penalty or a crash"), ("Crate", None)],
)
def test_a_model_that_was_guessed_is_dropped_where_it_may_mislead(name, evidence):
    words = f"env.id=crates:crates/{name}-v0", *BRIEF, "n_batches=130", "steps=6000", "run_dir=run"
    said = ok(her("train", *words)).stderr
    assert evidence in said if evidence else "drops" not in said
    assert load_run("run").settings["model"] is (evidence is None)


def test_a_run_that_cannot_imagine_is_refused():
    assert "Raise buffer_size" in refusal(
        her("train", "env=point", "model=true", "buffer_size=300")
    )
    assert "model cannot be used: the observation has no keys" in refusal(
        her("train", "env.id=Pendulum-v1", "model=true")
    )
    assert "remembers earlier steps" in refusal(
        her("train", "env=point", "model=true", "history=2")
    )


@pytest.mark.learning
def test_imagined_steps_teach_what_a_few_random_ones_do_not(seed, monkeypatch):
    """The few new steps would give a chance estimate of the error, so the share is fixed."""
    monkeypatch.setattr(imagination.Imagination, "share", 0.7)

    def success(model):
        settings = {"n_batches": 1, "warmup_steps": 10**4, "symmetry": [], "guide": None}
        settings |= {"env.train_path_length": 12}  # each start is near the crate
        read = problem(CRATE, model=model, seed=seed, **settings)
        with library.using(library.load()):
            algorithm = make_algorithm(read)
            for _ in range(11):
                algorithm.cycle(100)
            for _ in range(12):
                algorithm._learn(algorithm.batches(400))
            collector = read.collector(read.pool(20, workers=0))
            played = collector.collect_episodes(lambda seen, _: algorithm.actor.greedy(seen), 100)
        return summarise(played)["success_rate"]

    assert success(model=True) > max(0.8, success(model=False) + 0.05)
