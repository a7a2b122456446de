"""When a test has played enough episodes, and the success rate to log for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

SHORT, LONG = 20, 100  # episodes of a whole test, and of one that confirms a target
STAGE = 5  # episodes between two looks
NEAR = 0.1  # a test this close to the target is lengthened to a given number of episodes
HOPELESS, LIKELY = 0.05, 0.9  # chances that a long test would meet the target
CORRECTION = 0.1  # the most by which the logged rate differs from the plain share
BELOW = 0.005  # a test that misses its target is logged at least this far below it


@dataclass(frozen=True)
class StoppingRule:
    """A test plays `first` episodes, and then more until its outcome is clear.

    With `targets`, that is once the whole `long` test would hardly meet each, or would very likely
    (stochastic curtailment, Lan et al. 1982). Without, it is if the first episodes all end alike.
    """

    first: int
    short: int  # no fewer episodes can meet a target
    long: int
    targets: Sequence[float] = ()
    may_stop_early: bool = True  # otherwise a test that nears a target plays all of `long`

    def next_look(self, played: int, won: int) -> int | None:
        """How many episodes to have played by the next look. None if these are enough."""
        if won == 0 and self.first == played < self.short:
            return None
        if played < min(2 * STAGE, self.short):
            return min(2 * STAGE, self.short)
        if not self.targets or self.long <= self.short:
            all_won = won == played and not self.targets
            return None if played >= self.short or all_won else self.short
        if played >= self.long:
            return None
        if not self.may_stop_early:
            return self.long if won / played >= min(self.targets) - NEAR - 1e-9 else None
        is_clear = all(self._is_clear(target, played, won) for target in self.targets)
        return None if is_clear else min(played + STAGE, self.long)

    def meets(self, target: float, played: int, won: int) -> bool:
        return played >= self.short and won >= _needed(target, played)

    def rate(self, played: int, won: int) -> float:
        """The success rate to log for a test that ended so.

        The plain share is biased, since bad luck ends a test sooner than good luck. The share that
        is expected among the `first` episodes, given the end, is not (Girshick et al. 1946). That
        is kept near the plain share, and on the side of each target that the test showed.
        """
        plain = won / played
        if self.targets and not self.may_stop_early:
            return plain
        rate = self._expected_first_share(played, won)
        rate = min(max(rate, plain - CORRECTION), plain + CORRECTION)
        for target in self.targets:
            missed = min(rate, max(target - BELOW, plain))
            rate = max(rate, target) if self.meets(target, played, won) else missed
        return rate

    def _is_clear(self, target: float, played: int, won: int) -> bool:
        chance = chance_to_win(_needed(target, self.long) - won, self.long - played, played, won)
        return chance < HOPELESS or (chance > LIKELY and played >= self.short)

    def _expected_first_share(self, played: int, won: int) -> float:
        """Count the orders of wins and losses that lead here, and the first wins in all of them."""
        n = self.first
        orders = {k: (math.comb(n, k), k * math.comb(n, k)) for k in range(n + 1)}
        while n < played:
            looks = {k: self.next_look(n, k) for k in orders}
            more = max(filter(None, looks.values())) - n
            going_on = [(k, *orders[k]) for k, look in looks.items() if look]
            orders = {total: _extended(going_on, more, total) for total in range(n + more + 1)}
            n += more
        count, first_wins = orders[won]
        return first_wins / (count * self.first)


def _needed(target: float, episodes: int) -> int:
    return math.ceil(target * episodes - 1e-9)


def _extended(orders: Sequence[tuple[int, int, int]], more: int, total: int) -> tuple[int, int]:
    """Of the `orders` (wins, their count, their first wins), those that `more` bring to `total`."""
    ways = [(math.comb(more, total - k), *sums) for k, *sums in orders if k <= total]
    return sum(w * count for w, count, _ in ways), sum(w * wins for w, _, wins in ways)


def chance_to_win(at_least: int, of: int, played: int, won: int) -> float:
    """In so many further episodes, if every success rate was equally likely before the test."""
    lost = played - won
    ways = (
        math.comb(won + k, k) * math.comb(lost + of - k, of - k)
        for k in range(max(at_least, 0), of + 1)
    )
    return sum(ways) / math.comb(played + of + 1, of)
