"""One object's view, its reward, and whose turn it is."""

from dataclasses import replace

import numpy as np
import pytest
import tables
from helpers import batch, problem, random_episodes
from hypothesis import given
from hypothesis import strategies as st

from her.core.data import Episodes, Observation
from her.core.objects import Objects
from her.discovery.views import widened
from her.nn.objects import ObjectViews
from her.probe.object_reward import are_placed
from her.replay.symmetry import Symmetry, Transform
from her.rollout.lifting import Lifting

THREE = Objects(
    goals=((0, 1), (2, 3), (4, 5)),
    own=((2,), (3,), (4,)),
    shared=(0, 1),
    effector=(0, 1),
    gain=((0.5, 0.0), (0.0, 0.5)),
    alike=True,
    up=(0.0, 0.0),
    settling=0,
    radii=(1.0, 1.0),
    radii_are_guessed=False,
    aim=0.8,
)


def seen(ag, g=(0, 0, 10, 0, 20, 0), hand=(9, 9)):
    return Observation(*(np.array([x], float) for x in ([*hand, 70, 71, 72], g, ag)))


def test_a_view_by_hand():
    o, g, ag = ObjectViews(replace(THREE, alike=False)).of(seen([0, 0.5, 10, 4, 20, 3]))
    assert (g.tolist(), ag.tolist()) == ([[20, 0]], [[20, 3]])
    assert o.tolist() == [[9, 9, 72, -11, 6, 1, -5, 0, 0, 1]]


@pytest.mark.parametrize(
    ("ag", "up", "turn"),
    [
        ([0, 5, 10, 3, 20, 4], (0, 0), 1),  # the nearest to its goal
        ([0, 0.9, 10, 3, 20, 4], (0, 0), 0),  # so one that was knocked aside comes first
        ([0, 0.7, 10, 3, 20, 2], (0, 0), 2),
        ([0, 0.1, 10, 0.7, 20, 0], (0, 0), 1),  # all are placed
        ([0, 5, 10, 3, 20, 4], (1, 0), 0),  # the lowest goal
        ([0, 5, 10, 3, 20, 4], (-1, 0), 2),
    ],
)
def test_whose_turn_it_is(ag, up, turn):
    assert ObjectViews(replace(THREE, up=up)).with_turn(seen(ag))[1] == [turn]


@given(st.permutations(range(3)), st.integers(0, 1000))
def test_the_view_does_not_depend_on_how_objects_are_numbered(order, seed):
    o, g, ag = (np.random.default_rng([seed, n]).normal(0, 2, (4, n))[:, :6] for n in (5, 6, 7))
    columns = np.array(THREE.goals)[list(order)].ravel()
    renumbered = Observation(o[:, [0, 1, *np.add(order, 2)]], g[:, columns], ag[:, columns])
    for a, b in zip(*map(ObjectViews(THREE).of, (Observation(o, g, ag), renumbered)), strict=True):
        assert np.array_equal(a, b)


def test_a_mirror_turns_the_neighbour_and_does_not_shift_it():
    mirror = Transform.from_setting(2, reflect={0: 5.0})
    whole = widened(Symmetry(Transform.identity(1), mirror, mirror), o_width=4)
    assert whole.observation(np.array([1.0, 2, 3, 4])).tolist() == [1, -2, 3, 4]


@pytest.fixture(scope="module")
def pucks():
    return problem("her/Pucks-v0", may_guess=True, **{"env.kwargs.reward": "count"})


def test_an_episode_is_stored_once_for_each_object(pucks):
    episodes = random_episodes(pucks, 6)
    views, _ = pucks.placing.prepare_all(Episodes.stack(episodes))
    assert len(views) == 12
    for i, episode in enumerate(episodes):
        first, second = views[2 * i], views[2 * i + 1]
        assert np.array_equal(np.hstack([first.ag, second.ag]), episode.ag)
        assert np.array_equal(second.o[:, :6], episode.o[:, [0, 1, 4, 5, 8, 9]])
        assert np.array_equal((first.success + second.success) / 2 - 1, episode.r)
        assert np.array_equal(first.task_r, first.goal_r)  # the other's share is no extra reward
        moved = np.linalg.norm(np.diff(first.ag, axis=0), axis=1) / 0.05
        assert second.info[:, 0] == pytest.approx(moved, abs=0.02)
    assert views.info.max() > 0.3


def test_rewards_by_hand(pucks):
    """The aim is 0.8 of a radius of 0.05. Moving another object by a radius or more costs 0.3."""
    g = [[0.039, 0], [0.041, 0], [0, 0], [1, 0], [0, 0]]
    info, crashed = [[0], [0], [0.5], [7], [0]], [False] * 4 + [True]
    scored = pucks.placing.score(batch(5, g=g, info=info, crashed=crashed, o2=np.ones((5, 10))))
    assert scored.r == pytest.approx([0, -1, -0.15, -1.3, -0.95 / 0.05])
    assert scored.terminated.tolist() == crashed


def test_an_ending_in_success_places_an_object_only_at_its_own_goal(pucks):
    ended = batch(2, g=[[1, 0]] * 2, terminated=[True] * 2, relabelled=[False, True])
    scored = pucks.placing.score(ended)
    assert (scored.r.tolist(), scored.terminated.tolist()) == ([0, -1], [True, False])


def test_each_object_is_placed_by_its_own_tolerance(pucks):
    def reward(ag, g):
        return (np.abs(ag - g) < [0.01, 0.01, 0.2, 0.2]).all(axis=1) - 1.0

    reward.profile = pucks.task.profile
    placed = are_placed(reward, pucks.spec.objects, np.full((1, 4), 0.1), np.zeros((1, 4)))
    assert placed.tolist() == [[False, True]]


def test_a_lost_object_ends_its_view_in_a_crash(pucks):
    (episode,) = random_episodes(pucks, 1)
    episode.ag[-1, 2] = 5
    assert pucks.placing.prepare_all(Episodes.stack([episode]))[0].crashed.tolist() == [False, True]


def test_objects_that_turn_out_to_move_as_one_are_given_up():
    made = problem("tables:Pose-v0", objects=[[0, 1], [2, 3]])
    (episode,) = random_episodes(made, 1)
    episode.ag[:] = np.linspace(0, 9, len(episode.ag))[:, None]
    made.placing.observe_all(Episodes.stack([episode] * 19))
    assert made.placing.objection is None  # 950 moves are too few
    made.placing.observe_all(Episodes.stack([episode]))
    assert "as one body" in made.placing.objection


@pytest.mark.parametrize("sign", [1, -1])
def test_attempts_find_out_how_to_grip(sign):
    objects = problem("tables:Tower-v0", may_guess=True, **{"env.kwargs.sign": sign}).spec.objects
    env, views, slot = tables.Tower(sign), ObjectViews(objects), np.array([0])
    lifting = Lifting(objects, 1, np.random.default_rng(0))
    for seed in range(40):
        observation, _ = env.reset(seed=seed)
        for t in range(30):
            parts = (observation[k][None] for k in ("observation", "desired_goal", "achieved_goal"))
            u = lifting(views.of(Observation(*parts)), np.zeros((1, 3)), slot, np.array([t == 0]))
            observation, *_ = env.step(u[0])
    attempts = lifting.state()["attempts"][::sign]
    assert attempts[1] > 3 * attempts[0]
