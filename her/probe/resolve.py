"""From a request and the facts to a run's settings. This reads nothing else, and changes nothing.

`guesses.py` has the rules that change defaults, and `autos.py` one rule for each `auto`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from her.core import registry
from her.core.components import Named, is_auto
from her.core.nested import Nested, dotted, nest
from her.probe import autos, guesses
from her.probe.decision import Basis, Decision
from her.probe.situation import Situation
from her.settings.compose import checked, stack
from her.settings.schema import Settings


def resolve(situation: Situation, may_guess: bool = True) -> tuple[Situation, list[Decision]]:
    """The situation with every `auto` decided, and the decisions in their order."""
    decisions = []
    for guess in guesses.RULES if may_guess and situation.settings.fit_defaults else ():
        if (made := guess(situation)) and (values := _changes(situation.settings, made.values)):
            decisions.append(_with_fallback(replace(made, values=values), situation))
            situation = replace(situation, settings=applied(situation.settings, decisions[-1:]))
    decided, more = decide_autos(situation, autos.RULES)
    return decided, [_with_dependent_autos(guess, situation, more) for guess in decisions] + more


def decide_autos(
    situation: Situation, rules: Mapping[str, autos.Rule]
) -> tuple[Situation, list[Decision]]:
    decisions = []
    for key, rule in rules.items():
        if is_auto(situation.value(key)):
            value, reason, basis = rule(situation)
            decisions.append(Decision({key: value}, reason, basis))
            situation = replace(situation, settings=applied(situation.settings, decisions[-1:]))
    return situation, decisions


def applied(settings: Settings, decisions: Iterable[Decision]) -> Settings:
    """`fitted` gains the keys of the decisions that last for the whole run."""
    values = settings.model_dump(mode="json")
    for decision in decisions:
        if "agent" in decision.values:
            so_far = checked(values, settings)
            values["agent"] = _settings_for_new_agent(decision.values["agent"], so_far)
        if "task" in decision.values:
            values["task"] = {}
        values = stack([values, *(nest(key, value) for key, value in decision.values.items())])
        if decision.basis is not Basis.START:
            values["fitted"] = [*dict.fromkeys([*values["fitted"], *decision.values])]
    return checked(values, settings)


def undoing(decisions: list[Decision], asked: Situation) -> Nested:
    """The values that take back all `decisions`, and any that follow from dropping one of them."""
    keys = [key for made in decisions for key in made.values | made.fallback]
    keys += [key for key in autos.AFTER_SETUP if is_auto(asked.value(key))]
    values = {key: _name_or_value(asked, key) for key in keys}
    return {k: v for k, v in values.items() if v is not None or not k.startswith("agent.")}


def _with_fallback(guess: Decision, before: Situation) -> Decision:
    """What the guess changed goes back to what it was, unless the rule has a better fallback."""
    if guess.on_trial not in guess.values:  # that setting was chosen, and is not in doubt
        return replace(guess, on_trial=None, fallback={})
    earlier = {key: _name_or_value(before, key) for key in guess.values}
    return replace(guess, fallback=earlier | _changes(before.settings, guess.fallback))


def _with_dependent_autos(guess: Decision, undecided: Situation, made: list[Decision]) -> Decision:
    """An `auto` whose value rests on the guess is decided again once the guess is dropped."""
    if not guess.on_trial:
        return guess
    settings = applied(undecided.settings, [replace(guess, values=guess.fallback)])
    other, _ = decide_autos(replace(undecided, settings=settings), autos.RULES)
    lasting = (pair for each in made if each.basis is Basis.FACTS for pair in each.values.items())
    again = {key: "auto" for key, value in lasting if _name_or_value(other, key) != value}
    return replace(guess, fallback=again | guess.fallback)


def _name_or_value(run: Situation, key: str) -> Any:
    value = run.value(key)
    return value.name if isinstance(value, Named) else value


def _settings_for_new_agent(agent: str, settings: Settings) -> Nested:
    """Another agent has its own defaults, and keeps the values that were chosen or fitted."""

    def is_kept(key: str) -> bool:
        return settings.is_chosen(key) or key in settings.fitted

    known = registry.find("agent", agent).Settings.model_fields
    kept = (key for key in settings.agent.given if key in known)
    return {key: settings.agent.given[key] for key in kept if is_kept(f"agent.{key}")}


def _changes(settings: Settings, values: Nested) -> Nested:
    """A guess leaves alone what the user, a preset or a plug-in chose, and what the run lacks."""
    now = dotted(settings.model_dump(mode="json"))

    def applies(key: str) -> bool:
        exists = key in now or "." not in key or key.partition(".")[0] not in registry.KINDS
        return key == "agent" or (exists and not settings.is_chosen(key))

    return {key: value for key, value in values.items() if applies(key) and now.get(key) != value}
