"""How long a test is, and the success rate that it logs."""

import math
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from helpers import her, ok, rows, train
from toys import Reach

from her import load_run
from her.training.stopping import StoppingRule, chance_to_win

BRIEF = "cycle_steps=5", "n_batches=1", "n_cycles=1", "env.max_path_length=2", "symmetry=[]"


class Coin(Reach):
    """Each episode succeeds by chance, whatever the policy does."""

    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def reset(self, **options):
        first = super().reset(**options)
        self.wins = self.np_random.random() < self.rate
        return first

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"is_success": self.wins}


gym.register("Coin-v0", Coin, max_episode_steps=2)


def endings(rule, rate):
    """The chance of each (played, won) with which a test can end."""
    ended, going_on, played, look = {}, {0: 1.0}, 0, rule.first
    while going_on:
        more, chances = look - played, Counter()
        for won, chance in going_on.items():
            for k in range(more + 1):
                chances[won + k] += chance * math.comb(more, k) * rate**k * (1 - rate) ** (more - k)
        played = look
        looks = {won: rule.next_look(played, won) for won in chances}
        ended |= {(played, won): chances[won] for won in chances if not looks[won]}
        going_on = {won: chances[won] for won in chances if looks[won]}
        look = max(filter(None, looks.values()), default=None)
    return ended


def test_the_chance_of_further_wins():
    assert chance_to_win(1, of=1, played=3, won=3) == pytest.approx(4 / 5)  # Laplace's rule
    assert chance_to_win(2, of=2, played=3, won=3) == pytest.approx(4 / 5 * 5 / 6)
    assert (chance_to_win(3, 2, 3, 3), chance_to_win(-1, 2, 3, 0)) == (0, 1)


def test_a_win_must_have_been_among_the_first_five_if_the_test_went_on():
    rule = StoppingRule(5, 20, 100)
    assert (rule.next_look(5, 0), rule.next_look(5, 1), rule.next_look(10, 1)) == (None, 10, 20)
    assert rule.rate(20, 1) == pytest.approx(1 / 20 + 0.1)  # 1 / 5 is too far from the plain share
    # Of the ways to win 4 of 20, 5 * 455 have one there, 10 * 105 two, 10 * 15 three and 5 four.
    assert rule.rate(20, 4) == pytest.approx((2275 + 2100 + 450 + 20) / 3480 / 5)


@pytest.mark.parametrize("first", [5, 10])
@pytest.mark.parametrize("targets", [[], [0.5], [0.9], [1.0], [0.5, 0.9]])
def test_the_logged_rate_is_unbiased_where_the_plain_share_is_not(first, targets):
    rule, plain = StoppingRule(first, 20, 100, targets), []
    logged = {end: rule.rate(*end) for end in endings(rule, 0.5)}
    for rate in (0.05, 0.1, 0.3, 0.5, 0.7, 0.8, 0.85, 0.9, 0.95):
        ends = endings(rule, rate).items()
        mean = sum(chance * logged[end] for end, chance in ends)
        assert mean == pytest.approx(rate, abs=0.02)
        plain.append(sum(chance * won / played for (played, won), chance in ends) - rate)
    assert np.abs(plain).max() > 0.017
    for (played, won), rate in logged.items():
        assert rate == pytest.approx(won / played, abs=0.1001)
        assert all((rate >= target) == rule.meets(target, played, won) for target in targets)


def test_meeting_a_lower_target_does_not_settle_a_higher_one():
    rule = StoppingRule(10, 20, 100, [0.5, 0.9])
    assert sum(p for end, p in endings(rule, 0.8).items() if rule.meets(0.9, *end)) < 0.04


def test_a_short_test_cannot_stop_a_resumed_run():
    train("run", "env.id=Coin-v0", "+env.kwargs.rate=1", *BRIEF, "steps=10", "n_confirm_rollouts=0")
    ok(her("train", "resume=run", "steps=50", "stop_at_success=0.99"))
    assert [row["test/episodes"] for row in rows("run")] == [10, 10, 20]


@pytest.mark.parametrize(
    ("rate", "chance", "episodes"),
    [(0.5, 0, 10), (0.8, 0.03, 26), (0.9, 0.59, 50), (0.96, 0.99, 32)],
)
def test_a_target_is_met_as_often_as_by_a_hundred_episodes_and_with_fewer(rate, chance, episodes):
    """Those give 0, 0.01, 0.58 and 1.00, by the binomial distribution."""
    rule = StoppingRule(10, 20, 100, [0.9])
    ends = endings(rule, rate).items()
    assert sum(p for end, p in ends if rule.meets(0.9, *end)) == pytest.approx(chance, abs=0.01)
    assert sum(p * played for (played, _), p in ends) == pytest.approx(episodes, abs=1)


@pytest.mark.parametrize(
    ("rate", "settings", "episodes", "final"),
    [
        (0, [], [5, 5, 5], 80),
        (1, [], [10, 10, 10], 50),
        (1, ["stop_at_success=0.9"], [20], 50),
        (0, ["n_test_rollouts=17", "stop_at_success=0.9"], [17, 17, 17], 50),
        (1, ["n_test_rollouts=30"], [30, 30, 30], 50),
        (1, ["n_confirm_rollouts=100", "stop_at_success=0.9"], [100], 100),
        (1, ["n_confirm_rollouts=0", "stop_at_success=0.9"], [20], None),
    ],
)
def test_a_run_stops_its_tests_early_unless_their_length_is_given(rate, settings, episodes, final):
    train("run", "env.id=Coin-v0", f"+env.kwargs.rate={rate}", *BRIEF, "steps=15", *settings)
    assert [row["test/episodes"] for row in rows("run")] == episodes
    assert {row["test/success_rate"] for row in rows("run")} == {rate}
    assert (load_run("run").final or {}).get("test/episodes") == final


def test_where_nothing_defines_success_a_test_is_whole():
    train("run", "env.id=Pendulum-v1", *BRIEF, "steps=5", "n_confirm_rollouts=0")
    assert rows("run")[0]["test/episodes"] == 20
