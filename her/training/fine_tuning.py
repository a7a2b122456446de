"""Going on from a trained policy without losing its skill.

A new run's buffer is small and its critic is new, or was made for another environment. An actor
that followed that critic freely would unlearn what it knows. So two supports are given, and taken
away as the run gathers steps of its own.
"""

import copy
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from her.agents.base import Transitions
from her.core.components import Component
from her.core.data import Array, State
from her.nn.actor import Actor, load_weights, weights
from her.nn.optim import gradient_pieces
from her.replay.buffer import EpisodeBuffer, row_type
from her.training.experience import Source

# Both supports fade to nothing over so many steps of the run.
HOLD_WEIGHT, HOLD_STEPS = 15.0, 20_000
OLD_SHARE, OLD_STEPS = 0.5, 5000
FOLLOWS = 0.002  # the share of the way to the actor that its anchor moves in an update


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
    """Mixes the source's steps into batches, and may hold the actor near an anchor:

        actor_loss += weight * mean((pi(state, goal) - anchor(state, goal))^2)

    The anchor begins as the source's policy, and follows the actor slowly. So the actor changes
    only where the critic asks for the same change over many updates.
    """

    def __init__(self, actor: Actor) -> None:
        self._actor, self._dtype = actor, row_type(actor.spec)
        self._anchor: Actor | None = None
        self._old: EpisodeBuffer | None = None
        self._steps = 0

    def begin(self, hold: bool, rows: Array | None) -> None:
        """Call this once the actor has its weights."""
        self._anchor = self._actor.with_net(copy.deepcopy(self._actor.net).eval()) if hold else None
        if rows is not None:
            self._old = EpisodeBuffer(self._dtype, len(rows))
            self._old.add(rows)

    @property
    def holds_actor(self) -> bool:
        return self._anchor is not None

    def mixed(self, sources: list[Source], steps: int) -> list[Source]:
        """The sources of the next batches, once the run has taken `steps` steps."""
        self._steps = steps
        self._anchor = self._anchor if steps < HOLD_STEPS else None
        self._old = self._old if steps < OLD_STEPS else None
        own, *others = sources
        rows = int(own.rows * OLD_SHARE * (1 - steps / OLD_STEPS))
        if self._old is None or not rows:
            return sources
        return [replace(own, rows=own.rows - rows), Source(self._old, own.sampler, rows), *others]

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
        weight = HOLD_WEIGHT * (1 - self._steps / HOLD_STEPS) ** 2
        loss = weight * (now - anchor).square().mean()
        gradient += torch.cat(gradient_pieces(loss, parameters))

    def state(self) -> State:
        return {
            "anchor": weights(self._anchor.net) if self._anchor else None,
            "rows": self._old.newest(self._old.rows_held) if self._old else None,
        }

    def load(self, state: State) -> None:
        rows = state.get("rows")
        self.begin(bool(state.get("anchor")), None if rows is None else rows.astype(self._dtype))
        if self._anchor:
            load_weights(self._anchor.net, state["anchor"])
