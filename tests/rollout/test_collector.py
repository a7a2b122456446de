import logging
import math

import numpy as np
import pytest
from helpers import problem

from her.core.actions import Actions
from her.core.success import wilson_interval
from her.rollout.exploration import Exploration, Guide
from her.rollout.learner import EpisodeLearner
from her.rollout.test_worker import summarise


def still(seen, slots=None):
    return np.zeros((len(seen.o), 1))


def collect_steps(collector, steps, discard_incomplete=False):
    episodes = []
    for slots in collector.rounds(steps):
        collector.send(still, slots)
        episodes += collector.receive()[1] or []
    if discard_incomplete:
        collector.discard_running()
    return episodes


def counters(size=3, workers=0, settings=None, **options):
    counter = problem("toys:Counter-v0", **settings or {})
    return counter.collector(
        counter.pool(size, workers, local=math.ceil(size / (workers + 1))), **options
    )


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_episodes_come_whole_and_in_the_order_of_their_seeds(workers):
    collector, calls = counters(workers=workers), []
    episodes = collector.collect_episodes(lambda *a: calls.append(a) or still(*a), [3, 0, 1, 6])
    collector.pool.close()
    assert [episode.o.tolist() for episode in episodes] == [
        [[seed, t] for t in range(length + 1)] for seed, length in [(3, 5), (0, 2), (1, 3), (6, 4)]
    ]
    assert all(episode.terminated for episode in episodes)
    assert len(calls) == 6  # the fourth starts after two steps


def test_unfinished_episodes_carry_over_and_count_when_they_end():
    collector = counters(size=1, keep_episodes=2)
    episodes = [episode for _ in range(40) for episode in collect_steps(collector, 1)]
    lengths = [len(episode) for episode in episodes]
    assert all(len(episode) == episode.o[0, 0] % 4 + 2 for episode in episodes)
    assert 35 < sum(lengths) <= 40
    assert collector.diagnostics() == {
        **{"steps": 40, "episodes": len(episodes), "length_mean": np.mean(lengths)},
        **{"length_std": np.std(lengths), "length_min": 2, "length_max": 5},
    }
    assert [e.o.tolist() for e in collector.epoch_episodes] == [e.o.tolist() for e in episodes[-2:]]
    collector.end_epoch()
    assert collector.diagnostics() == {"steps": 40, "episodes": len(episodes)}


def test_incomplete_episodes_can_be_discarded():
    collector = counters(size=1)
    assert not [e for _ in range(9) for e in collect_steps(collector, 1, discard_incomplete=True)]


def test_max_path_length_cuts_without_terminating():
    collector = counters(settings={"env.max_path_length": 3})
    episodes = collector.collect_episodes(still, [0, 3])
    assert [(len(episode), episode.terminated) for episode in episodes] == [(2, True), (3, False)]


def test_rendering_arguments_reach_the_environment():
    frames = []
    counters(on_frame=frames.append, render_kwargs={"size": 4}).collect_episodes(still, [1])
    assert [(frame.shape, frame[0, 0, 0]) for frame in frames] == [
        ((4, 4, 3), t) for t in (1, 2, 3)
    ]


def test_a_failure_to_render_is_reported_once(caplog):
    collector = counters(on_frame=print, render_kwargs={"colour": "red"})
    with caplog.at_level(logging.WARNING):
        assert len(collector.collect_episodes(still, [1, 2])) == 2
    assert len(caplog.records) == 1


def test_a_snapshot_continues_mid_episode():
    original, copy = counters(), counters()
    collect_steps(original, 10)
    assert copy.restore(original.snapshot()) == []
    ours, theirs = ([e.o.tolist() for e in collect_steps(c, 30)] for c in (original, copy))
    assert ours == theirs
    assert copy.diagnostics() == original.diagnostics()


def test_the_learner_pads_and_explores():
    collector = counters(settings={"env.max_path_length": 4}, size=8)
    actions = Actions((1,), (-1,), (1,))
    noise = Exploration(actions, 8, np.random.default_rng(0), noise_eps=0.2, random_eps=0.3)
    learner = EpisodeLearner(collector, noise, still)
    first = learner.collect_episodes()
    assert (first.o.shape, first.u.shape, first.success.shape) == ((8, 5, 2), (8, 4, 1), (8, 4))
    assert np.array_equal(first.terminated, first.o[:, 0, 0] % 4 < 3)
    assert np.array_equal(first.length, np.minimum(first.o[:, 0, 0] % 4 + 2, 4))
    assert first.u[:, :2].all()
    assert collector.total_episodes == 8


def explored(steps=4000, **options):
    noise = Exploration(Actions((1,), (-1,), (1,)), 4, np.random.default_rng(0), **options)
    return np.hstack([noise(None, np.zeros((4, 1)), np.arange(4)) for _ in range(steps)])


def test_noise_has_its_deviation():
    assert explored(noise_eps=0.2, random_eps=0).std() == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize("hold", [1, 3])
def test_random_actions_have_their_share_and_duration(hold):
    u = explored(noise_eps=0, random_eps=0.3, random_hold=hold)
    assert (u != 0).mean() == pytest.approx(0.3, abs=0.02)
    assert (u != 0).sum() / len(np.unique(u[u != 0])) == pytest.approx(hold, rel=0.06)


def test_warm_up_is_all_random():
    u = explored(10, noise_eps=0, random_eps=0, warmup_steps=12)
    assert u[:, :3].all()
    assert not u[:, 3:].any()


def test_the_guide_heads_for_the_target_until_it_is_near():
    guide = Guide.from_setting([0, 1], [2, 3], [0, 1], reach=0.1, radius=0.03, share=1.0)
    o = np.array([[0, 0, 0.4, -0.2], [0, 0, 0.05, 0], [0, 0, 0.01, 0]])
    u = guide(o, o, np.full((3, 3), 0.25), np.random.default_rng(0))
    assert u == pytest.approx(np.array([[1, -0.5, 0.25], [0.5, 0, 0.25], [0.25, 0.25, 0.25]]))


def test_success_is_the_last_steps():
    episodes = counters(settings={"env.max_path_length": 3}).collect_episodes(still, [0, 1, 2, 3])
    episodes[2].success[0] = 1
    assert summarise(episodes) == {
        "any_step_success_rate": 0.75,
        **{"success_rate": 0.5, "return": 2.75, "env_return": 2.75, "length": 2.75, "episodes": 4},
    }


def test_wilson_interval_by_hand():
    assert wilson_interval(0.9, 100) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert wilson_interval(1.0, 100) == pytest.approx((100 / 103.8415, 1.0), abs=1e-5)


def test_environments_beyond_a_cycles_steps_take_turns():
    collector = counters(size=5)
    stepped = []
    for _ in range(5):
        stepped += collector.rounds(2)[0].tolist()
        collect_steps(collector, 2)
    assert np.bincount(stepped).tolist() == [2] * 5
