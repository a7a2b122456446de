"""A choice that a run makes for itself."""

import json
from dataclasses import dataclass, field
from enum import StrEnum

from her.core.nested import Nested


class Basis(StrEnum):
    """What a decision rests on, and so how long it lasts."""

    GUESS = "guess"  # the facts suggest another value than the default, for the whole run
    FACTS = "facts"  # an `auto` that follows from the facts, for the whole run
    START = "start"  # an `auto` that also rests on the machine, the ranks or the budget
    TRIAL = "trial"  # training has refuted a guess; these values hold from then on


@dataclass(frozen=True)
class Decision:
    values: Nested  # by dotted key. Giving such a key overrides the decision
    reason: str
    basis: Basis
    on_trial: str | None = None  # the key among a guess's values that training goes on checking
    fallback: Nested = field(default_factory=dict)  # the values to go on with if that fails

    @property
    def as_typed(self) -> str:
        """The values, as on the command line."""
        return " ".join(f"{key}={_as_typed(value)}" for key, value in self.values.items())


def _as_typed(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return json.dumps(value, separators=(",", ":")).replace('"', "")
