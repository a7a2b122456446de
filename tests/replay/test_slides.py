from dataclasses import replace

import numpy as np
from helpers import labelled_episode
from hypothesis import given
from hypothesis import strategies as st

from her.replay.coasting import only_steps, outside_slides


def moving_at(speeds):
    ag = np.cumsum([0.0, *speeds])[:, None] * [0.6, -0.8] + 100
    return replace(labelled_episode(0, len(speeds)), ag=ag)


def test_a_strike_leads_straight_to_where_the_object_stops():
    episode = moving_at([0, 0, 10, *range(9, 0, -1), 0, 0])
    kept = outside_slides(episode)
    assert np.flatnonzero(kept).tolist() == [0, 1, 2, 12, 13]
    assert np.array_equal(only_steps(episode, kept).ag[3], episode.ag[-1])


def test_a_second_strike_is_kept():
    speeds = [20, *range(19, 10, -1), 18, *range(17, 8, -1)]
    assert np.flatnonzero(outside_slides(moving_at(speeds))).tolist() == [0, 10]


def test_a_short_slide_and_a_still_object_lose_nothing():
    assert outside_slides(moving_at([8, *range(7, 0, -1), 0])).all()
    assert outside_slides(moving_at([0] * 20)).all()


@given(st.lists(st.floats(0, 10), min_size=1, max_size=60))
def test_the_first_step_and_the_fastest_are_always_kept(speeds):
    episode = moving_at(speeds)
    kept = outside_slides(episode)
    assert kept[0]
    assert kept[np.linalg.norm(np.diff(episode.ag, axis=0), axis=1).argmax()]
