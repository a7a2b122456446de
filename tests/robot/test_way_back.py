"""Without resets, exploration is led back to where the object was last touched."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import labelled_episode

from her.discovery.way_back import WayBack


class Gantry:
    """Actions move the last two entries by a tenth, crosswise and a step late. Entry 0 is noise."""

    def __init__(self, resets=False):
        self.rng, self.resets = np.random.default_rng(0), resets
        self.place, self.ag = np.zeros(2), np.zeros(2)

    def episode(self, touches_at=None):
        u = self.rng.uniform(-1, 1, (60, 2))
        moves = 0.1 * np.vstack([np.zeros((2, 2)), u[:-1, ::-1]])
        places = self.place + np.cumsum(moves, axis=0)
        ag = np.tile(self.rng.normal(size=2) if self.resets else self.ag, (61, 1))
        if touches_at:
            ag[touches_at + 1 :] += 0.5
        self.place, self.ag = places[-1], ag[-1]
        o = np.column_stack([self.rng.normal(size=61), places])
        return replace(labelled_episode(0, 60), o=o, ag=ag, u=u)


def after(episodes):
    way_back = WayBack(np.full(2, 0.01))
    for episode in episodes:
        way_back.see(episode)
    return way_back.guide


def test_it_steers_to_the_last_contact_and_loosens_while_none_follows():
    robot = Gantry()
    episodes = [robot.episode(), robot.episode(touches_at=30), robot.episode(), robot.episode()]
    guide, pose = after(episodes), episodes[1].o[30]
    assert (guide.entry, guide.base) == ([2, 1], pose[[2, 1]].tolist())
    assert (guide.share, guide.radius) == pytest.approx((0.4 * 3 / 4, 1.5 + 2 * 0.25))
    away = pose[None] + [0, 5, 0]
    u = replace(guide, share=1)(away, np.zeros((1, 2)), np.zeros((1, 2)), robot.rng)
    assert u[0] == pytest.approx([0, -1], abs=0.2)


def test_before_any_contact_it_steers_to_where_the_run_began():
    robot = Gantry()
    assert after([robot.episode() for _ in range(3)]).base == [0, 0]


@pytest.mark.parametrize(("resets", "touches_at"), [(True, None), (False, 30)])
def test_there_is_no_guide_if_the_object_is_reset_or_often_touched(resets, touches_at):
    robot = Gantry(resets)
    assert after([robot.episode(touches_at) for _ in range(5)]) is None
