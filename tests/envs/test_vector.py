"""Gymnasium's vector environments."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import batches
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from helpers import QUICK, curve, evaluate, ok, refusal, spawn, train
from helpers import her as command
from hypothesis import given
from hypothesis import strategies as st

import her
from her.core.data import Episodes
from her.core.spec import EnvSpec
from her.envs.make import Registered
from her.envs.spaces import Keys, describe_actions, describe_observations
from her.envs.vector import Batched
from her.envs.vector_pool import VectorPool
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.rollout import test_worker
from her.rollout.collector import StepCollector

POINTS = ["env.id=her/Point-v0", "env.vector=true"]
FEW = {"n_batches": 2, "n_test_rollouts": 2, "n_confirm_rollouts": 0, "cycle_steps": 20}


class Logged(gym.Wrapper):
    """Keeps what one environment really did: per episode, (position, action, reward, ...)."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, **kwargs):
        observation, info = self.env.reset(**kwargs)
        self.episodes.append([[*observation["observation"], *observation["desired_goal"]]])
        return observation, info

    def step(self, action):
        result = observation, reward, terminated, _, info = self.env.step(action)
        row = [*observation["observation"], *action, reward, "is_success" in info, terminated]
        self.episodes[-1].append(row)
        return result


def collected(mode, size, horizon, seed):
    venv, one = batches.of(lambda: Logged(batches.Ragged()), size, mode), batches.Ragged()
    layout = describe_observations(one.observation_space, Keys())
    spec = EnvSpec(layout, describe_actions(one.action_space), horizon, "is_success")
    rng = np.random.default_rng(seed)
    collector, found = StepCollector(VectorPool(Batched(venv), spec), spec, her.Task(), rng), []
    for slots in collector.rounds(30 * size):
        collector.send(lambda seen, slots: spec.actions.random(rng, len(slots)), slots)
        ended, episodes = collector.receive()
        found += zip(ended, episodes or [], strict=True)
    return venv, spec, found


@given(
    st.sampled_from(AutoresetMode), st.integers(1, 4), st.sampled_from([3, 99]), st.integers(0, 99)
)
def test_its_episodes_are_those_of_its_single_environments(mode, size, horizon, seed):
    venv, _, found = collected(mode, size, horizon, seed)
    for slot, env in enumerate(venv.envs):
        ours = []
        for e in (episode for where, episode in found if where == slot):
            ends = (np.arange(len(e)) == len(e) - 1) & e.terminated
            steps = np.column_stack([e.ag[1:], e.u, e.r, e.success, ends]).tolist()
            ours.append([[*e.ag[0], *e.g[0]], *steps])
        theirs = [rows[: horizon + 1] for rows in env.episodes if len(rows) > 1]
        assert ours
        assert ours == theirs[: len(ours)]
        assert len(theirs) - len(ours) <= 1  # the one that is running


@given(st.integers(0, 99), st.integers(31, 90))
def test_a_batch_of_episodes_is_stored_as_each_would_be(seed, capacity):
    _, spec, found = collected(AutoresetMode.SAME_STEP, 3, 30, seed)
    episodes = [episode for _, episode in found]
    batch, dtype = Episodes.stack(episodes), row_type(spec)
    at_once, singly = EpisodeBuffer(dtype, capacity), EpisodeBuffer(dtype, capacity)
    at_once.add(to_rows(batch, dtype, batch.r > -0.5))
    for episode in episodes:
        singly.add(to_rows(episode, dtype, episode.r > -0.5))
    a, b = (x.rows(x.draw(np.random.default_rng(0), 50, 0.5)) for x in (at_once, singly))
    assert np.array_equal(a, b)
    assert np.array_equal(at_once.newest(capacity), singly.newest(capacity))


@pytest.mark.learning
@pytest.mark.parametrize("mode", AutoresetMode)
def test_fetch_reach_is_learned_in_each_mode(mode):
    def make():
        return batches.of(Registered("FetchReach-v4"), 4, mode)

    result = her.train(make, steps=10_000, n_cycles=10, stop_at_success=0.9, run_dir="run")
    assert result.last["test/success_rate"] >= 0.9
    assert her.evaluate("run", env="FetchReach-v4", episodes=20)["success_rate"] >= 0.8


@pytest.mark.learning
def test_subprocesses_of_gymnasiums_own_work_too():
    def make():
        kind = gym.vector.AsyncVectorEnv
        return batches.of(Registered("her/Point-v0"), 2, AutoresetMode.NEXT_STEP, kind)

    result = her.train(make, steps=10_000, n_cycles=10, stop_at_success=0.9, run_dir="run")
    assert result.last["test/success_rate"] >= 0.9


@pytest.mark.learning
def test_tensors_and_a_reward_function_given_apart():
    env = "env.id=batches:OnTorch-v0"
    assert "env.compute_reward=module:function" in refusal(command("train", env))
    assert "must be a function" in refusal(command("train", env, "env.compute_reward=os:system"))
    train("run", env, "env.compute_reward=batches:reward", "steps=10000", "stop_at_success=0.97")
    assert evaluate("run=run")["success_rate"] >= 0.9
    given = {"env.compute_reward": batches.reward, "replay_strategy": "none"}
    control = her.train(batches.OnTorch, steps=1000, settings=given, run_dir="control")
    assert control.last["test/success_rate"] < 0.5


def test_actions_are_of_the_observations_kind_whatever_the_info_holds():
    kinds = []

    class Chatty(gym.vector.VectorWrapper):
        def step(self, actions):
            kinds.append(type(actions))
            *rest, info = self.env.step(actions)
            return *rest, info | {"cost": torch.zeros(2)}

    batched = Batched(Chatty(batches.of(POINT, 2, NEXT)))
    batched.reset(seed=0)
    for _ in range(2):
        batched.step(np.zeros((2, 2), np.float32))
    assert kinds == [np.ndarray] * 2


@pytest.mark.slow
def test_a_resume_is_exact_between_episodes_and_says_so_if_not():
    settings = [*POINTS, *QUICK, "env.num_envs=5", "n_cycles=3"]  # an epoch is 30 steps of all
    train("whole", *settings, "steps=600")
    train("parts", *settings, "steps=300")
    assert "exactly" not in ok(command("train", "resume=parts", "steps=600")).stderr
    assert curve("parts") == curve("whole")
    ok(command("train", "resume=parts", "steps=650"))
    assert "it is a VectorEnv" in ok(command("train", "resume=parts", "steps=700")).stderr
    assert [len(episode) for episode in her.load_run("parts").episodes()][-5:] == [10] * 5
    ok(spawn("train", "resume=parts", "steps=1000", ranks=2))


@pytest.mark.slow
def test_updates_keep_their_share_of_the_steps_however_many_environments_there_are():
    last = train("run", *POINTS, "env.num_envs=200", "steps=7000", "n_cycles=100")[-1]
    assert (last["env_steps"], last["updates"]) == (7000, 1000 / 2)


@pytest.mark.parametrize(
    ("settings", "says"),
    [("agent=es", "a VectorEnv steps"), ("env.wrappers=[her.ext:Pixels]", "in a factory")],
)
def test_what_cannot_work_is_refused(settings, says):
    assert says in refusal(command("train", *POINTS, settings))


NEXT, SAME, OFF = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED
POINT, GOALS = Registered("her/Point-v0"), ("achieved_goal", "desired_goal")


def tripled():
    env = POINT()
    triple = lambda seen: {key: 3 * value for key, value in seen.items()}  # noqa: E731
    return gym.wrappers.TransformObservation(env, triple, env.observation_space)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: batches.Mislabelled(SAME, NEXT), "that step is an ordinary one"),
        (lambda: batches.Mislabelled(OFF, OFF), "ignores options"),
        (lambda: batches.Mislabelled(NEXT, "soon"), "NEXT_STEP, SAME_STEP or DISABLED"),
        (lambda: batches.Shifted(batches.of(POINT, 2, SAME), "observation"), "but not info"),
        (lambda: batches.Shifted(batches.of(POINT, 2, NEXT), *GOALS), "changes 'desired_goal'"),
        (lambda: batches.of(tripled, 2, NEXT), "TransformObservation changes the goals"),
        (lambda: gym.wrappers.vector.DictInfoToList(batches.of(POINT, 2, NEXT)), "DictInfoToList"),
    ],
)
def test_what_would_spoil_the_transitions_is_refused(make, says):
    with pytest.raises(her.HerError, match=says):
        her.train(make, steps=1)


@pytest.mark.slow
def test_ranks_that_cannot_share_a_cycle_evenly_update_equally_often():
    ok(spawn("train", *POINTS, "steps=3000", "n_test_rollouts=3", "run_dir=run", ranks=3))
    assert her.load_run("run").history[-1]["updates"] > 0


@pytest.mark.slow
def test_a_factory_may_make_more_environments_after_a_resume():
    her.train(lambda: batches.of(POINT, 2, NEXT), steps=200, run_dir="run")
    assert her.train(lambda: batches.of(POINT, 5, NEXT), steps=400, resume="run").env_steps >= 400


@pytest.mark.slow
def test_one_instance_cannot_serve_for_all():
    venv = batches.OnTorch()
    with pytest.raises(her.HerError, match="three independent"):
        her.train(lambda: venv, settings={"env.compute_reward": batches.reward})


def test_ranks_play_different_test_episodes():
    def goals_of(rank):
        parallel = SimpleNamespace(rank=rank, size=2, gather=lambda own: [own])
        venv, spec, _ = collected(NEXT, 4, 30, 0)
        pool, rng = VectorPool(Batched(venv), spec), np.random.default_rng(0)
        tester = test_worker.TestWorker(StepCollector(pool, spec, her.Task(), rng), parallel)
        episodes = tester.play(lambda seen: 0 * seen.g, 1000 + np.arange(20))
        return {tuple(episode.g[0]) for episode in episodes}

    assert len(goals_of(0) | goals_of(1)) == 20


def test_the_limit_given_to_make_vec_holds():
    gym.register("Silent-v0", vector_entry_point=batches.Silent, max_episode_steps=10)
    settings = {"env.compute_reward": batches.reward}
    make = lambda: gym.make_vec("Silent-v0", 2, max_episode_steps=25)  # noqa: E731
    assert her.train(make, steps=50, settings=settings, **FEW).last["train/length_max"] == 25


def in_numpy(achieved, desired, info):
    return (np.sum((achieved - desired) ** 2, axis=-1) <= 0.01).astype(float) - 1


@pytest.mark.parametrize("settings", [{}, {"env.compute_reward": in_numpy}])
@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_a_numpy_reward_serves_an_environment_that_gives_tensors(mode, settings):
    def make():
        venv = gym.make_vec("her.envs.builtin:her/Point-v0", 2, vectorization_mode=mode)
        return batches.AsTensors(venv)

    her.train(make, steps=100, settings=settings, run_dir="run", **FEW)
    assert her.load_run("run").history[-1]["updates"] > 0


SIGNALLED = """
import os, signal, gymnasium, her

class Signalling(gymnasium.vector.VectorWrapper):
    countdown = -1

    def step(self, actions):
        Signalling.countdown -= 1
        if Signalling.countdown == 0:  # the job has a process group of its own
            os.killpg(0, signal.SIGINT)
            os.killpg(0, signal.SIGTERM)
        return self.env.step(actions)

def make():
    return Signalling(gymnasium.make_vec("her.envs.builtin:her/Point-v0", 2, "async"))

def on_test(row):
    Signalling.countdown = 5

result = her.train(make, steps=900, n_cycles=2, n_test_rollouts=2, run_dir="run", on_test=on_test)
print(result.signal, result.env_steps < 400)
"""


@pytest.mark.slow
def test_signals_to_the_whole_job_spare_gymnasiums_subprocesses():
    Path("job.py").write_text(SIGNALLED)
    words = [sys.executable, "job.py"]
    job = subprocess.run(words, capture_output=True, text=True, timeout=120, start_new_session=True)
    assert ok(job).stdout.endswith("2 True\n")
    assert her.load_run("run").episodes()
