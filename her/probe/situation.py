"""What a run has and lacks, given its settings, its environment and its machine."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from her.core import registry
from her.core.components import is_auto
from her.core.errors import HerError
from her.core.needs import MAX_ENTRIES, Knowledge, Need, Requires, Unused, Uses
from her.core.nested import is_under
from her.core.validation import marks
from her.probe.facts import Facts
from her.settings.schema import Settings
from her.system.machine import Machine

M = TypeVar("M")


@dataclass(frozen=True)
class Situation:
    settings: Settings
    facts: Facts
    machine: Machine
    task_provides: frozenset[Need]  # a task is made before the probe, and may differ from its class
    source_had_critic: bool = False  # whether one trained the policy in `init_from`

    @property
    def needs(self) -> frozenset[Need]:
        """Of all the components that the settings name."""
        return frozenset().union(*(found.needs for found in self._classes.values()))

    def has(self, *needs: Need) -> bool:
        return self._provided.issuperset(needs)

    def why_not(self, *needs: Need) -> str | None:
        """The words for the first of `needs` that the run lacks."""
        return next((self._words(need)[0] for need in needs if not self.has(need)), None)

    def require(self, subject: str, needs: Any) -> None:
        for need in Need:
            if need in needs and not self.has(need):
                raise HerError("{} cannot be used: {}. {}".format(subject, *self._words(need)))

    def check_needs(self) -> None:
        """Refuse a component or a setting that needs what the run lacks."""
        for kind, choice in registry.chosen(self.settings):
            key = registry.KINDS[kind].key
            self.require(f"{key}={choice.name}", registry.find(kind, choice.name).needs)
        for key, mark in self._marks(Requires):
            if self.value(key) not in mark.off and not self.why_unused(key):
                self.require(key, mark.needs)

    def why_unused(self, key: str) -> str | None:
        """Why a setting has no effect on this run, if it has none."""
        for marked, uses in self._marks(Uses):
            if is_under(key, marked) and (reason := self.why_not(*uses.needs)):
                return reason
        for marked, unused in self._marks(Unused):
            if is_under(key, marked) and unused.when(self.settings):
                return unused.because
        return None

    def declared_knowledge(self) -> list[str]:
        keys = (key for key, _ in self._marks(Knowledge) if key not in self.settings.fitted)
        return [key for key in keys if self.value(key) not in (None, [], "auto")]

    def uses(self, key: str) -> bool:
        """Whether the knowledge under `key` is declared, and the run can use it."""
        return key in self.declared_knowledge() and not self.why_unused(key)

    def value(self, key: str) -> Any:
        """None for a setting that the run's agent or task lacks."""
        value: Any = self.settings
        for name in key.split("."):
            value = getattr(value, name, None)
        return value

    @functools.cached_property
    def _classes(self) -> dict[str, Any]:
        return {kind: registry.find(kind, c.name) for kind, c in registry.chosen(self.settings)}

    def _marks(self, kind: type[M]) -> Iterator[tuple[str, M]]:
        yield from marks(Settings, kind)
        for group in ("agent", "task"):
            model: type[BaseModel] = self._classes[group].Settings
            yield from marks(model, kind, f"{group}.")

    @functools.cached_property
    def _provided(self) -> frozenset[Need]:
        given, facts = self.settings, self.facts
        sees_achieved = given.sees_achieved_goal
        holds = {
            Need.GOALS: facts.goal_width,
            Need.POINT_GOALS: Need.SENTENCES not in self.task_provides
            and not facts.goals_are_images,
            Need.PLACES: not (facts.mapped and facts.mapped.are_offsets),
            Need.OBJECT: facts.has_object,
            Need.FEW_ENTRIES: facts.observation_width + facts.goal_width <= MAX_ENTRIES,
            Need.REWARD_WITHOUT_INFO: not (facts.goals and facts.goals.reward_reads_info),
            Need.CONTINUOUS: not facts.discrete_actions,
            Need.DISCRETE: facts.discrete_actions,
            Need.IMAGES: facts.image_sides,
            Need.NO_IMAGES: not facts.image_sides,
            Need.SINGLE_ENVIRONMENTS: not facts.vector_size,
            Need.SEES_ACHIEVED: not facts.hides_achieved_goal
            if is_auto(sees_achieved)
            else sees_achieved,
            Need.RELATIVE_GOALS: given.relative_goals,
            Need.NO_ENCODER: not (
                given.encoder or facts.image_sides or Need.SENTENCES in self.task_provides
            ),
            Need.NO_HISTORY: given.history == 1,
            Need.ONE_OBJECT: given.objects in ("auto", "none"),
            Need.NO_MEMORY: given.history == 1 and not given.env.max_action_change,
            Need.SIMULATED: not given.env.real,
            Need.ONLINE: not given.dataset,
            Need.NO_RECORDINGS: not (given.dataset or given.demos),
            Need.REPLAY_K: given.replay_k or Need.USES_STRATEGY not in self.task_provides,
            Need.ONE_RANK: self.machine.ranks == 1,
        }
        others = (found.provides for kind, found in self._classes.items() if kind != "task")
        return self.task_provides.union(filter(holds.get, holds), *others)

    def _words(self, need: Need) -> list[str]:
        names = {registry.KINDS[kind].key: c.name for kind, c in registry.chosen(self.settings)}
        return [text.format(**names, **vars(self.settings.env)) for text in need.value]
