"""When a test has played enough episodes, and the success rate to log for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

SHORT, LONG = 20, 100  # episodes of a whole test, and of one that confirms a target
STAGE = 5  # episodes between two looks
NEAR = 0.1  # a test this close to the target is lengthened to a given number of episodes
HOPELESS, LIKELY = 0.05, 0.9  # chances that a long test would meet the target
BELOW = 0.005  # a test that misses its target is logged at least this far below it


@dataclass(frozen=True)
class StoppingRule:
    """A test plays `first` episodes, and then more until its outcome is clear.

    With a `target`, that is once the whole `long` test would hardly meet it, or would very likely
    (stochastic curtailment, Lan et al. 1982). Without, it is if the first episodes all end alike.
    """

    first: int
    short: int  # no fewer episodes can meet a target
    long: int
    target: float | None
    may_stop_early: bool = True  # otherwise a test that nears its target plays all of `long`

    def next_look(self, played: int, won: int) -> int | None:
        """How many episodes to have played by the next look. None if these are enough."""
        if self.target is None or self.long <= self.short:
            all_alike = won == 0 or (won == played and self.target is None and played > STAGE)
            return None if played >= self.short or all_alike else self.short
        if played >= self.long:
            return None
        if not self.may_stop_early:
            is_near = won / played >= self.target - NEAR - 1e-9
            return self.long if is_near else None
        chance = chance_to_win(self._needed(self.long) - won, self.long - played, played, won)
        is_clear = chance < HOPELESS or (chance > LIKELY and played >= self.short)
        return None if is_clear else min(played + STAGE, self.long)

    def meets_target(self, played: int, won: int) -> bool:
        return self.target is not None and played >= self.short and won >= self._needed(played)

    def rate(self, played: int, won: int) -> float:
        """The success rate to log for a test that ended so.

        The plain share is biased, since bad luck ends a test sooner than good luck. This is the
        share that is expected among the `first` episodes, given the end (Girshick et al. 1946).
        It is then kept on the side of the target that the test showed.
        """
        if not self.may_stop_early and self.target is not None:
            return won / played
        rate = self._expected_first_share(played, won)
        if self.target is None:
            return rate
        if self.meets_target(played, won):
            return max(rate, self.target)
        return min(rate, max(self.target - BELOW, won / played))

    def _needed(self, played: int) -> int:
        return math.ceil((self.target or 0) * played - 1e-9)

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
