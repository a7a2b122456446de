"""`her evaluate`"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from her.cli.command import run_command
from her.cli.overrides import Arguments, key_of, quoted, read_arguments, read_flat
from her.core.data import State
from her.core.errors import HerError
from her.core.success import GOALS_REACHED, wilson_interval
from her.settings.schema import EvaluateSettings
from her.system.files import PICTURES, atomic, check_output
from her.system.watchdog import watched

WRITTEN = "table", "map", "video"
FIGURE = "evaluation.png"


class _Job(NamedTuple):
    values: dict[str, str]  # as they were typed
    given: EvaluateSettings
    figures: State


def main(words: list[str]) -> None:
    arguments = read_arguments(words)
    if arguments.is_sweep and not arguments.flags.keys() & {"--help", "--cfg", "--info"}:
        _sweep(arguments)
    else:
        run_command(EvaluateSettings, arguments, _job)


def _sweep(arguments: Arguments) -> None:
    from her.cli.hydra_app import launch

    with tempfile.TemporaryDirectory() as unused:  # Hydra makes a folder for each job
        overrides = [f"hydra.sweep.dir={quoted(unused)}", *arguments.overrides]
        outcomes = launch(replace(arguments, overrides=overrides), _sweep_job)
    if jobs := [outcome for outcome in outcomes if isinstance(outcome, _Job)]:
        _report_sweep(jobs)
    if errors := {i: str(x) for i, x in enumerate(outcomes) if isinstance(x, HerError)}:
        numbers, causes = ", ".join(map(str, errors)), " ".join(dict.fromkeys(errors.values()))
        raise HerError(f"Of jobs 0 to {len(outcomes) - 1}, these failed: {numbers}. {causes}")


def _job(arguments: Arguments) -> None:
    given = read_flat(EvaluateSettings, arguments)
    figures = _evaluate(given)
    print(_as_json(figures) if given.as_json else _in_words(figures))


def _evaluate(given: EvaluateSettings) -> State:
    from her.app.evaluate import evaluate
    from her.envs.make import clean_stdout

    with watched(), clean_stdout():
        return evaluate(given)


def _sweep_job(arguments: Arguments) -> _Job | HerError:
    """A job that fails does not cost the others their results."""
    try:
        return _numbered_job(arguments)
    except HerError as error:
        return error


def _numbered_job(arguments: Arguments) -> _Job:
    """Maps and videos get the job's number, and all jobs share one table."""
    from hydra.core.hydra_config import HydraConfig

    from her.app import outcomes

    given, number = read_flat(EvaluateSettings, arguments), HydraConfig.get().job.num
    check_output("table", given.table, outcomes.TABLES)
    check_output("figure", given.figure, PICTURES)
    own = given.model_copy(update={"table": None, "figure": None})
    for key in ("map", "video"):
        if name := getattr(given, key):
            setattr(own, key, str(Path(name).with_stem(f"{Path(name).stem}-{number}")))
    values = {key_of(word): _as_typed(word) for word in arguments.overrides}
    return _Job(values, given, _evaluate(own))


def _as_typed(override: str) -> str:
    """Its value, without Hydra's quotes and escapes."""
    return override.partition("=")[2].strip("'").replace("\\:", ":")


def _report_sweep(jobs: list[_Job]) -> None:
    from her.analysis.tables import as_markdown
    from her.analysis.variants import Variant, draw_variants, summary
    from her.app.outcomes import write_table

    first, given, _ = jobs[0]
    differ = [key for key in first if len({values[key] for values, _, _ in jobs}) > 1]
    variants = [Variant({key: values[key] for key in differ}, f) for values, _, f in jobs]
    path = Path(given.figure or FIGURE).expanduser()
    with atomic(path) as file:
        draw_variants(variants).savefig(file, format=path.suffix[1:].lower())
    if given.table:  # the sweep's own `seed` must not hide those of the episodes
        labelled = [({f"given {k}": v for k, v in values.items()}, f) for values, f in variants]
        write_table(given.table, [label | row for label, f in labelled for row in f["rows"]])
    if given.as_json:
        print(*(_as_json(figures | {"given": values}) for values, figures in variants), sep="\n")
        return
    written = [figures[key] for _, figures in variants for key in WRITTEN if figures.get(key)]
    written += filter(None, [given.table, str(path)])
    print(as_markdown(summary(variants)), f"wrote {', '.join(written)}", sep="\n")


def _as_json(figures: State) -> str:
    return json.dumps({key: value for key, value in figures.items() if key != "rows"})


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
    shares = (k for k in figures if k.endswith(("accuracy", "objects_placed")) and "/" not in k)
    lines += [f"{key.replace('_', ' ')} {figures[key]:.1%}" for key in shares]
    keys = (key.removeprefix("info/") for key in figures if key.startswith("info/"))
    lines += [f"info['{key}'] {_number_in_words(key, figures)}" for key in keys]
    for name, group in (figures.get("instructions", {}) | figures.get("tasks", {})).items():
        lines.append(f"  {group['success_rate']:6.1%} of {group['episodes']:<4} {name}")
    return "\n".join(lines + [f"wrote {figures[key]}" for key in WRITTEN if figures.get(key)])


def _number_in_words(key: str, figures: State) -> str:
    """Of a number in `info`. If only some episodes have it, which do says more than its value."""
    last, mean = figures[f"info/{key}"], figures[f"info_mean/{key}"]
    failures, successes = (
        [row[f"info_mean/{key}"] for row in figures["rows"] if row["success"] == won]
        for won in (0, 1)
    )

    def count(values: list[float | None]) -> str:
        return f"{sum(value is not None for value in values)} of {len(values)}"

    if share := figures.get(f"info_share/{key}"):
        where = f"{share:.0%} of the episodes"
        if failures and successes:
            where = f"{count(failures)} failures and {count(successes)} successes"
        return f"occurs in {where}, and is {mean:.4g} on average there"
    text = f"ends at {last:.4g}, and is {mean:.4g} on average"
    if failures and successes:
        return f"{text}, or {sum(failures) / len(failures):.4g} over failures alone"
    return text
