"""Going on from a trained policy without losing its skill.

A new run's buffer is small and its critic is new, or was made for another environment. An actor
that followed that critic freely would unlearn what it knows. So two supports are given, and taken
away as the run's own steps show that they are not needed.
"""

import copy
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from her.agents.base import Transitions
from her.core.components import Component
from her.core.data import Array, State
from her.nn.actor import Actor, load_weights, weights
from her.nn.optim import gradient_pieces
from her.replay.buffer import EpisodeBuffer, row_type
from her.training.experience import Source
from her.training.fine_tuning_evidence import Value, critic_skill, old_steps_help

LOOK_EVERY = 200  # new rows in the run's buffer
HOLD_WEIGHT = 15.0
FOLLOWS = 0.002  # the share of the way to the actor that its anchor moves in an update
TRUSTED = 0.25  # the skill of a critic at which the hold ends
JUDGED_ROWS, NEWEST_LOOK = 1024, 0.2  # of a look at that skill; its weight in their moving average
OLD_SHARE, MIN_SHARE = 0.5, 0.02  # of a batch: the most, and where the old steps are dropped
RISE, FALL = 1.25, 0.6  # the factors of that share, at a look where they help and where they do not
FITTED_ROWS = 4000  # the latest of each buffer


@dataclass(frozen=True)
class Inheritance:
    """What `init_from` gives. A bare policy has only its actor."""

    actor: Actor
    agent: State = field(default_factory=dict)  # as from `Updater.state`
    buffers: State = field(default_factory=dict)  # as from `Updater.buffers`
    planner: State = field(default_factory=dict)
    search: State = field(default_factory=dict)
    rows: Array | None = None  # of the latest episodes in its replay buffer


class FineTuning(Component):
    """Mixes the source's steps into batches while they help, and may hold the actor near an anchor:

        actor_loss += weight * mean((pi(state, goal) - anchor(state, goal))^2)

    The anchor begins as the source's policy, and follows the actor slowly. So the actor changes
    only where the critic asks for the same change over many updates. The weight falls as the
    critic's skill rises.
    """

    def __init__(self, actor: Actor, value: Value) -> None:
        self._actor, self._value, self._dtype = actor, value, row_type(actor.spec)
        self._anchor: Actor | None = None
        self._old: EpisodeBuffer | None = None
        self._skill, self._old_share = 0.0, OLD_SHARE
        self._looked_at = 0  # the rows that the run's buffer had been given by then

    def begin(self, hold: bool, rows: Array | None) -> None:
        """Call this once the actor has its weights."""
        self._anchor = self._actor.with_net(copy.deepcopy(self._actor.net).eval()) if hold else None
        self._skill = 0.0
        if rows is not None:
            self._old = EpisodeBuffer(self._dtype, len(rows))
            self._old.add(rows)

    @property
    def holds_actor(self) -> bool:
        return self._anchor is not None

    def mixed(self, sources: list[Source], steps: int) -> list[Source]:
        """The sources of the next batches, once the run has taken `steps` steps."""
        own, *others = sources
        self._look(own, np.random.default_rng(steps))
        if self._old is None or not (rows := int(own.rows * self._old_share)):
            return sources
        return [replace(own, rows=own.rows - rows), Source(self._old, own.sampler, rows), *others]

    def _look(self, own: Source, rng: np.random.Generator) -> None:
        """Weigh both supports, if enough episodes have come since the last look."""
        buffer = own.buffer
        self._looked_at = min(self._looked_at, buffer.rows_added)  # a resume may have lost rows
        if buffer.rows_added - self._looked_at < LOOK_EVERY:
            return
        new = min(buffer.rows_added - self._looked_at, buffer.rows_held)
        self._looked_at = buffer.rows_added
        if self._anchor:
            latest = EpisodeBuffer(buffer.dtype, new)
            latest.add(buffer.newest(new))
            skill = critic_skill(self._value, *own.sampler(latest, JUDGED_ROWS, rng))
            self._skill += NEWEST_LOOK * (skill - self._skill)
            self._anchor = self._anchor if self._skill < TRUSTED else None
        if self._old and new < buffer.rows_held:
            rows = self._old.newest(FITTED_ROWS), buffer.newest(FITTED_ROWS + new)
            share = self._old_share * (RISE if old_steps_help(*rows, new) else FALL)
            of_all_steps = len(self._old) / (len(self._old) + len(buffer))
            self._old_share = min(share, OLD_SHARE, of_all_steps)
            self._old = self._old if self._old_share >= MIN_SHARE else None

    def pull(self, batch: Transitions, gradient: Tensor) -> None:
        """Add to the `gradient` of the actor's network, if that is still held."""
        if self._anchor is None:
            return
        parameters = list(self._actor.net.parameters())
        with torch.no_grad():
            for w, current in zip(self._anchor.net.parameters(), parameters, strict=True):
                w.lerp_(current, FOLLOWS)
            anchor = self._anchor.head(self._anchor.net(batch.state, batch.goal))
        now = self._actor.head(self._actor.net(batch.state, batch.goal))
        weight = HOLD_WEIGHT * (1 - max(self._skill, 0) / TRUSTED) ** 2
        loss = weight * (now - anchor).square().mean()
        gradient += torch.cat(gradient_pieces(loss, parameters))

    def state(self) -> State:
        return {
            "anchor": weights(self._anchor.net) if self._anchor else None,
            "rows": self._old.newest(self._old.rows_held) if self._old else None,
            "skill": self._skill,
            "old_share": self._old_share,
            "looked_at": self._looked_at,
        }

    def load(self, state: State) -> None:
        rows = state.get("rows")
        self.begin(bool(state.get("anchor")), None if rows is None else rows.astype(self._dtype))
        self._skill, self._looked_at = state.get("skill", 0.0), state.get("looked_at", 0)
        self._old_share = state.get("old_share", OLD_SHARE)
        if self._anchor:
            load_weights(self._anchor.net, state["anchor"])
