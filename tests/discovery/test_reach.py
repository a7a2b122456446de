"""How near an effector must be to move an object."""

import numpy as np
import pytest
from helpers import problem

from her.discovery.axes import Axis, contacts, onsets
from her.discovery.guide import _along_axes
from her.discovery.movement import TaskScale
from her.discovery.reach import find_reach
from her.discovery.steps import Steps
from her.replay.buffer import row_type, to_rows


def reach_in(episodes):
    """The gripper of FetchSlide heads for the puck, with much noise."""
    read, rng = problem("FetchSlide-v4"), np.random.default_rng(0)

    def act(seen, slots):
        towards = np.pad(seen.ag - seen.o[:, :3], ((0, 0), (0, 1))) * 6
        return (towards + rng.normal(0, 0.6, towards.shape)).clip(-1, 1)

    played = read.collector(read.pool(1, workers=0)).collect_episodes(act, episodes)
    windows = [to_rows(episode, row_type(read.spec)) for episode in played]
    return find_reach(Steps(windows, TaskScale(radii=[0.05] * 3, episode_length=50))), played


@pytest.mark.slow
def test_the_gripper_and_its_reach_are_found_and_slides_are_left_out():
    reach, episodes = reach_in(90)
    assert (reach.effector, reach.target) == ([0, 1, 2], [25, 26, 27])
    assert reach.radius == pytest.approx(0.07, abs=0.015)
    left_out = np.concatenate([~reach.decisions(vars(episode))[:-1] for episode in episodes])
    apart = np.concatenate([np.linalg.norm(episode.o[:-1, 6:9], axis=1) for episode in episodes])
    assert left_out.mean() > 0.05
    assert apart[left_out].min() > 0.05


def test_a_few_contacts_are_not_enough():
    assert reach_in(5)[0] is None


@pytest.mark.slow
def test_the_steps_in_which_a_puck_only_slides_are_no_contacts():
    episodes, scale = reach_in(30)[1], TaskScale(radii=[0.05] * 3, episode_length=50)
    dtype = row_type(problem("FetchSlide-v4").spec)
    steps = Steps([to_rows(episode, dtype) for episode in episodes], scale)
    is_apart = np.linalg.norm(steps.after[:, 6:9], axis=1) > 0.09
    assert is_apart[onsets(steps, 25)].mean() > 0.2
    assert is_apart[contacts(steps, [25])].mean() < 0.1


@pytest.mark.slow
def test_a_guide_takes_no_fitted_slope_from_a_single_push():
    episodes, scale = reach_in(12)[1], TaskScale(radii=[0.05] * 3, episode_length=50)
    dtype = row_type(problem("FetchSlide-v4").spec)
    steps = Steps([to_rows(episode, dtype) for episode in episodes], scale)
    contact = contacts(steps, [25, 26])
    wild = Axis(1, np.array([1, 7]), 26, np.zeros(2), np.full(2, 14.0), slope_is_sure=False)
    found = _along_axes(steps, [wild], contact[:1], share=0.4)
    assert found.slope[found.action.index(1)] == {1: 1, 7: 0}[found.entry[found.action.index(1)]]
