"""Environments as users write them are learned from their id alone, or refused with a reason."""

import gymnasium as gym
import numpy as np
import pytest
import toys
from helpers import QUICK, batch, her, ok, problem, random_episodes, refusal, train

import her as library
from her.app.assemble import make_algorithm
from her.core.data import Episodes
from her.replay.buffer import EpisodeBuffer, row_type
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.training.experience import store

LEARNABLE = [
    *("OneGoalOnly", "WrongOnBatches", "Collisions", "EndsOnSuccess", "TruncatesItself", "Long"),
    *("SkewedActions", "ReusesArrays", "FarAndLarge", "Tiny", "Dense", "MovingGoal"),
    *("Rescaled", "TerminatesOnTime", "DenseWithoutKey"),
]


@pytest.mark.learning
@pytest.mark.parametrize("name", LEARNABLE)
def test_general_settings_learn(name):
    """The control takes as many steps in the same environment, and learns nothing."""
    env = f"env.id=toys:{name}-v0"
    last = train("run", env, "steps=10000", "stop_at_success=0.9", "n_cycles=5")[-1]
    assert last["test/success_rate"] >= 0.9
    assert last["test/episodes"] >= 20
    frozen = "agent.lr=1e-9", "n_batches=1", "n_cycles=1000", "n_test_rollouts=30"
    (control,) = train("control", env, f"steps={last['env_steps']:.0f}", *frozen)
    if np.isnan(control["test/success_rate"]):  # too few episodes have ended at a goal to tell
        assert control["test/length"] > 1.5 * last["test/length"]
    else:
        assert control["test/success_rate"] <= 0.3


def relabelled(env_id, episodes=60, n=3000):
    read = problem(env_id)
    buffer, played = EpisodeBuffer(row_type(read.spec), 10_000), random_episodes(read, episodes)
    # A termination on the very last step reads as the time limit, which TerminatesOnTime covers.
    played = [e for e in played if not (e.terminated and len(e) == read.spec.episode_length)]
    read.task.observe(played)
    store(Episodes.stack(played), read.task, buffer)
    sampler = Sampler(Hindsight(real_share=0.1), read.task.score, read.gamma)
    return read, *sampler(buffer, n, np.random.default_rng(0))


@pytest.mark.parametrize(
    "name",
    [
        "OneGoalOnly",
        "WrongOnBatches",
        "ReusesArrays",
        "FarAndLarge",
        "Rescaled",
        "TerminatesOnTime",
    ],
)
def test_rewards_are_right_on_batches(name):
    read, drawn, _ = relabelled(f"toys:{name}-v0")
    assert np.array_equal(drawn.r, read.env.unwrapped.near(drawn.ag2, drawn.g) - 1.0)
    assert 0.05 < (drawn.r == 0).mean() < 0.6


def test_a_term_from_info_survives_relabelling():
    read, drawn, _ = relabelled("toys:Collisions-v0")
    collided = np.abs(drawn.ag2).max(axis=1) == 1
    assert (collided & drawn.relabelled).any()
    assert np.array_equal(drawn.r, read.env.unwrapped.near(drawn.ag2, drawn.g) - 1.0 - 2 * collided)


def test_success_ends_for_the_new_goal_and_a_crash_for_any():
    read, drawn, discount = relabelled("toys:EndsOnSuccess-v0", episodes=400, n=30_000)
    won = read.env.unwrapped.near(drawn.ag2, drawn.g)
    crashed = (drawn.ag2[:, 0] == 1) & (drawn.success == 0)
    assert (crashed & drawn.relabelled).any()
    assert ((drawn.success == 1) & ~won).any()
    assert np.array_equal(discount == 0, won | crashed)
    # The penalty of 5, and -1 for ever after: 0.9 / (1 - 0.9).
    assert drawn.r == pytest.approx(won - 1.0 - crashed * (5 + 9))


def test_a_dense_reward_is_scaled_or_made_sparse():
    drawn = batch(3, g=[[0.0, 0], [3, 4], [30, 40]])
    dense = problem("toys:Dense-v0").task
    assert dense.score(drawn).r * -dense.profile.typical == pytest.approx([0, -5, -50])
    assert problem("toys:Dense-v0", **{"task.sparse_at": -15}).task.score(drawn).r.tolist() == [
        0,
        0,
        -1,
    ]


def test_a_rare_penalty_lifts_the_bound_on_values():
    read = problem("toys:Reach-v0")
    (episode,) = random_episodes(read, 1)
    read.task.observe([episode])
    assert read.task.reward_range == (-1, 0)
    episode.r[np.argmin(episode.r)] -= 100
    read.task.observe([episode])
    assert read.task.reward_range == (-np.inf, 0)


def test_pens_rewards_equal_its_row_by_row_ones():
    read, drawn, _ = relabelled("HandManipulatePen-v1", episodes=2, n=400)
    compute = read.env.unwrapped.compute_reward
    by_row = [compute(a, g, {}) for a, g in zip(drawn.ag2.copy(), drawn.g.copy(), strict=True)]
    assert drawn.r.tolist() == by_row
    assert compute(drawn.ag2.copy(), drawn.g.copy(), {}).tolist() != by_row


def test_updates_wait_for_a_finished_episode():
    algorithm = make_algorithm(problem("toys:Long-v0", n_batches=2))
    updates = [(algorithm.cycle(10**6), algorithm.updates)[1] for _ in range(6)]
    assert updates == [0, 0, 0, 0, 2, 4]


def test_keys_can_be_named_and_observations_nested():
    def renamed():
        env = gym.make("Reach-v0")
        box, mode = env.observation_space["observation"], gym.spaces.Discrete(3, start=1)
        space = gym.spaces.Dict(arm=gym.spaces.Dict(xy=box, mode=mode), at=box, to=box, junk=box)
        return gym.wrappers.TransformObservation(env, rename, space)

    def rename(seen):
        here, goal = seen["observation"], seen["desired_goal"]
        return {"arm": {"xy": here, "mode": 2}, "at": here, "to": goal, "junk": here * np.nan}

    keys = {"env.observation_keys": ["arm"], "env.goal_key": "to", "env.achieved_key": "at"}
    library.train(renamed, steps=100, run_dir="run", settings=keys, verbose=False)
    layout = library.load_policy("run")._actor.spec.observations
    seen = layout.read(rename({"observation": np.array([5.0, 6]), "desired_goal": np.zeros(2)}))
    assert sorted(seen.o.tolist()) == [0, 0, 1, 5, 6]


@pytest.mark.parametrize(
    ("env_id", "reason"),
    [
        ("toys:IgnoresArguments-v0", "reads or changes the environment's state"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(env_id, reason, tmp_path):
    assert reason in refusal(her("train", f"env.id={env_id}"))
    assert not list(tmp_path.iterdir())


def test_a_missing_reward_function_is_named():
    model = toys.Reach()

    class Unrewarded(gym.Env):
        observation_space, action_space = model.observation_space, model.action_space

        def reset(self, *, seed=None, options=None):
            return model.reset(seed=seed)

        def step(self, action):
            return *model.step(action)[:3], True, {}

    with pytest.raises(library.HerError, match="no compute_reward"):
        library.train(Unrewarded)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "says"),
    [
        (
            "Reach",
            ["20 steps", "info['is_success']", "agrees with itself", "seeding         repeats"],
        ),
        ("WrongOnBatches", ["problem: compute_reward gives wrong values on batches", "axis=-1"]),
        ("Unseeded", ["problem: The same seed", "super().reset(seed=seed)"]),
        ("TruncatesItself", ["15 steps", "truncates itself", "info['success']"]),
        ("FarAndLarge", ["sparse: 100 at the goal, 5 away", "no key in info"]),
        ("EndsOnSuccess", ["success ends an episode"]),
    ],
)
def test_check_says_how_an_environment_is_read(name, says, monkeypatch):
    monkeypatch.setattr("toys.EndsOnSuccess.radius", 0.4)  # so that random play meets a success
    report = ok(her("check", f"env.id=toys:{name}-v0")).stdout
    assert [text for text in says if text not in report] == []
    assert ("problem" in report) == any("problem" in text for text in says)


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["env.render=true", "video_every=1"])
def test_training_outlives_a_failure_to_render(choice):
    result = ok(her("train", "env.id=toys:Faulty-v0", "steps=300", *QUICK, choice))
    assert result.stderr.count("no graphics here") == 1
    assert "Finished at 300 steps" in result.stdout
