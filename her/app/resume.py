"""From a run folder back to its settings and its state."""

import logging
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from her.app.earlier import Resumed
from her.app.problem import Problem
from her.core.data import State
from her.core.errors import HerError
from her.core.imports import import_named_by_user, importing_only
from her.core.nested import dotted, is_under, nest
from her.core.success import counted_success
from her.policy import load_actor
from her.probe.decision import Basis, Decision
from her.probe.facts import Facts
from her.settings.compose import Request, compose
from her.settings.schema import Settings
from her.settings.stored import escaped, from_stored, is_operational, resumed
from her.store import archive
from her.store.progress import parse, read_progress
from her.store.run_folder import RunFolder
from her.training.contract import RESERVED
from her.training.loop import Result

log = logging.getLogger(__name__)


def settings_for(request: Request) -> Settings:
    """Those of a new run, or those with which to go on with the one that `resume` names."""
    folders = {key: request.given.get(key) for key in ("resume", "run_dir")}
    if folders["resume"] is None:
        settings = compose(request)
        if not settings.resume:
            return settings
        folders["resume"] = settings.resume  # a preset names it
    elif "${" in str(folders["resume"]):
        folders["resume"] = compose(request).resume
    path = str(folders["resume"])
    if Path(str(folders["run_dir"] or path)).resolve() != Path(path).resolve():
        raise HerError("A resumed run stays in its folder. Leave run_dir out, or copy the folder.")
    folder = RunFolder(path)
    stored = read_settings(folder).model_copy(update={"trust": False, "drop_lost_replay": False})
    if not folder.config.exists():
        log.warning("%s is missing, so the checkpoint's settings are used.", folder.config)
    for key in ("env.id", "logger", "logger.name"):
        import_named_by_user(request.given.get(key))
    with importing_only(folder.allowed_modules(request.given.get("trust") is True), path):
        return resumed(stored, request).model_copy(update={"run_dir": path, "resume": path})


def going_on_with(asked: Settings) -> Settings:
    """The settings with which to resume the run in `run_dir`, if it was started as `asked`."""
    fitted = read_settings(RunFolder(asked.run_dir or "")).fitted
    same = dotted(asked.model_dump(mode="json")) | {"resume": asked.run_dir}
    for key in list(same):
        was_fitted = any(is_under(key, other) for other in fitted)
        if key == "fitted" or (was_fitted and not asked.is_chosen(key)):
            del same[key]
    settings = settings_for(Request(values=[nest(k, escaped(v)) for k, v in same.items()]))
    settings.typed.clear()
    return settings


def read_settings(folder: RunFolder) -> Settings:
    """Those in `config.yaml`, which must agree with the ones that the checkpoint was made with."""
    latest = folder.checkpoint("latest")
    if not latest.exists():
        return _read_config(folder)
    saved = archive.load(latest, "checkpoint", lazy=True)
    if "settings" not in saved:
        raise HerError(f"{latest} holds no settings. Restore it from a copy.")
    trained = from_stored(saved["settings"])
    # While a guess is being dropped, config.yaml may be a step ahead of the checkpoint.
    is_changing = "training" in saved and saved["training"]["run"]["at"].get("refuted")
    if is_changing or not folder.config.exists():
        return trained
    fix = "delete the file to go on with the settings in the checkpoint."
    try:
        settings, written = _read_config(folder), dotted(folder.read_config())
    except HerError as error:
        raise HerError(f"{error} Or {fix}") from error
    for key in dotted(saved["settings"]):
        if not any(f"{other}.".startswith(f"{key}.") for other in written):
            raise HerError(f"{folder.config} is incomplete: it lacks {key}. Restore it, or {fix}")
    old, new = dotted(trained.model_dump()), dotted(settings.model_dump())
    for key in new | old:
        if old.get(key) != new.get(key) and not is_operational(key):
            raise HerError(
                f"{folder.config} has {key}={new.get(key)!r}, but the run was trained with "
                f"{old.get(key)!r}, and a resumed run keeps its settings. Undo the edit, or {fix}"
            )
    return settings


def _read_config(folder: RunFolder) -> Settings:
    config = folder.read_config()
    try:
        return from_stored(config)
    except HerError as error:
        raise HerError(f"{folder.config} is damaged. {error}") from error
    except (TypeError, AttributeError) as error:  # a section is no mapping
        raise HerError(f"{folder.config} is damaged. Restore it from a copy.") from error


def finished_run(settings: Settings) -> Result | None:
    """How the run that `settings` resumes has ended, if nothing is left of its budget."""
    folder = RunFolder(settings.resume or "")
    if not settings.resume or not folder.checkpoint("latest").exists():
        return None
    saved = archive.load(folder.checkpoint("latest"), "checkpoint", lazy=True)
    if "training" not in saved or saved["settings"]["steps"] != settings.steps:
        return None
    run, goal = saved["training"]["run"], settings.stop_at_success
    last = run["at"]["last"]
    succeeded = goal is not None and counted_success(last, "test/") >= goal
    if run["progress"] < settings.steps and not succeeded:
        return None
    history = parse(run["log"]["table"], folder.progress)
    return Result(folder.path, history, last, saved["env_steps"], final=folder.read_final())


def open_saved(folder: RunFolder, settings: Settings) -> State | None:
    """Take the folder, and return the checkpoint to resume from; none if it never saved."""
    folder.acquire()
    latest = folder.checkpoint("latest")
    if not latest.exists() and not read_progress(folder.progress):
        return None
    if not latest.exists():
        raise HerError(
            f"{latest} is missing. Restore it from a copy, or start a new run from the best "
            f"policy with init_from={folder.path}."
        )
    saved = archive.load(latest, "checkpoint")
    if "training" not in saved:
        raise HerError(f"{latest} holds only a policy. Start a new run from it with init_from.")
    done = saved["training"]["run"]["progress"]
    if settings.steps <= done and settings.steps < read_settings(folder).steps:
        raise HerError(f"steps is the total, and the run has done {done:,} already. Give more.")
    return saved


def decided_state(problem: Problem) -> State:
    return to_jsonable_python({"facts": problem.situation.facts, "decisions": problem.decisions})


def as_resumed(saved: State, ranks: int) -> Resumed:
    """The inverse of `decided_state`, for a checkpoint that goes on with `ranks` ranks."""
    training, dropped = saved["training"], None
    decisions = TypeAdapter(list[Decision]).validate_python(saved["decisions"])
    if refuted := training["run"]["at"].get("refuted"):
        key, evidence = refuted
        i, guess = next((i, made) for i, made in enumerate(decisions) if made.on_trial == key)
        wrong = replace(guess, values={key: guess.values[key]}).as_typed
        dropped = Decision(guess.fallback, f"{evidence} So the run drops {wrong}.", Basis.TRIAL)
        decisions[i] = replace(guess, on_trial=None, fallback={})
        if key in ("env.goal", "objects"):  # every other guess was about those goals
            decisions = [replace(made, on_trial=None, fallback={}) for made in decisions]
        decisions.append(dropped)
        if key == "agent":  # the buffer and the statistics of the inputs serve the next one too
            training["shared"]["agent"] = {k: training["shared"]["agent"][k] for k in RESERVED}
    return Resumed(
        spec=load_actor(saved).spec,
        facts=TypeAdapter(Facts | None).validate_python(saved["facts"]),
        decisions=decisions,
        generation=training["run"]["at"]["cycles"] if len(training["ranks"]) != ranks else 0,
        dropped=dropped,
    )
