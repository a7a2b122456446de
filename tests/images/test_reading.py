"""Recognising images, and keeping each once."""

import gc
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from helpers import her, ok, problem, random_episodes, refusal
from hypothesis import given
from hypothesis import strategies as st

from her.core.errors import HerError
from her.core.frames import Frames, find
from her.envs.spaces import Keys, describe_observations
from her.nn.vision import shifted
from her.replay.buffer import EpisodeBuffer, row_type, to_rows


def entry_of(shape, dtype, **keys):
    space = spaces.Box(0, 255, shape, dtype)
    return describe_observations(space, Keys(frame_stack=3, **keys)).o[0]


@pytest.mark.parametrize(
    ("shape", "dtype", "frame", "stack"),
    [
        ((64, 48, 3), np.uint8, (3, 64, 48), 3),
        ((3, 64, 48), np.uint8, (3, 64, 48), 3),
        ((32, 32), np.uint16, (1, 32, 32), 3),
        ((40, 40, 1), np.float32, (1, 40, 40), 3),
        ((4, 20, 30, 3), np.uint8, (12, 20, 30), 1),  # the environment has stacked them
    ],
)
def test_an_image_is_recognised_and_read_back_as_it_was(shape, dtype, frame, stack):
    entry, held = entry_of(shape, dtype), Frames()
    assert (entry.frame_shape, entry.stack) == (frame, stack)
    images = np.random.default_rng(0).integers(256, size=(2, *shape)).astype(dtype)
    keys = entry.read(images, (2,), held)
    assert keys.shape == (2, stack)
    assert held.nbytes == images.nbytes
    assert np.array_equal(entry.unflatten(keys), images)


def test_tables_stay_numbers_unless_they_are_named():
    assert not entry_of((20, 20), np.float32).is_image
    assert not entry_of((15, 100), np.uint8).is_image
    assert entry_of((8, 8), np.float32, images=("observation",)).is_image
    assert entry_of((32, 32, 3), np.uint8, images=()).width == 3072
    with pytest.raises(HerError, match="limit is 512 pixels"):
        entry_of((480, 640, 3), np.uint8)
    assert entry_of((80, 80, 64), np.uint8).frame_shape == (64, 80, 80)
    with pytest.raises(HerError, match="limit is 64 channels"):
        entry_of((80, 80, 65), np.uint8, images=("observation",))


def test_frames_share_an_index_only_if_they_are_equal_and_live_as_long_as_they_are_held():
    frame, first, second = np.arange(4, dtype=np.uint8).reshape(1, 2, 2), Frames(), Frames()
    index = first.add(frame)
    assert second.add(frame.copy()) == index
    others = [frame.reshape(1, 4, 1), frame.view(np.int8), frame + 1]
    assert [second.add(other) - index for other in others] == [1, 2, 3]
    assert second[index] is first[index]
    sent = pickle.dumps(first)
    del first, second
    with pytest.raises(HerError, match="No image has the index"):
        find(np.array([index]), (1, 2, 2), "uint8")
    arrived = pickle.loads(sent)
    assert arrived.new_indices == {index: index + 4}
    assert np.array_equal(arrived[index + 4], frame)


@pytest.mark.parametrize(
    ("repeat", "decisions"),
    [(1, [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5], [4, 5, 6]]),
     (2, [[0, 0, 0], [0, 0, 2], [0, 2, 4], [2, 4, 6]])],
)  # fmt: skip
def test_a_stack_has_the_last_decisions_of_its_own_episode(repeat, decisions):
    read = problem("cameras:Odometer-v0", **{"env.action_repeat": repeat})
    for episode in random_episodes(read, 2):
        shown = [[episode.frames[key][0, 0, 0] for key in row] for row in episode.o[::repeat]]
        assert shown == decisions
        assert len(episode.frames) == 7


def test_the_buffer_holds_the_frames_of_its_episodes_and_no_others():
    read = problem("her/PictureGoals-v0")
    buffer = EpisodeBuffer(row_type(read.spec), 50, read.spec.observations)
    episodes = random_episodes(read, 3)
    first, *_, last = [episode.ag[5] for episode in episodes]
    for rows in [to_rows(episode, buffer.dtype) for episode in episodes]:
        buffer.add(rows)
    del episodes
    gc.collect()
    assert len(buffer.frames_of(buffer.newest(50))) <= 2 * (21 + 1)  # o and ag show the same
    assert find(last, (1, 24, 24), "uint8").any()
    with pytest.raises(HerError):
        find(first, (1, 24, 24), "uint8")


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(-5, 5)), min_size=1, max_size=4))
def test_a_shift_moves_all_channels_and_repeats_the_edge(offsets):
    images = np.arange(len(offsets) * 2 * 3 * 4).reshape(-1, 2, 3, 4)
    moved = shifted(images, np.array(offsets))
    for n, c, y, x in np.ndindex(images.shape):
        source = np.clip(y + offsets[n][0], 0, 2), np.clip(x + offsets[n][1], 0, 3)
        assert moved[n, c, y, x] == images[n, c][source]


def test_check_says_how_each_camera_is_read():
    said = " ".join(ok(her("check", "env.id=cameras:Rig-v0")).stdout.split())
    assert "observation 2 numbers from observation" in said
    assert "colour 24 high and 20 wide, 3 channels, first, uint8; the last 3 frames" in said
    assert "depth 48 high and 48 wide, one channel, float32" in said
    assert "image_encoder=linear" not in said


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("env.id=cameras:Rig-v0 env.kwargs.fault=scaled", "do not fit uint8"),
        ("env.id=cameras:Rig-v0 env.kwargs.fault=sky", "Clip a depth image"),
        ("env.id=cameras:Rig-v0 env.image_keys=[color]", "names 'color'"),
        ("env.id=cameras:Rig-v0 image_encoder=cameras:Unflattened", "one row of features"),
        ("env.id=cameras:Odometer-v0 task=rnd", "has only images"),
        ("env.id=her/PictureGoals-v0 planner=graph", "the goals are images"),
        ("env.id=her/PictureGoals-v0 goal_noise=0.1", "the goals are images"),
        ("env.id=her/PictureGoals-v0 task.dense_scale=1", "the goals are images"),
        ("env.id=her/PixelPoint-v0 planner=graph", "sees_achieved_goal=true"),
        ("env=bit_flip env.wrappers=[her.ext:Pixels]", "cannot render"),
    ],
)
def test_what_cannot_work_is_refused(settings, says):
    assert says in refusal(her("train", *settings.split()))
