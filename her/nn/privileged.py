"""Observations for the critic alone (Pinto et al. 2018).

While it trains, the actor gets the same state as the critic, and its weights for the privileged
columns are kept at zero. So agents and kernels need not know of them.
"""

from dataclasses import replace

import numpy as np
import torch

from her.core.data import Array, Observation
from her.nn.actor import Actor
from her.nn.inputs import Inputs


def privileged_columns(actor: Actor) -> Array:
    """Those of the state that rest on a privileged entry."""
    spec = actor.spec
    o, g, ag = (np.zeros((1, width)) for width in (spec.o_width, spec.g_width, spec.ag_width))
    o[:, spec.o_width - spec.privileged_width :] = np.nan
    return np.flatnonzero(np.isnan(actor.inputs.raw(Observation(o, g, ag))))


@torch.no_grad()
def blind(actor: Actor, columns: Array) -> None:
    next(actor.net.parameters())[:, columns] = 0


def without_privileged(actor: Actor) -> Actor:
    """The same policy, for observations that lack the privileged entries."""
    if not actor.spec.privileged_width:
        return actor
    spec, state = actor.spec, actor.to_state()
    columns, weights = privileged_columns(actor), state["weights"]
    seen = tuple(entry for entry in spec.observations.o if not entry.privileged)
    spec = replace(spec, observations=replace(spec.observations, o=seen))
    entries = state["inputs"]["entries"]
    inputs = state["inputs"] | {"entries": entries and [i for i in entries if i < spec.o_width]}
    net = state["net"] | {"state_width": Inputs(spec, **inputs).state_width}
    statistics = (f"inputs.normalizer.{name}" for name in ("mean", "squares", "std"))
    for name in ("net.layers.0.weight", *statistics):
        weights[name] = np.delete(weights[name], columns, axis=-1)
    return Actor.from_state(state | {"spec": spec.to_state(), "inputs": inputs, "net": net}).eval()
