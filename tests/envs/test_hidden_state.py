"""What an environment hides: wild readings, a tolerance that drifts, wrappers with a memory."""

from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import odd_toys
import pytest
import toys
from helpers import QUICK, batch, evaluate, her, ok, problem, random_episodes, refusal, rows, train

import her as library
from her.app.assemble import make_algorithm
from her.policy import read_policy

SHORT = [*QUICK, "env.workers=0"]
BRIEF = {"n_batches": 1, "n_test_rollouts": 2, "n_confirm_rollouts": 0, "env.workers": 0}


def odd(name, **kwargs):
    return problem(f"odd_toys:{name}-v0", **{"env.kwargs": kwargs, "env.num_envs": 1})


def training_episodes(read, count):
    rng = np.random.default_rng(0)
    act = lambda seen, slots: read.spec.actions.random(rng, len(slots))  # noqa: E731
    return read.training_collector().collect_episodes(act, count)


@pytest.mark.parametrize("key", ["observation", "achieved_goal", "desired_goal"])
def test_wild_readings_spoil_no_statistic_and_are_named(key, caplog):
    # In the probe and in training: at starts, at ends, alone, and three in a row.
    ages = [1, 10, 42, 50, 51, 52, 95, *range(200, 900, 20)]
    sound, read = odd("Misreads"), odd("Misreads", ages=ages, key=key)
    facts, expected = read.situation.facts, sound.situation.facts
    assert facts.goal_spread == pytest.approx(expected.goal_spread, rel=0.1)
    assert facts.goals.stride == pytest.approx(expected.goals.stride, rel=0.2)
    assert read.task.profile.typical == pytest.approx(sound.task.profile.typical, rel=0.1)
    assert not read.conflict

    algorithm = make_algorithm(read)
    for _ in range(8):
        algorithm.cycle(100)
    stored = algorithm.buffer.between(0, algorithm.buffer.rows_added)
    assert max(np.abs(stored[name]).max() for name in ("o", "g", "ag")) <= 100  # the square's edge
    assert stored["r"].min() > -283  # its diagonal
    assert algorithm.actor.inputs.normalizer.std.max() < 100
    assert read.task.inferred.estimates.bonus_return == 0
    assert caplog.text.count(f"{key}[1] read 1e+07") == 1


def test_a_wild_step_and_the_next_become_the_last_sound_one():
    late = {"ages": [1000], "value": -99_999}
    sound, wild = (training_episodes(odd("Misreads", **kwargs), 50) for kwargs in ({}, late))
    ((true, repaired),) = ((a, b) for a, b in zip(sound, wild, strict=True) if (a.ag != b.ag).any())
    t, after = np.flatnonzero((true.ag != repaired.ag).any(axis=1))
    assert after == t + 1
    assert repaired.ag[t : t + 2].tolist() == [true.ag[t - 1].tolist()] * 2
    assert repaired.r[t - 1 : t + 1].tolist() == [true.r[t - 2]] * 2


def test_true_large_values_are_kept(caplog):
    last = training_episodes(odd("Eventful"), 20)[-1]
    assert last.o[5, 2] == pytest.approx(2000, abs=1)
    assert last.o[-1, 3] == -1e6
    assert len(np.unique(last.g, axis=0)) == 3
    assert not caplog.text


def misjudged(episodes, radius):
    """The share of steps whose success is not that of `radius`, among those that could tell."""
    distance = np.concatenate([np.linalg.norm(e.ag[1:] - e.g, axis=1) for e in episodes])
    success = np.concatenate([episode.success for episode in episodes])
    assert ((radius < distance) & (distance < 0.6)).any()
    return np.mean((success == 1) != (distance < radius))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kwargs", "radius", "workers"),
    [
        ("Tightens", {"end": 700}, 0.1, 0),
        ("Tightens", {"start": 500, "end": 510}, 0.1, 1),  # after the probe
        ("TightensItsFlag", {"start": 500, "end": 510}, 0.1, 0),
        ("TightensByEpisode", {}, 0.3, 0),
    ],
)
def test_tests_and_relabelling_use_the_tolerance_of_training(name, kwargs, radius, workers):
    settings = {"env.kwargs": kwargs, "env.num_envs": 1, "env.workers": workers, "n_batches": 1}
    read = problem(f"odd_toys:{name}-v0", **settings)
    with read.resources:
        algorithm = make_algorithm(read)
        for _ in range(12):
            algorithm.cycle(100)
        assert misjudged(random_episodes(read, 10), radius) == 0
    if read.task.profile.sparse:
        goals = [[0.99 * radius, 0], [1.01 * radius, 0]]
        assert read.task.score(batch(2, g=goals)).r.tolist() == [0, -1]


@pytest.mark.slow
def test_a_resume_and_an_evaluation_keep_the_tolerance():
    """Barely trained, a policy comes within 0.6 of far more goals than it does within 0.1."""
    short = *SHORT, "n_test_rollouts=50", "env.num_envs=1", "env.id=odd_toys:Tightens-v0"
    result = ok(her("train", *short, "steps=400", "run_dir=run"))
    assert "tests follow training's" in result.stderr
    assert rows("run")[0]["test/any_step_success_rate"] > 0.15
    assert read_policy("run")["env_steps"] == 400  # and not the first, whose test was easiest
    never_tightens = "env.kwargs={start:1000000,end:2000000}"
    wide = evaluate("run=run", "episodes=100", never_tightens)["any_step_success_rate"]
    assert evaluate("run=run", "episodes=100")["any_step_success_rate"] < wide / 2
    ok(her("train", "resume=run", "steps=500"))
    assert rows("run")[-1]["test/any_step_success_rate"] < wide / 2
    assert read_policy("run")["age"]["env.env.age"] >= 500


def vector_of(kind, *makers):
    return lambda: kind([lambda make=make: gym.wrappers.TimeLimit(make(), 20) for make in makers])


def refused(make, steps=100):
    with pytest.raises(library.HerError) as error:
        library.train(make, steps=steps, settings=BRIEF, verbose=False)
    return str(error.value)


def test_a_drift_that_cannot_be_followed_is_refused():
    for arguments in (["TightensInAList-v0"], ["Tightens-v0", "agent=reinforce"]):
        result = her(
            "train", f"env.id=odd_toys:{arguments[0]}", *arguments[1:], "env.workers=0", "steps=600"
        )
        assert "The reward drifts" in refusal(result)
    late = lambda: odd_toys.Tightens(300, 310)  # noqa: E731
    assert "The reward drifts" in refused(vector_of(gym.vector.SyncVectorEnv, late, late), 2000)


@pytest.mark.slow
@pytest.mark.parametrize(("start", "is_refused"), [(400, True), (10**6, False)])
def test_a_success_flag_that_drifts_in_a_vector_environment_is_refused(start, is_refused):
    make = lambda: odd_toys.TightensItsFlag(start, start + 10)  # noqa: E731
    vector = vector_of(gym.vector.SyncVectorEnv, make, make)
    with pytest.raises(library.HerError, match="drifts") if is_refused else nullcontext():
        library.train(vector, steps=2500, n_cycles=25, symmetry=[], verbose=False)


class Rescales(gym.ObservationWrapper):
    """By the largest value so far."""

    largest = 0.1

    def observation(self, seen):
        self.largest = max(self.largest, *np.abs(seen["observation"]))
        return seen | {"observation": 2 * seen["observation"] / self.largest}


def reach(kind=toys.Reach):
    return gym.wrappers.TimeLimit(kind(), 20)


def pendulums(mode="sync", **options):
    return gym.make_vec("Pendulum-v1", 2, mode, **options)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: gym.wrappers.NormalizeReward(reach()), "NormalizeReward"),
        (lambda: gym.wrappers.NormalizeReward(reach(toys.EndsOnSuccess)), "NormalizeReward"),
        (lambda: gym.wrappers.ClipReward(Rescales(reach(toys.Unseeded)), -1), "Rescales"),
        (lambda: gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1")), "NormalizeObs"),
        (lambda: gym.wrappers.vector.NormalizeReward(pendulums()), "NormalizeReward"),
        (lambda: gym.wrappers.vector.NormalizeObservation(pendulums()), "NormalizeObs"),
        (lambda: pendulums("async", wrappers=[gym.wrappers.NormalizeReward]), "NormalizeReward"),
    ],
)
def test_a_wrapper_with_a_memory_is_refused_by_name(make, name):
    assert f"The wrapper {name}" in refused(make)


class Noise(gym.ObservationWrapper):
    def __init__(self, seeded):
        super().__init__(reach())
        self.seeded, self.rng = seeded, np.random.default_rng(0 if seeded == "once" else None)

    def observation(self, seen):
        rng = self.np_random if self.seeded == "by reset" else self.rng
        return {key: value + rng.normal(0, 0.003, 2) for key, value in seen.items()}


def frozen():
    env = gym.wrappers.NormalizeObservation(gym.make("Pendulum-v1"))
    env.update_running_mean = False
    return env


@pytest.mark.parametrize(
    "make", [lambda: Noise("by reset"), lambda: Noise("once"), lambda: Noise("never"), frozen]
)
def test_noise_and_frozen_statistics_are_no_memory(make, caplog):
    result = library.train(make, steps=200, settings=BRIEF, verbose=False)
    assert result.env_steps == 200
    assert "super().reset" not in caplog.text


def test_a_resume_says_when_rewards_differ():
    train("run", "env.id=odd_toys:Tips-v0", *SHORT, "steps=100")
    assert "other observations or rewards" in ok(her("train", "resume=run", "steps=200")).stderr


def test_goals_of_unlike_shapes_train_without_hindsight():
    result = ok(her("train", "env.id=odd_toys:TwoTargets-v0", *SHORT, "steps=200", "run_dir=run"))
    assert "Hindsight is off: 'desired_goal' has shape (2, 2)" in result.stderr
    policy, seen = library.load_policy("run"), odd_toys.TwoTargets().reset(seed=0)[0]
    assert (policy(seen) != policy(seen | {"desired_goal": -seen["desired_goal"]})).all()


def test_an_observation_of_another_form_is_described():
    def make():
        env = reach()
        return gym.wrappers.TransformObservation(env, lambda _: np.zeros(6), env.observation_space)

    assert "it is an array of shape (6,)" in refused(make)


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_members_with_different_rewards_are_named(kind):
    stricter = type("Stricter", (toys.Reach,), {"radius": 0.14})
    assert "Members 0 and 2 give" in refused(vector_of(kind, toys.Reach, toys.Reach, stricter))


def test_physics_that_does_not_repeat_is_not_blamed_on_the_seed():
    report = ok(her("check", "env.id=odd_toys:Slippery-v0")).stdout
    assert "problem: The physics does not repeat" in report
    assert "super().reset" not in report


def judged_after_training(env_id):
    read = problem(env_id)
    assert all(np.isnan(episode.success).all() for episode in random_episodes(read, 20))
    read.task.observe(random_episodes(read, 300))
    return random_episodes(read, 200)


def test_without_a_key_a_crash_near_the_goal_is_no_success():
    episodes = judged_after_training("odd_toys:Cliff-v0")
    assert any(e.terminated and np.linalg.norm(e.ag[-1] - e.g[-1]) < 0.15 for e in episodes)
    assert all(np.isnan(episode.success).all() for episode in episodes)


@pytest.mark.parametrize("env_id", ["toys:DenseWithoutKey-v0", "odd_toys:CliffAndGoal-v0"])
def test_without_a_key_endings_can_show_success(env_id):
    episodes = [episode for episode in judged_after_training(env_id) if len(episode) < 15]
    distance = np.array([np.linalg.norm(episode.ag[-1] - episode.g[-1]) for episode in episodes])
    success = np.array([episode.success[-1] for episode in episodes])
    assert (distance < 0.15).sum() > 10
    assert success[distance < 0.15].all()
    assert not success[distance > 0.16].any()
