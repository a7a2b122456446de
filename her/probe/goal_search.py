"""Finding the goals in an observation that does not name them.

A goal is at rest within an episode, and the distance to it explains the successes, the reward or a
number in `info`. Play goes on in rounds. A proposal counts only once a further round has borne it
out, since among thousands of candidates some fit a few episodes by chance.

Rewards often draw a hand to an object, which is also at rest. So where the achieved goal is the
robot's own place, only successes can confirm it, and the robot is steered to the goal to get some.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from her.core.data import Array
from her.core.goal_map import GoalMap
from her.probe import goal_candidates as candidates
from her.probe.flat_play import REWARD, FlatPlay, FlatPlayer, Steer
from her.probe.goal_candidates import ZERO, Evidence, Pairs, offsets, residual

MAX_ROUNDS = 8
FEW_HITS, ENOUGH_HITS = 3, 6  # episodes with a success: to refute a proposal, and to confirm one
# The largest misfits: of a number that equals a distance, of one that follows an object's, of one
# that follows a robot's, of a distance that may lack a shift, and of successes.
EXACT, FOR_OBJECTS, FOR_ROBOTS, ROUGH, FOR_SUCCESS = 1e-6, 2e-3, 0.05, 0.3, 0.02
GUESSED_RADIUS, AT_THE_GOAL = 0.25, 0.06  # of the distance at which episodes usually begin
AIM = 0.65  # for an object; see `GoalMap.aim`
FITTED_ROWS = 700


class Found(NamedTuple):
    mapping: GoalMap
    reason: str
    play: FlatPlay


@dataclass(frozen=True)
class _Proposal:
    pairs: Pairs
    shift: Array  # added to the achieved goal
    number: str | None  # the one that the distance explains; otherwise it explains successes
    misfit: float

    @property
    def is_offset(self) -> bool:
        return self.pairs[0][1] == ZERO

    def distances(self, play: FlatPlay, rows: Array) -> Array:
        return np.linalg.norm(offsets(play, self.pairs, rows) + self.shift, axis=1)


def find_goals(player: FlatPlayer) -> Found | None:
    earlier, steered, steer = set[Pairs](), set[Pairs](), None
    for _ in range(MAX_ROUNDS):
        play = player.play_round(steer)
        if not len(play.misses):
            return None
        proposals = sorted(_proposals(play, earlier), key=lambda proposal: _rank(play, proposal))
        in_vain = {pairs for pairs in steered if not is_object(play, pairs)}
        proposals = [p for p in proposals if p.pairs not in in_vain or _explains_success(play, p)]
        top, steer = next(iter(proposals), None), None
        if top and top.pairs in earlier and _is_confirmed(play, top):
            return _found(play, top, player.layout)
        earlier = {proposal.pairs for proposal in proposals}
        if not (top or play.is_sparse or 0 < len(play.hits) < ENOUGH_HITS):
            return None
        may_steer = play.has_flag and not player.actions.classes
        if top and may_steer and top.pairs not in steered and not is_object(play, top.pairs):
            steered.add(top.pairs)
            steer = _controller(play, top)
    return None


def is_object(play: FlatPlay, pairs: Pairs) -> bool:
    """Whether actions explain little of how the achieved goal moves, and it often lies still.

    That is in most steps, or up to noise in a quarter of the episodes.
    """
    achieved = [i for i, _ in pairs]
    change = (play.after - play.before)[:, achieved]
    place = [np.ones(len(change)), *play.before[:, achieved].T]  # which explains how it settles
    blind, seeing = (np.square(residual(x)(change)).sum() for x in (place, [*place, *play.u.T]))
    if seeing < blind / 2:
        return False
    power, step = np.square(change).sum(axis=1).mean(), _median_step(play, pairs)
    usual = np.median(np.linalg.norm(offsets(play, pairs, play.firsts), axis=1))
    deviation = np.quantile(np.linalg.norm(play.deviations[:, achieved], axis=1), 0.25)
    return bool(step**2 < power / 25 or deviation <= 0.02 * usual + step)


def _median_step(play: FlatPlay, pairs: Pairs) -> float:
    """Of the achieved goal's offset from the goal. For an object, that is the sensors' noise."""
    achieved, desired = np.transpose(pairs)
    change = play.after - play.before
    return float(np.median(np.linalg.norm(change[:, achieved] - change[:, desired], axis=1)))


def _proposals(play: FlatPlay, earlier: set[Pairs]) -> Iterator[_Proposal]:
    """The best positions and the best offset for each piece of evidence, if they fit it.

    The `earlier` ones are tried again, since one that needs a shift may not be the best without it.
    """
    kinds = [candidates.neighbouring(play, as_offsets) for as_offsets in (False, True)]
    for evidence in _evidence(play):
        is_number = evidence.name in play.numbers
        found = [candidates.best(play, kind, evidence) for kind in kinds]
        if min(misfit for _, misfit in found) > (FOR_OBJECTS if is_number else FOR_SUCCESS):
            other = candidates.best(play, candidates.scattered(play, evidence), evidence)
            found += [other] * (other[1] < found[0][1] / 10)
        again = sorted(earlier - {pairs for pairs, _ in found})
        found += [candidates.best(play, [pairs], evidence) for pairs in again]
        for pairs, misfit in found:
            if not pairs or misfit > ROUGH:
                continue
            number = evidence.name if is_number else None
            proposal = _Proposal(_oriented(play, pairs), np.zeros(len(pairs)), number, misfit)
            if number and not (proposal.is_offset or is_object(play, proposal.pairs)):
                proposal = _shifted(play, proposal, evidence)
            if _fits(play, proposal) and _is_about_a_goal(play, proposal, evidence):
                yield proposal


def _evidence(play: FlatPlay) -> Iterator[Evidence]:
    if len(play.hits) > 1:
        yield candidates.of_success(play)
    for name, values in play.numbers.items():
        if len(np.unique(values[play.misses])) < len(play.firsts) / 2:
            continue
        yield (evidence := candidates.of_number(play, name))
        for term in candidates.two_terms(play, evidence) if name == REWARD else ():
            yield candidates.of_number(play, name, term)


def _oriented(play: FlatPlay, pairs: Pairs) -> Pairs:
    """A distance does not tell an object from its goal. The object is what has moved more."""
    achieved, desired = _largest_moves(play, pairs)
    return pairs if achieved >= desired else tuple((j, i) for i, j in pairs)


def _largest_moves(play: FlatPlay, pairs: Pairs) -> Array:
    return play.deviations.max(axis=0)[np.array(pairs)].max(axis=0)


def _shifted(play: FlatPlay, proposal: _Proposal, evidence: Evidence) -> _Proposal:
    """With a constant added to the achieved goal, as for a fingertip, if that fits far better."""
    from scipy.optimize import least_squares  # slow to import, and most runs never get here

    v, values = offsets(play, proposal.pairs, evidence.rows), play.numbers[evidence.name]
    unit, unexplained = v.std(), residual([np.ones(len(v)), values[evidence.rows]])
    if proposal.misfit < EXACT or len(proposal.pairs) == 1:
        return proposal

    def errors(shift: Array) -> Array:
        distances = np.linalg.norm(v / unit + shift, axis=1)
        return unexplained(distances) / distances.std()

    shift = unit * least_squares(errors, proposal.shift, max_nfev=30).x
    misfit = float(evidence.misfit(np.linalg.norm(v + shift, axis=1, keepdims=True))[0])
    usual = np.median(proposal.distances(play, play.firsts))
    if misfit > proposal.misfit / 5 or np.linalg.norm(shift) > usual / 2:
        return proposal
    digits = 1 - int(np.floor(np.log10(np.abs(shift).max())))
    return replace(proposal, shift=shift.round(digits) + 0.0, misfit=misfit)


def _fits(play: FlatPlay, proposal: _Proposal) -> bool:
    if len(play.hits) >= FEW_HITS and _success_misfit(play, proposal) > 3 * FOR_SUCCESS:
        return False
    if not proposal.number:
        return proposal.misfit <= FOR_SUCCESS
    if len(proposal.pairs) == 1:  # each coordinate of a door's handle is some function of any other
        distances = proposal.distances(play, play.misses)
        left = residual([play.numbers[proposal.number][play.misses]])(distances)
        if np.square(left).mean() > FOR_ROBOTS * distances.var():  # so ask for a multiple of it
            return False
    if not is_object(play, proposal.pairs):
        return proposal.misfit <= FOR_ROBOTS
    noise = _median_step(play, proposal.pairs) ** 2 / proposal.distances(play, play.misses).var()
    return bool(proposal.misfit <= min(FOR_OBJECTS + noise, 2 * FOR_ROBOTS))


def _is_about_a_goal(play: FlatPlay, proposal: _Proposal, evidence: Evidence) -> bool:
    """Any constant or any small entry can pass for a goal, unless this holds."""
    achieved, desired = np.transpose(proposal.pairs)
    if proposal.is_offset:  # it must begin anywhere, and about as large as it gets
        begun = play.starts[:, achieved]
        size = np.median(np.linalg.norm(begun, axis=1))
        is_large = size > np.median(proposal.distances(play, play.misses)) / 2
        return bool(is_large and begun.std(axis=0).max() > size / 20)
    if not np.ptp(play.starts[:, desired], axis=0).any():
        return bool(proposal.number and proposal.misfit < EXACT and len(desired) > 1)
    # With the goals of other episodes, it must fit far worse.
    others = play.starts[play.episode[evidence.rows] - 1][:, desired]
    v = play.judged[evidence.rows][:, achieved] + proposal.shift - others
    misfit = evidence.misfit(np.linalg.norm(v, axis=1, keepdims=True))[0]
    return bool(misfit > 4 * proposal.misfit + FOR_SUCCESS)


def _success_misfit(play: FlatPlay, proposal: _Proposal) -> float:
    evidence = candidates.of_success(play)
    return float(evidence.misfit(proposal.distances(play, evidence.rows)[:, None])[0])


def _explains_success(play: FlatPlay, proposal: _Proposal) -> bool:
    return len(play.hits) >= ENOUGH_HITS and _success_misfit(play, proposal) <= FOR_SUCCESS


def _rank(play: FlatPlay, proposal: _Proposal) -> tuple[float, ...]:
    """The most credible comes first."""
    of_success = _success_misfit(play, proposal) if len(play.hits) >= FEW_HITS else 0.0
    return (
        of_success // (FOR_SUCCESS / 4),
        not proposal.number,
        not is_object(play, proposal.pairs),
        proposal.is_offset,
        proposal.misfit,
    )


def _is_confirmed(play: FlatPlay, proposal: _Proposal) -> bool:
    achieved, desired = _largest_moves(play, proposal.pairs)
    if achieved <= 3 * desired or not _radius(play, proposal):
        return False
    if proposal.is_offset and _drives_the_motion(play, proposal):
        return False
    # If the object has been at its goal and failed, success takes more, such as a tool.
    usual = np.median(proposal.distances(play, play.firsts))
    was_in_vain = proposal.distances(play, play.misses).min() < AT_THE_GOAL * usual
    needs_no_success = not play.has_flag or (is_object(play, proposal.pairs) and not was_in_vain)
    is_enough = proposal.number and needs_no_success and not _reward_objects(play, proposal)
    return bool(is_enough) or _explains_success(play, proposal)


def _reward_objects(play: FlatPlay, proposal: _Proposal) -> bool:
    """Whether the place may be one to avoid: the reward grows with the distance, or it follows the
    achieved goal in a fixed direction far better than it follows the distance.
    """
    rows = np.setdiff1d(play.misses, play.firsts)
    gain = play.numbers[REWARD][rows] - play.numbers[REWARD][rows - 1]
    farther = proposal.distances(play, rows) - proposal.distances(play, rows - 1)
    if proposal.number == REWARD:
        return bool(gain @ farther > np.linalg.norm(gain) * np.linalg.norm(farther) / 2)
    moved = (play.after - play.before)[rows][:, [i for i, _ in proposal.pairs]]
    by_direction, by_distance = (
        np.square(residual(x)(gain)).sum() for x in ([*moved.T], [farther])
    )
    return bool(by_direction < by_distance / 4)


def _drives_the_motion(play: FlatPlay, proposal: _Proposal) -> bool:
    """Whether some entry's change is predicted far better with the offset than without.

    A goal exerts no force. This tells it from a pendulum's angle or a speed, and from an offset in
    the robot's own frame, which hindsight could not move by a subtraction.
    """
    own, rng = [i for i, _ in proposal.pairs], np.random.default_rng(0)
    fitted, held = (
        rng.permutation(np.flatnonzero((play.episode % 3 == 0) == is_held))[:FITTED_ROWS]
        for is_held in (False, True)
    )
    change = play.after - play.before
    change = change[:, change[fitted].std(axis=0) * change[held].std(axis=0) > 0]
    change = (change - change.mean(axis=0)) / change.std(axis=0)

    def errors(causes: Array) -> Array:
        """Of a kernel ridge regression, on the held-out episodes."""
        z = (causes - causes.mean(axis=0)) / causes.std(axis=0).clip(min=1e-12)
        z = z / np.sqrt(np.square(z).sum(axis=1).mean())

        def kernel(rows: Array) -> Array:
            products, squares = z[rows] @ z[fitted].T, np.square(z).sum(axis=1)
            return products + np.exp(2 * products - squares[rows, None] - squares[fitted])

        weights = np.linalg.solve(kernel(fitted) + 0.01 * np.eye(len(fitted)), change[fitted])
        return np.square(kernel(held) @ weights - change[held]).mean(axis=0)

    causes = np.hstack([play.before, play.u])
    blind, seeing = errors(np.delete(causes, own, axis=1)), errors(causes)
    return bool(((blind > 0.1) & (seeing < blind / 3)).any())


def _controller(play: FlatPlay, proposal: _Proposal) -> Steer:
    """Halves the offset in each step, by a linear model of how actions and momentum change it."""
    achieved, desired = np.transpose(proposal.pairs)
    change = (play.after - play.before)[:, achieved]
    rows = np.setdiff1d(np.arange(len(change)), play.firsts)
    causes = np.hstack([change[rows - 1], play.u[rows]])
    momentum, gain = np.split(np.linalg.lstsq(causes, change[rows], rcond=None)[0], [len(achieved)])
    inverse = np.linalg.pinv(gain, rcond=0.05)

    def steer(earlier: Array, now: Array) -> Array:
        offset = now[achieved] + proposal.shift - now[desired]
        u = (-offset / 2 - (now - earlier)[achieved] @ momentum) @ inverse
        return (u / np.abs(u).max(initial=1)).astype(np.float32)

    return steer


def _radius(play: FlatPlay, proposal: _Proposal) -> float:
    """Between the farthest successes and the nearest failures; or else a guess."""
    hits, misses = (np.sort(proposal.distances(play, rows)) for rows in (play.hits, play.misses))
    if len(hits) >= FEW_HITS:  # one wrong flag of either kind must not decide
        low = np.quantile(hits, 0.9, method="lower")
        high = max(low, misses[:FEW_HITS][-1])
        is_exact = low < high / 100  # as on a grid
        return float(low + (high if is_exact else min(high, 1.5 * low))) / 2
    guess = GUESSED_RADIUS * np.median(proposal.distances(play, play.firsts))
    return float(min(misses[0], guess) if play.has_flag else guess)


def _found(play: FlatPlay, proposal: _Proposal, layout: GoalMap) -> Found:
    achieved, desired = np.transpose(proposal.pairs).tolist()
    mapping = replace(
        layout,
        achieved=tuple(achieved),
        desired=() if proposal.is_offset else tuple(desired),
        radius=float(f"{_radius(play, proposal):.2g}"),
        aim=AIM if is_object(play, proposal.pairs) else 1.0,
        shift=tuple(proposal.shift.tolist()) if proposal.shift.any() else (),
    )
    explained = [proposal.number] if proposal.number else []
    explained += [candidates.of_success(play).name] * _explains_success(play, proposal)
    reason = f"The distance to a goal in these entries explains {' and '.join(explained)}"
    guessed = ", though its radius is a guess" * (len(play.hits) < FEW_HITS)
    return Found(mapping, f"{reason}{guessed}.", play)
