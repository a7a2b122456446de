from dataclasses import replace

import numpy as np
import pytest
from helpers import LABELLED, batch, labelled_episode, problem, random_episodes
from hypothesis import given
from hypothesis import strategies as st

from her.core import registry
from her.core.components import Choice
from her.core.data import Episodes
from her.replay.augmentation import Augmentation
from her.replay.buffer import EpisodeBuffer, row_type, split_rows, to_episode, to_rows
from her.replay.coasting import Coasting
from her.replay.goals import Hindsight
from her.replay.joining import decisions, join
from her.replay.returns import discounted_returns, n_step_return
from her.replay.sampler import Sampler
from her.replay.symmetry import Symmetry, Transform, Translation
from her.training.experience import store

LENGTHS = st.lists(st.integers(1, 6), min_size=1, max_size=15)
CAPACITIES = st.integers(7, 25)
STRATEGIES = ["future", "final", "episode", "random", "none"]


def filled(lengths, capacity):
    """A buffer, and the lengths of the episodes that should still be in it, by number."""
    buffer, kept = EpisodeBuffer(row_type(LABELLED), capacity), {}
    for number, length in enumerate(lengths):
        buffer.add(to_rows(labelled_episode(number, length), buffer.dtype, np.arange(length) == 0))
        kept[number] = length
        while sum(kept.values()) + len(kept) > capacity:
            del kept[min(kept)]
    return buffer, kept


def named(strategy):
    return registry.build("goal_strategy", Choice(name=strategy))


def sample(buffer, n=4000, score=lambda batch: batch, relabel=None, **options):
    sampler = Sampler(relabel or Hindsight(named("none")), score, 0.5, **options)
    return sampler(buffer, n, np.random.default_rng(0))


def pairs(*arrays):
    return set(map(tuple, np.hstack(arrays).astype(int).tolist()))


@given(LENGTHS, CAPACITIES)
def test_every_kept_transition_is_drawn_and_no_other(lengths, capacity):
    buffer, kept = filled(lengths, capacity)
    drawn, _ = sample(buffer)
    assert len(buffer) == sum(kept.values())
    assert pairs(drawn.o, drawn.o2) == {(e, t, e, t + 1) for e in kept for t in range(kept[e])}
    assert np.array_equal(drawn.u[:, 0], drawn.o[:, 1])


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(lengths=LENGTHS, capacity=CAPACITIES)
def test_each_strategy_draws_from_exactly_its_states(strategy, lengths, capacity):
    buffer, kept = filled(lengths, capacity)
    before = buffer.newest(capacity)
    drawn, _ = sample(buffer, 20_000, relabel=Hindsight(named(strategy), replay_k=4))
    allowed = {
        "future": lambda e, t: [(e, later) for later in range(t + 1, kept[e] + 1)],
        "final": lambda e, t: [(e, kept[e])],
        "episode": lambda e, t: [(e, any_t) for any_t in range(1, kept[e] + 1)],
        "random": lambda e, t: [(f, any_t) for f in kept for any_t in range(1, kept[f] + 1)],
        "none": lambda e, t: [],
    }[strategy]
    assert pairs(drawn.o, drawn.g) == {
        (e, t, *goal) for e in kept for t in range(kept[e]) for goal in [(e, -1), *allowed(e, t)]
    }
    assert drawn.relabelled.mean() == pytest.approx(0 if strategy == "none" else 0.8, abs=0.02)
    assert np.array_equal(buffer.newest(capacity), before)


def test_real_goals_come_from_other_episodes():
    buffer, _ = filled([5] * 100, 1000)
    drawn, _ = sample(buffer, 20_000, relabel=Hindsight(named("future"), 4, real_share=0.1))
    real = drawn.g[:, 1] == -1
    assert real.mean() == pytest.approx(0.2, abs=0.01)
    assert (real & (drawn.g[:, 0] != drawn.o[:, 0])).mean() == pytest.approx(0.1, abs=0.01)


@given(LENGTHS, CAPACITIES)
def test_priority_follows_the_ring(lengths, capacity):
    buffer, kept = filled(lengths, capacity)
    assert pairs(sample(buffer, priority_share=1.0)[0].o) == {(e, 0) for e in kept}


def test_priority_share():
    drawn, _ = sample(filled([10] * 5, 100)[0], 20_000, priority_share=0.8)
    assert (drawn.o[:, 1] == 0).mean() == pytest.approx(0.8 + 0.2 / 10, abs=0.01)


@given(LENGTHS, CAPACITIES)
def test_a_refilled_buffer_draws_the_same(lengths, capacity):
    buffer, kept = filled(lengths, capacity)
    copy = EpisodeBuffer(buffer.dtype, capacity)
    copy.clear(capacity)
    for rows in split_rows(buffer.newest(capacity)):
        copy.add(rows)
    assert [len(to_episode(rows)) for rows in split_rows(copy.newest(99))] == list(kept.values())
    for each in (buffer, copy):
        each.add(to_rows(labelled_episode(99, 3), buffer.dtype))
    ours, theirs = (
        sample(b, 50, relabel=Hindsight(), priority_share=0.5)[0] for b in (buffer, copy)
    )
    assert np.array_equal(np.hstack([ours.o, ours.g]), np.hstack([theirs.o, theirs.g]))


@pytest.fixture(scope="module")
def fetch():
    reach = problem("FetchReach-v4")
    return reach, random_episodes(reach, 7)


@given(strategy=st.sampled_from(STRATEGIES), capacity=st.integers(51, 300), seed=st.integers(0, 99))
def test_relabelled_rewards_are_the_environments(fetch, strategy, capacity, seed):
    reach, episodes = fetch
    buffer = EpisodeBuffer(row_type(reach.spec), capacity)
    store(Episodes.stack(episodes), reach.task, buffer)
    sampler = Sampler(Hindsight(named(strategy)), reach.task.score, 0.9)
    drawn, discount = sampler(buffer, 200, np.random.default_rng(seed))
    compute = reach.env.unwrapped.compute_reward
    assert drawn.r.tolist() == [compute(a, g, {}) for a, g in zip(drawn.ag2, drawn.g, strict=True)]
    assert (discount == 0.9).all()  # the time limit ends no value


def test_n_step_return_by_hand():
    r = np.array([[1.0, 2.0, 4.0]] * 3)
    terminated = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1]], bool)
    total, discount, steps = n_step_return(r, terminated, np.array([5, 5, 1]), gamma=0.5)
    assert total.tolist() == [3.0, 2.0, 1.0]
    assert discount.tolist() == [0.125, 0.0, 0.5]
    assert steps.tolist() == [3, 2, 1]


@given(LENGTHS, CAPACITIES, st.integers(2, 4))
def test_n_steps_stop_at_the_new_goal_or_the_episodes_end(lengths, capacity, n):
    def score(drawn):
        won = (drawn.ag2 == drawn.g).all(axis=1)
        return type(drawn)(**vars(drawn) | {"r": won - 1.0, "terminated": won})

    buffer, kept = filled(lengths, capacity)
    drawn, discounts = sample(buffer, 200, score, Hindsight(), n_step=n)
    for (e, t), (_, goal), o2, r, discount in zip(
        drawn.o, drawn.g, drawn.o2, drawn.r, discounts, strict=True
    ):
        won = t < goal <= t + n
        steps = int(goal - t if won else min(n, kept[e] - t))
        assert o2.tolist() == [e, t + steps]
        assert r == -sum(0.5**k for k in range(steps - won))
        assert discount == (0 if won else 0.5**steps)


def test_discounted_returns_by_hand():
    assert discounted_returns(np.array([1.0, 0.0, 4.0]), 0.5).tolist() == [2.0, 2.0, 4.0]


def test_mirror_by_hand():
    mirror = Transform.from_setting(4, reflect={0: 1.0}, negate=[1], swap=[(2, 3)])
    assert mirror(np.array([[0.25, 2, 3, 4]])).tolist() == [[1.75, -2, 4, 3]]


def test_negating_and_then_swapping_is_a_quarter_turn():
    assert Transform.from_setting(2, negate=[0], swap=[(0, 1)])(
        np.array([[1.0, 2.0]])
    ).tolist() == [[2, -1]]


def test_a_transition_is_mirrored_whole_or_not_at_all():
    ones = {name: np.ones((400, 2)) for name in ("o", "o2", "g", "ag", "ag2", "u")}
    flip = Transform.from_setting(2, negate=[0])
    augment = Augmentation([Symmetry(flip, flip, flip)], (2, 2, 2))
    mirrored = augment(batch(400, **ones), np.random.default_rng(0))
    signs = np.stack([getattr(mirrored, name)[:, 0] for name in ones])
    assert (signs == signs[0]).all()
    assert 160 < (signs[0] < 0).sum() < 240


def test_a_transition_is_shifted_whole():
    augment = Augmentation([Translation([0], [1], most=0.5)], (2, 2, 2))
    shifted = augment(batch(400), np.random.default_rng(0))
    distance, zeros = shifted.o[:, 0], np.zeros(400)
    assert (distance.min(), distance.max()) == pytest.approx((-0.5, 0.5), abs=0.01)
    assert np.array_equal(shifted.o2.T, [distance, zeros])
    for goals in (shifted.g, shifted.ag, shifted.ag2):
        assert np.array_equal(goals.T, [zeros, distance])


def test_goal_noise_moves_half_of_the_goals_along_what_varies_among_real_ones():
    buffer, _ = filled([3, 3], 100)  # the desired goals are (0, -1) and (1, -1)
    drawn, _ = sample(buffer, 4000, lambda b: b, Hindsight(replay_k=0, noise=0.5))
    shift = drawn.g[:, 0] - drawn.o[:, 0]
    assert (drawn.g[:, 1] == -1).all()
    assert np.unique(shift.round(4)).tolist() == [-0.3536, 0, 0.3536]
    # Half are moved by 0.5 deviations of 0.5.
    assert shift.var() == pytest.approx(0.5 * 0.25**2, rel=0.1)


def test_coasting_joins_a_strike_to_the_place_of_rest():
    effector = [0.0, 0.0, 0.9, 1.0, 1.0, 1.0, 1.0, 1.0]
    target = [1.0, 1.0, 1.0, 1.4, 2.0, 2.5, 2.7, 2.7]
    episode = replace(labelled_episode(0, 7), o=np.array([effector, target]).T)
    rows = to_rows(episode, row_type(LABELLED))
    starts = decisions(rows, 1, [Coasting([0], [1], radius=0.5, still=0.01)])
    assert starts.tolist() == [0, 1, 2, 3, 6, 7]
    assert join(rows, starts)["o"][:, 1] == pytest.approx([1, 1, 1, 1.4, 2.7, 2.7])
    assert decisions(rows, 2, [Coasting([0], [1], radius=0.5, still=0.01)]).tolist() == [0, 2, 6, 7]


@given(st.lists(st.integers(1, 10), min_size=1, max_size=4), st.integers(1, 5))
def test_each_joined_step_has_its_own_state_and_the_last_leads_to_the_end(lengths, repeat):
    episodes = [labelled_episode(i, length, terminated=True) for i, length in enumerate(lengths)]
    rows = to_rows(Episodes.stack(episodes), row_type(LABELLED))
    joined = map(to_episode, split_rows(join(rows, decisions(rows, repeat, []))))
    for short, length in zip(joined, lengths, strict=True):
        assert short.u[:, 0].tolist() == [*range(0, length, repeat)]
        assert short.task_r.sum() == short.r.sum() == sum(range(length))
        assert short.o[:, 1].tolist() == [*range(0, length, repeat), length]
        assert short.terminated
