"""From a run folder back to its settings and its state."""

from pathlib import Path

from her import storage
from her.core import State
from her.errors import HerError
from her.formats.run_folder import RunFolder
from her.policy import load_actor
from her.settings.compose import from_stored, resumed
from her.settings.schema import Settings
from her.spec import EnvSpec
from her.training.log import read_progress


def stored_settings(given: State) -> Settings:
    """The settings with which to go on with the run in `given["resume"]`."""
    given = dict(given)
    run_dir = given.pop("resume")
    if Path(given.pop("run_dir", None) or run_dir).resolve() != Path(run_dir).resolve():
        raise HerError("A resumed run stays in its folder. Leave run_dir out, or copy the folder.")
    stored = from_stored(RunFolder(run_dir).read_config())
    return resumed(stored, given).model_copy(update={"run_dir": run_dir, "resume": run_dir})


def open_saved(folder: RunFolder, settings: Settings) -> tuple[State | None, EnvSpec | None]:
    """Take the folder, and return the state and spec to resume from; none if it never saved."""
    folder.acquire()
    latest = folder.checkpoint("latest")
    if not latest.exists() and not read_progress(folder.progress):
        return None, None
    saved = storage.load(latest, "checkpoint")
    if "training" not in saved:
        raise HerError(f"{latest} holds only a policy. Start a new run from it with init_from.")
    done = saved["training"]["run"]["progress"]
    if settings.steps <= done and settings.steps < from_stored(folder.read_config()).steps:
        raise HerError(f"steps is the total, and the run has done {done:,} already. Give more.")
    return saved["training"], load_actor(saved).spec
