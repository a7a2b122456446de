"""Instances of an environment may disturb each other, or change as they get older."""

import numpy as np
import odd_toys
import pytest
import toys
from helpers import QUICK, evaluate, her, ok, problem, refusal

import her as library

AUTO = {"env.workers": "auto"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SharedWorld", "SharedUnseeded", "OnePerProcess"])
def test_instances_that_cannot_share_a_process_each_get_one(name):
    read = problem(f"odd_toys:{name}-v0", **AUTO)
    with read.resources:
        collector = read.collector(read.pool(2, workers=0, local=1))
        still = collector.collect_episodes(lambda seen, slots: np.zeros((len(slots), 2)), [1, 2])
    assert [np.ptp(episode.o, axis=0).tolist() for episode in still] == [[0, 0], [0, 0]]
    assert not np.array_equal(still[0].o, still[1].o)


@pytest.mark.parametrize(
    "env_id",
    [
        "toys:Reach-v0",
        "toys:Unseeded-v0",
        "odd_toys:Wears-v0",
        "odd_toys:Speedometer-v0",
        "PandaPush-v3",
    ],
)
def test_independent_instances_stay_together(env_id):
    assert not problem(env_id, **AUTO).spec.own_process


def test_sharing_that_shows_only_after_some_steps_is_found():
    assert problem("odd_toys:SharedAfterSettling-v0", **AUTO).spec.own_process


@pytest.mark.slow
def test_test_arguments_are_refused_where_only_one_instance_can_live():
    result = her("train", "env.id=odd_toys:OnePerProcess-v0", "env.test_kwargs.wind=1")
    assert "env.test_kwargs needs one" in refusal(result)


@pytest.mark.learning
def test_a_simulator_with_one_instance_per_process_learns():
    arguments = "steps=10000", "stop_at_success=0.9", "n_cycles=5", "run_dir=run"
    result = ok(her("train", "env.id=odd_toys:OnePerProcess-v0", *arguments))
    assert "the simulator is already running" in result.stderr
    assert "Each gets a process of its own" in result.stderr
    assert evaluate("run=run")["success_rate"] >= 0.8


def test_keeping_them_together_is_warned_of_or_refused():
    together = "env.workers=0", "steps=100", *QUICK
    result = ok(her("train", "env.id=odd_toys:SharedWorld-v0", *together))
    assert "disturb each other" in result.stderr
    assert "results may be wrong" in result.stderr
    message = refusal(her("train", "env.id=odd_toys:OnePerProcess-v0", *together))
    assert "Leave out env.workers=0" in message
    assert "env.kwargs" not in message


@pytest.mark.slow
def test_a_factory_that_returns_one_object_is_noticed(caplog):
    env, settings = toys.Reach(), {"env.max_path_length": 20, "env.num_envs": 1}
    library.train(lambda: env, steps=100, settings=settings, verbose=False)
    assert "disturb each other" in caplog.text


def test_the_probe_is_short_and_hands_its_second_instance_on(monkeypatch):
    made, steps, construct, move = [], [], toys.Reach.__init__, toys.Reach.move
    monkeypatch.setattr(toys.Reach, "__init__", lambda env: made.append(construct(env)))
    monkeypatch.setattr(toys.Reach, "move", lambda env, u: steps.append(move(env, u)))
    problem("toys:Reach-v0").pool(3, workers=0)
    assert len(made) == 1 + 3
    assert len(steps) <= 4 * 20 + 2 * 16 + 4  # random play, two instances in turn, and the reward


@pytest.fixture(autouse=True)
def _no_simulator_is_open():
    odd_toys.WORLD.clear()


def test_the_probes_actions_are_not_the_numbers_that_the_environment_draws():
    play = problem("her/Point-v0").play
    moves = (play.steps.ag - play.before.ag)[play.episode == 0][:4]
    drawn = np.random.default_rng(0).uniform(-1, 1, (4, 2))  # as after reset(seed=0)
    assert np.abs(moves - 0.1 * drawn).min() > 1e-4
