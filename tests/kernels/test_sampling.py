"""Drawing, relabelling, transforming, normalising and acting in native code, against NumPy."""

from dataclasses import fields, replace

import numpy as np
import pytest
from helpers import LABELLED, batch, labelled_episode, make_agent, problem
from hypothesis import given
from hypothesis import strategies as st

from her.core.data import Batch, Observation
from her.kernels import library
from her.nn.inputs import Inputs
from her.replay.augmentation import Augmentation
from her.replay.buffer import EpisodeBuffer, row_type, to_rows
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.replay.strategies import Future
from her.replay.symmetry import Symmetry, Transform, Translation
from her.system.parallel import Parallel

SEEDS, SHARES = st.integers(0, 10**6), st.sampled_from([0, 0.1, 0.5, 1])


def both_ways(kernels, seed, function):
    """Each starts from the same random numbers, and must use up as many."""
    theirs, ours = np.random.default_rng(seed), np.random.default_rng(seed)
    exact = function(theirs)
    with library.using(kernels):
        native = function(ours)
    assert ours.random() == theirs.random()
    return native, exact


def assert_same(native, exact):
    for field in fields(Batch):
        ours, theirs = (getattr(side, field.name).astype(float) for side in (native, exact))
        assert ours.shape == theirs.shape
        assert np.allclose(ours, theirs, rtol=1e-12, atol=1e-12), field.name


@given(
    lengths=st.lists(st.integers(1, 6), min_size=1, max_size=15),
    capacity=st.integers(7, 25),
    rows=st.integers(1, 70),
    shares=st.tuples(SHARES, SHARES, SHARES),
    replay_k=st.sampled_from([0, 1, 4]),
    window=st.none() | st.integers(1, 7),
    seed=SEEDS,
)
def test_the_same_transitions_get_the_same_goals(
    kernels, lengths, capacity, rows, shares, replay_k, window, seed
):
    buffer, (real_share, priority_share, noise) = (
        EpisodeBuffer(row_type(LABELLED), capacity),
        shares,
    )
    for number, length in enumerate(lengths):
        priority = (np.arange(length) + number) % 4 == 1
        buffer.add(to_rows(labelled_episode(number, length), buffer.dtype, priority))
    relabel = Hindsight(Future(Future.Settings(window=window)), replay_k, real_share, noise)
    sampler = Sampler(relabel, lambda drawn: drawn, 0.9, priority_share=priority_share)
    assert_same(*both_ways(kernels, seed, lambda rng: sampler(buffer, rows, rng)[0]))


def test_a_subclass_of_future_chooses_for_itself(kernels):
    class Next(Future):
        def choose(self, steps, rng):
            return steps.t + 1

    buffer = EpisodeBuffer(row_type(LABELLED), 9)
    buffer.add(to_rows(labelled_episode(0, 8), buffer.dtype))
    with library.using(kernels):
        sampler = Sampler(Hindsight(Next(), replay_k=1e9), lambda drawn: drawn, 0.9)
        drawn, _ = sampler(buffer, 50, np.random.default_rng(0))
    assert np.array_equal(drawn.g, drawn.ag2)


@given(
    widths=st.tuples(*[st.integers(1, 9)] * 3),
    counts=st.tuples(*[st.integers(0, 3)] * 4),
    rows=st.integers(1, 40),
    dtype=st.sampled_from(["f2", "f4", "f8"]),
    seed=SEEDS,
)
def test_any_mirrors_and_translations(kernels, widths, counts, rows, dtype, seed):
    rng, (mirrors, shifts, decisions, added) = np.random.default_rng(seed), counts
    o, g, u = widths

    def transform(width):
        return Transform(rng.permutation(width), rng.normal(size=width), rng.normal(size=width))

    def strided(width):
        return rng.normal(size=(rows, width + 3)).astype(dtype)[:, 1:-2]

    symmetries = [Symmetry(*map(transform, widths)) for _ in range(mirrors)]
    symmetries += [Translation({i % o: rng.normal()}, [i % g], 0.5) for i in range(shifts)]
    arrays = {"o": o, "o2": o, "g": g + added, "ag": g, "ag2": g, "u": u}
    drawn = batch(rows, **{name: strided(width) for name, width in arrays.items()})
    drawn = replace(drawn, past=rng.normal(size=(rows, 2, decisions, o + g + u)))
    augment = Augmentation(symmetries, widths)
    native, exact = both_ways(kernels, seed, lambda rng: augment(drawn, rng))
    assert_same(native, exact)
    assert np.array_equal(native.g[:, g:], drawn.g[:, g:])


@given(
    options=st.fixed_dictionaries(
        {
            **dict.fromkeys(["relative_goals", "sees_goals", "sees_achieved"], st.booleans()),
            "raw_clip": st.sampled_from([None, 0.7]),
            "clip": st.sampled_from([1.0, 5.0]),
            "entries": st.sampled_from([None, [1], [1, 0, 1]]),
        }
    ),
    spec=st.fixed_dictionaries(
        {
            "history": st.integers(1, 3),
            "ag_in_o": st.booleans(),
            "task_goal_width": st.integers(0, 2),
        }
    ),
    rows=st.integers(1, 20),
    has_past=st.booleans(),
    seed=SEEDS,
)
def test_inputs_are_the_same_to_the_bit(kernels, options, spec, rows, has_past, seed):
    spec, rng = replace(LABELLED, **spec), np.random.default_rng(seed)
    inputs = Inputs(spec, **options)
    widths = spec.o_width + has_past * np.prod(spec.past_shape), spec.g_width, spec.ag_width
    seen = Observation(*(np.asfortranarray(rng.normal(size=(rows, n))) for n in widths))
    inputs.update(seen, Parallel())
    seen.o[0, 1] = np.nan
    native, exact = both_ways(kernels, seed, lambda _: inputs.joined(seen))
    assert native.dtype == exact.dtype
    assert np.array_equal(native, exact, equal_nan=True)
    assert np.isnan(native[0]).any()


def test_an_observation_of_the_wrong_width_is_not_read(kernels):
    seen = Observation(*np.zeros((3, 4, 50)))
    with library.using(kernels), pytest.raises(ValueError, match="do not make rows"):
        Inputs(LABELLED).joined(seen)


@pytest.mark.parametrize(
    ("env_id", "agent"), [("toys:Reach-v0", "ddpg"), ("Pendulum-v1", "sac"), ("CartPole-v1", "dqn")]
)
def test_acting(kernels, env_id, agent):
    read = problem(env_id, agent=agent)
    actor = make_agent(read).actor
    native, exact = both_ways(kernels, 0, lambda _: actor.greedy(read.play.before))
    assert (native.shape, native.dtype) == (exact.shape, exact.dtype)
    assert native == pytest.approx(exact, abs=1e-5)
    actor.net.register_forward_hook(lambda net, inputs, outputs: 0 * outputs)
    with library.using(kernels):
        assert not actor.greedy(read.play.before).any()
