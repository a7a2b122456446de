"""What the settings ask of exploration and sampling reaches the batches that an agent gets."""

import numpy as np
import pytest
from helpers import problem

from her.app.assemble import make_algorithm


def trained_on(**settings):
    """The episodes of 1,000 steps, and 4,000 transitions that are sampled from them."""
    read = problem("toys:Reach-v0", n_batches=1, cycle_steps=1000, **settings)
    algorithm = make_algorithm(read)
    algorithm.cycle(1000)
    (source,) = algorithm._sources
    drawn, _ = source.sampler(source.buffer, 4000, np.random.default_rng(0))
    return algorithm.recent_episodes(), drawn


def share_among(values, pool):
    return np.isin(values[:, 0], np.concatenate(pool)[:, 0].astype(values.dtype)).mean()


def test_half_of_a_batch_is_mirrored():
    far = {"reflect": {0: 10.0}}  # the square ends at 1, and its image starts at 19
    _, drawn = trained_on(symmetry=[{"observation": far, "goal": far, "action": {"negate": [0]}}])
    mirrored = drawn.o[:, 0] > 10
    assert mirrored.mean() == pytest.approx(0.5, abs=0.03)
    assert np.array_equal(drawn.g[:, 0] > 10, mirrored)
    assert ((drawn.o2 - drawn.o) * drawn.u >= 0).all()


def test_a_batch_is_shifted():
    _, drawn = trained_on(translations=[{"observation": [0], "goal": [0], "most": 10.0}])
    assert (np.abs(drawn.o) > 1).mean(axis=0) == pytest.approx([0.9, 0], abs=0.03)


def test_the_guide_takes_its_share_of_steps():
    guide = {"effector": [0], "target": [1], "action": [0], "reach": 4, "radius": 1e-9}
    episodes, _ = trained_on(guide=guide | {"share": 0.4})
    o, u = (np.concatenate(x) for x in zip(*((e.o[:-1], e.u) for e in episodes), strict=True))
    guided = np.isclose(u[:, 0], (o[:, 1] - o[:, 0]) / 4, atol=1e-6)
    assert guided[o[:, 0] != o[:, 1]].mean() == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize(("noise", "unmoved"), [(0.0, 1.0), (0.2, 0.5)])
def test_goals_are_real_ones_of_other_episodes_and_moved_by_noise(noise, unmoved):
    episodes, drawn = trained_on(replay_k=1, real_goal_share=0.3, goal_noise=noise)
    # Half are achieved goals. The rest are real: 0.2 the episode's own, and 0.3 another's.
    assert share_among(drawn.g, [e.g for e in episodes]) == pytest.approx(0.5 * unmoved, abs=0.03)
    assert (~drawn.relabelled).mean() == pytest.approx(0.2 * unmoved, abs=0.03)


def test_priority_leaves_out_steps_after_which_nothing_moves():
    def at_last_steps(share):
        episodes, drawn = trained_on(priority_share=share, random_hold=1)
        ends = [e for e in episodes if np.linalg.norm(e.ag[-2] - e.ag[-1]) < 0.15]
        return share_among(drawn.u, [e.u[-1:] for e in ends])

    assert at_last_steps(1.0) == 0 < at_last_steps(0.0)
