"""Learning from images, and all that a run stores of them."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from helpers import (
    QUICK,
    assert_resumes_in_new_processes,
    evaluate,
    her,
    ok,
    train,
    train_each,
)

from her import HerError, load_policy, load_run
from her import train as train_from_python

BRIEF = [*QUICK, "batch_size=8", "n_batches=2", "env.workers=0"]
RIG, GOALS = "env.id=cameras:Rig-v0", "env.id=her/PictureGoals-v0"


@pytest.mark.learning
def test_the_picture_is_learned_from_and_a_blank_one_is_not():
    env = "env.id=her/PixelPoint-v0"
    last = train("run", env, "steps=8000", "n_cycles=5", "stop_at_success=0.9")[-1]
    assert last["test/success_rate"] >= 0.9
    control = f"steps={last['env_steps']:.0f}", "n_cycles=1000", "n_test_rollouts=50"
    assert train("blank", env, *control, "env.kwargs.blank=true")[-1]["test/success_rate"] < 0.3
    assert evaluate("run=run", "env.kwargs.blank=true")["success_rate"] < 0.2


@pytest.mark.learning
def test_goals_that_are_pictures_are_learned_with_hindsight():
    train("run", GOALS, "steps=20000", "stop_at_success=0.95")
    assert evaluate("run=run")["success_rate"] >= 0.85
    train("untrained", GOALS, "steps=1")
    assert evaluate("run=untrained")["success_rate"] < 0.2


@pytest.mark.learning
def test_single_pixels_that_matter_are_neither_convolved_nor_shifted():
    train("run", "env.id=cameras:Lamps-v0", "steps=15000", "n_cycles=10", "stop_at_success=0.9")
    run = load_run("run")
    assert (run.settings["image_encoder"]["name"], run.settings["image_shift"]) == ("linear", 0)
    assert run.history[-1]["test/success_rate"] >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("env", "ranks", "workers"), [(RIG, 1, 1), (GOALS, 2, 0)])
def test_a_resume_is_exact(env, ranks, workers):
    settings = [env, *BRIEF, f"env.workers={workers}", "buffer_size=120", "agent=sac"]
    assert_resumes_in_new_processes(*settings, stop=400, steps=600, ranks=ranks)
    train_each(["resume=parts", "steps=800"], ranks=3 - ranks)


def test_episodes_that_span_segments_come_back_with_their_frames(monkeypatch):
    monkeypatch.setattr("her.training.checkpoints.PIECE_BYTES", 3000)
    train("run", "env.id=cameras:Odometer-v0", *BRIEF, "steps=100", "buffer_size=30")
    episodes = load_run("run").episodes()
    assert len(episodes) == 5
    for episode in episodes:
        assert [episode.frames[key].max() for key in episode.o[:, -1]] == list(range(7))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [[RIG], [GOALS], [RIG, "frame_stack=1", "image_encoder=cameras:Pooled"]]
)
def test_the_exported_policy_takes_raw_frames_and_matches_ours(settings):
    train("run", *settings, *BRIEF, "steps=200")
    ok(her("export", "run", "--out", "policy.onnx"))
    session, policy = onnxruntime.InferenceSession("policy.onnx"), load_policy("run")
    env, actions = gym.make(settings[0].removeprefix("env.id=")), []
    for seed in range(2):
        seen = [env.reset(seed=seed)[0]] * 3
        policy.reset()
        for _ in range(4):
            given = {}
            for each in session.get_inputs():
                stack = np.array([[observation[each.name] for observation in seen[-3:]]])
                given[each.name] = stack if len(each.shape) == stack.ndim else stack[:, -1]
            assert np.uint8 in [array.dtype for array in given.values()]
            actions.append(policy(seen[-1]))
            assert np.allclose(session.run(None, given)[0][0], actions[-1], atol=1e-4)
            seen.append(env.step(np.array([1.0, -1.0]))[0])
    assert np.std(actions, axis=0).min() > 1e-3
    assert np.isfinite(load_run("run").q(seen[-1], actions[-1]))


@pytest.mark.slow
def test_a_row_of_a_batch_acts_as_a_policy_of_its_own_would():
    """With dropout and batch statistics in the encoder, and episodes that begin at other times."""
    train("run", "env.id=her/PixelPoint-v0", *BRIEF, "image_encoder=cameras:Noisy", "steps=200")
    both, kept, begun = (load_policy("run") for _ in range(3))
    env = gym.make("her/PixelPoint-v0")
    for seed in range(3):
        seen = env.reset(seed=seed)[0]
        both.reset([False, True])
        begun.reset()
        actions = both({key: np.stack([value] * 2) for key, value in seen.items()})
        assert np.allclose(actions, [kept(seen), begun(seen)], atol=1e-5)
    assert not np.allclose(*actions, atol=1e-4)


def test_a_wrapper_that_changes_goal_images_is_refused():
    def dimmed():
        env = gym.make("her.envs.builtin:her/PictureGoals-v0")
        dim = lambda seen: {key: image // 2 for key, image in seen.items()}  # noqa: E731
        return gym.wrappers.TransformObservation(env, dim, env.observation_space)

    with pytest.raises(HerError, match="changes or stacks the image"):
        train_from_python(dimmed, steps=1)


@pytest.mark.slow
def test_a_dataset_keeps_every_pixel_and_is_trained_on():
    import minari

    train("run", RIG, *BRIEF, "steps=100")
    ok(her("dataset", "run=run", "out=rig-v0"))
    stored, written = load_run("run").episodes()[0], minari.load_dataset("rig-v0")[0]
    colour = [stored.frames[key] for key in stored.o[:, 4]]  # two numbers, and a stack of three
    assert np.array_equal(written.observations["colour"], colour)
    assert train("offline", RIG, *BRIEF, "dataset=rig-v0", "steps=4")[-1]["updates"] == 4
    train("shown", RIG, *BRIEF, "demos=rig-v0", "steps=100", "init_from=run", "agent=td3")


@pytest.mark.slow
def test_the_wrapper_hides_the_state_of_what_it_renders():
    train("run", "env=fetch_reach_pixels", *BRIEF, "env.max_path_length=3", "steps=50")
    policy = load_policy("run")
    (episode, *_), rng = load_run("run").episodes(), np.random.default_rng(0)
    pixels = np.moveaxis(episode.frames[episode.o[0, 0]], 0, -1)
    assert pixels.shape == (48, 48, 3)
    assert pixels.std() > 10

    def act(**changes):
        policy.reset()
        goals = {"achieved_goal": episode.ag[0], "desired_goal": episode.g[0]}
        return policy({"pixels": pixels, **goals} | changes)

    assert np.array_equal(act(), act(achieved_goal=rng.random(3)))
    assert not np.array_equal(act(), act(pixels=pixels[::-1]))


@pytest.mark.slow
def test_a_lanro_task_runs_from_pixels_and_sentences():
    env = "env.id=her.envs.lanro:PandaNLReach2PixelEgo-v0"
    train("run", env, "task=language", *BRIEF, "env.max_path_length=3", "steps=100")
    assert load_policy("run").module.spec.observations.images[0].shape == (84, 84, 3)
    assert load_run("run").history[-1]["train/critic_loss"] > 0
