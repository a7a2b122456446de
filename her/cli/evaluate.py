"""`her evaluate`"""

import json

from her.cli.command import run_command
from her.cli.overrides import Arguments, read_arguments, read_flat
from her.core.data import State
from her.core.success import GOALS_REACHED, wilson_interval
from her.settings.schema import EvaluateSettings
from her.system.watchdog import watched


def main(words: list[str]) -> None:
    run_command(EvaluateSettings, read_arguments(words), _job)


def _job(arguments: Arguments) -> None:
    given = read_flat(EvaluateSettings, arguments)
    from her.app.evaluate import evaluate
    from her.envs.make import clean_stdout

    with watched(), clean_stdout():
        figures = evaluate(given)
    print(json.dumps(figures) if given.as_json else _in_words(figures))


def _in_words(figures: State) -> str:
    lines = [f"mean return {figures['mean_return']:.4g} over {figures['episodes']} episodes"]
    if GOALS_REACHED in figures:
        rate = figures["any_step_success_rate"]
        low, high = wilson_interval(rate, figures["episodes"])
        success = f"success at any step {rate:.1%} (95% interval {low:.1%} to {high:.1%})"
        lines[0] = f"{success}, {figures[GOALS_REACHED]:.3g} goals per episode, {lines[0]}"
    elif figures["success_rate"] is not None:
        low, high = figures["success_interval"]
        success = f"success {figures['success_rate']:.1%} (95% interval {low:.1%} to {high:.1%})"
        lines[0] = f"{success}, {lines[0]}"
        if figures["any_step_success_rate"] > figures["success_rate"]:
            lines.append(f"success at any step {figures['any_step_success_rate']:.1%}")
    lines += [
        f"{k.replace('_', ' ')} {v:.1%}" for k, v in figures.items() if k.endswith("accuracy")
    ]
    for name, group in (figures.get("instructions", {}) | figures.get("tasks", {})).items():
        lines.append(f"  {group['success_rate']:6.1%} of {group['episodes']:<4} {name}")
    return "\n".join(lines + ([f"wrote {figures['video']}"] if "video" in figures else []))
