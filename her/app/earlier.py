"""What a run takes over from an earlier one: itself before a resume, or that in `init_from`."""

from typing import NamedTuple

from her.app import objects
from her.app.goal_mapping import KEY
from her.core.spec import EnvSpec
from her.probe.decision import Decision
from her.probe.facts import Facts

STORED_WITH = {KEY, objects.KEY, "env.action_repeat"}  # transitions depend on these


class Resumed(NamedTuple):
    """What a run that is being resumed had found and decided."""

    spec: EnvSpec
    facts: Facts | None
    decisions: list[Decision]
    generation: int = 0
    dropped: Decision | None = None  # undoes a refuted guess, and has yet to be applied

    @property
    def has_new_agent(self) -> bool:
        return bool(self.dropped and "agent" in self.dropped.values)

    @property
    def starts_over(self) -> bool:
        """Whether the stored transitions rest on the dropped guess, and so are of no more use."""
        return bool(self.dropped and self.dropped.values.keys() & STORED_WITH)


class Origin(NamedTuple):
    """Of the policy in `init_from`."""

    had_critic: bool
    spec: EnvSpec
