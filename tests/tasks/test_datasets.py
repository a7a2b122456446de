import functools
import importlib
import json
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import odd_toys
import pytest
import toys
from gymnasium.envs.registration import EnvSpec
from helpers import QUICK, curve, her, ok, problem, random_episodes, refusal, train

from her import HerError, Task
from her.app.assemble import make_algorithm
from her.app.recorded import recorded_episodes
from her.envs.make import Registered
from her.store.datasets import read_dataset, write_dataset
from her.store.origin import difference, origin_of
from her.tasks.distance import DistanceTask
from her.tasks.recorded import under_task


def record(env_id, change=lambda episode: episode, **settings):
    """Three random episodes as `data-v0`."""
    read = problem(env_id, **settings)
    episodes = [change(episode) for episode in random_episodes(read, 3)]
    write_dataset("data-v0", episodes, read.spec, read.env, "test")


def forget(*keys):
    file = Path("minari/data-v0/data/metadata.json")
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k not in keys})
    )


@pytest.mark.parametrize("env_id", ["toys:SkewedActions-v0", "toys:Collisions-v0", "CartPole-v1"])
def test_episodes_survive_a_dataset(env_id):
    read = problem(env_id)
    episodes = random_episodes(read, 3)
    write_dataset("data-v0", episodes, read.spec, read.env, "test")
    for ours, back in zip(
        episodes, read_dataset("data-v0", read.spec, read.env).episodes, strict=True
    ):
        for name in vars(ours).keys() - {"numbers"}:  # those are only logged
            value = getattr(ours, name)
            np.testing.assert_allclose(getattr(back, name), value, atol=1e-6, err_msg=name)


def test_minari_opens_a_runs_experience_without_the_tasks_additions():
    train("run", "env=point", "task=diayn", *QUICK, "steps=240")
    ok(her("dataset", "run=run", "out=point/skills-v0"))
    dataset = minari.load_dataset("point/skills-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (6, 180)
    assert dataset[0].observations["desired_goal"].shape == (31, 2)
    assert set(dataset[0].rewards) <= {-1, 0}
    assert dataset.recover_environment().spec.id == "her/Point-v0"
    assert "never overwritten" in refusal(her("dataset", "run=run", "out=point/skills-v0"))


@pytest.fixture
def collected():
    """Random play, recorded by Minari's own collector."""
    env = minari.DataCollector(Registered("her/Point-v0")(), record_infos=False)
    env.action_space.seed(0)
    for seed in range(100):
        env.reset(seed=seed)
        for t in range(30):
            action = env.action_space.sample() if t % 3 == 0 else action  # noqa: F821
            env.step(action)
    with pytest.warns(UserWarning, match="is set to None"):
        env.create_dataset("random-v0")


@pytest.mark.learning
@pytest.mark.usefixtures("collected")
def test_offline_training_from_minaris_collector():
    common = "env=point", "dataset=random-v0", "steps=1000", "bc_alpha=50", "n_cycles=20"
    goals, distance = (
        train("goals", *common)[-1],
        train("distance", *common, "task=distance", "task.threshold=0.2")[-1],
    )
    cloned = train("control", *common, "bc_alpha=1e-6", "replay_strategy=none", "steps=300")[-1]
    assert (goals["env_steps"], goals["updates"]) == (0, 1000)
    assert min(goals["test/success_rate"], distance["test/success_rate"]) >= 0.8
    assert cloned["test/success_rate"] <= 0.2


@pytest.mark.slow
@pytest.mark.usefixtures("collected")
def test_offline_training_resumes_and_misfits_are_named():
    common = "env=point", "dataset=random-v0", *QUICK
    train("whole", *common, "steps=16"), train("parts", *common, "steps=8")
    assert "Finished at 16 updates" in ok(her("train", "resume=parts", "steps=16")).stdout
    assert curve("parts") == curve("whole")
    assert "Its actions are Box" in refusal(her("train", "env=fetch_reach", "dataset=random-v0"))
    wrong = refusal(her("train", "env.id=PointMaze_UMaze-v3", "dataset=random-v0"))
    assert "'observation' has shape (2,), the environment's (4,)" in wrong

    file = Path("minari/random-v0/data/metadata.json")
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "action_space"})
    )
    assert "does not state its spaces" in refusal(her("train", *common))


def test_recorded_episodes_are_split_where_the_task_would_end_them():
    parts = list(
        under_task(
            five_steps(),
            DistanceTask(DistanceTask.Settings(entries=[1], point=[2], threshold=0.5)),
            seed=0,
        )
    )
    assert [part.task_r.tolist() for part in parts] == [[-1, 0], [-1, -2, -3]]
    assert [part.o[:, 1].tolist() for part in parts] == [[0, 1, 2], [2, 3, 4, 5]]


def test_demonstrations_fill_their_share_of_each_batch():
    read = problem("her/Point-v0")
    marked = read.collector(read.pool(1, 0)).collect_episodes(lambda *_: [[0.25, 0.25]], 2)
    write_dataset("demos-v0", marked, read.spec, read.env, "test")
    algorithm = make_algorithm(problem("her/Point-v0", demos="demos-v0", batch_size=16))
    algorithm.cycle(1000), algorithm.cycle(1000)
    for drawn in algorithm.batches(3).take(3).transitions.split(3):
        assert (drawn.u == 0.25).all(dim=1).tolist() == [False] * 14 + [True] * 2


def five_steps():
    read = problem("toys:Counter-v0")
    return read.collector(read.pool(1, 0)).collect_episodes(lambda *_: [[0.0]], [3])[0]


def test_recorded_episodes_are_cut_at_the_tasks_time_limit():
    parts = list(
        under_task(
            five_steps(),
            DistanceTask(
                DistanceTask.Settings(entries=[1], point=[9], threshold=0.5, time_limit=2)
            ),
            seed=0,
        )
    )
    assert [part.o[:, 1].tolist() for part in parts] == [[0, 1, 2], [2, 3, 4], [4, 5]]
    assert [part.terminated for part in parts] == [False, False, True]


def test_a_task_that_truncates_counts_each_parts_steps_from_one():
    class Hurry(Task):
        def rewrite(self, before, step, t):
            return step._replace(task_r=-1.0 * t, truncated=t == 3)

    parts = list(under_task(five_steps(), Hurry(), seed=0))
    assert [part.task_r.tolist() for part in parts] == [[-1, -2, -3], [-1, -2]]


@pytest.mark.parametrize("out", ["./demos-v0", "./sets/demos-v0", "../demos-v0"])
def test_a_dataset_at_a_relative_path(out, monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    train("run", "env=point", *QUICK, "steps=1")
    ok(her("dataset", "run=run", "episodes=2", f"out={out}"))
    assert [len(episode) for episode in recorded_episodes(problem("her/Point-v0"), out)] == [30, 30]
    assert not list(Path(out).parent.glob(".*"))


@pytest.mark.parametrize("use", ["dataset", "demos"])
def test_a_dataset_from_another_maze_is_refused_unless_the_user_insists(use):
    record("her/Point-v0")
    words = "env=point_maze", f"{use}=data-v0", *QUICK, "steps=4"
    assert (
        "The dataset data-v0, recorded in her/Point-v0, cannot be used. This run's environment is "
        "another, her/PointMaze-v0. Train in the dataset's environment, or add check_dataset=false"
    ) in refusal(her("train", *words))
    train("run", *words, "check_dataset=false")


@pytest.mark.parametrize("written_by", ["her", "minari"])
def test_mazes_and_rewards_that_differ_only_in_arguments(written_by):
    record("PointMaze_UMaze-v3", **{"env.max_path_length": 5, "env.kwargs": {"reset_target": True}})
    if written_by == "minari":
        forget("her_env")
    read = lambda env_id: recorded_episodes(problem(env_id), "data-v0")  # noqa: E731
    assert len(read("PointMaze_UMaze-v3")) == 3
    with pytest.raises(
        HerError, match=r"recorded in PointMaze_UMaze-v3, .* Its maze_map is \[\[1,1"
    ):
        read("PointMaze_Medium-v3")
    with pytest.raises(HerError, match=r'reward_type is "sparse", .*UMazeDense-v3 is "dense"'):
        read("PointMaze_UMazeDense-v3")


def test_environments_are_told_apart_by_their_class_and_arguments():
    words = Registered("her/LanguageReach-v0")
    assert difference(origin_of(words(objects=3, render_mode="rgb_array")), words()) is None
    assert "Its held_out is true" in difference(origin_of(words(held_out=True)), words())
    assert difference(origin_of(gym.make("Long-v0")), gym.make("Reach-v0")) is None
    assert difference(origin_of(toys.Reach()), gym.make("Reach-v0")) is None
    assert "another, toys:Tiny" in difference(origin_of(toys.Reach()), toys.Tiny())


@pytest.mark.parametrize("bind", [functools.partial, lambda env, every: lambda: env(every)])
def test_arguments_in_an_entry_point_tell_environments_apart(bind):
    specs = (EnvSpec(f"Puck{n}-v0", bind(odd_toys.Puck, every=n)) for n in (1, 2))
    one, two = map(gym.make, specs)
    assert difference(origin_of(one), one) is None
    assert "Puck2-v0" in difference(origin_of(one), two)


def test_dense_rewards_are_refused_even_from_an_unnamed_environment():
    record("her/Point-v0", lambda episode: replace(episode, r=np.full(30, -0.25)))
    forget("her_env", "env_spec")
    said = "not the sparse ones of her/Point-v0: it has -0.25 for a step that earns -1 here"
    assert said in refusal(her("train", "env=point", "dataset=data-v0"))
    # The distance task has no use for them.
    accepted = ok(her("train", "env=point", "task=distance", "dataset=data-v0", *QUICK, "steps=4"))
    assert "does not name its environment" in accepted.stderr


@pytest.mark.parametrize(
    "name", ["Collisions", "EndsOnSuccess", "Dense", "FarAndLarge", "MovingGoal", "Rescaled"]
)
def test_an_environments_own_rewards_are_accepted(name):
    record(f"toys:{name}-v0")
    assert len(recorded_episodes(problem(f"toys:{name}-v0"), "data-v0")) == 3


def test_a_dataset_with_other_word_numbers_is_refused():
    record("her/LanguageReach-v0", task="language")
    words = ["the", "reach", "red", "green", "blue", "cube", "ball", "cone"]
    read = problem("her/LanguageReach-v0", "language", **{"task.vocabulary": words})
    with pytest.raises(HerError, match=r"Set task.vocabulary=\[reach,the,red,"):
        recorded_episodes(read, "data-v0")


def test_an_arrow_dataset_is_read_and_a_missing_reader_is_named(monkeypatch):
    env = minari.DataCollector(Registered("her/Point-v0")(), data_format="arrow")
    env.reset(seed=0)
    positions = [env.step(np.float32([0.1, 0]))[0]["observation"] for _ in range(30)]
    with pytest.warns(UserWarning, match="is set to None"):
        env.create_dataset("arrow-v0")
    (episode,) = recorded_episodes(problem("her/Point-v0"), "arrow-v0")
    assert episode.o[1:] == pytest.approx(np.array(positions), abs=1e-6)

    monkeypatch.delitem(sys.modules, "minari.dataset._storages.arrow_storage")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "[datasets]" in refusal(her("train", "env=point", "dataset=arrow-v0"))


def test_the_extra_has_what_minari_download_needs():
    assert importlib.import_module("minari.storage.remotes.huggingface").HuggingFaceStorage
