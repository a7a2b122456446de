"""Hydra's launchers and sweepers. They deal out overrides, and `her.settings` composes them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Glob
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import OmegaConfBaseException

from her.cli.overrides import Arguments, is_for_hydra, key_of, parse_override
from her.core.errors import HerError
from her.settings.files import options, search_path

# Without these, Hydra would make a folder and a log file of its own.
NO_SIDE_EFFECTS = [
    "hydra.run.dir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]


def launch(arguments: Arguments, job: Callable[[Arguments], Any]) -> list[Any]:
    """Call `job` with the arguments; in a sweep, with those of each of its jobs.

    Returns what the jobs of a plain sweep gave.
    """
    # Hydra knows none of our settings, so it could not remove one.
    removals = [w for w in arguments.overrides if w.startswith("~") and not is_for_hydra(w)]
    overrides = [_for_hydra(w, arguments) for w in arguments.overrides if w not in removals]
    overrides += NO_SIDE_EFFECTS

    def one_job(_: DictConfig) -> Any:
        config: Any = HydraConfig.get()
        dealt: Any = OmegaConf.to_container(config.overrides.task)
        words = [*removals, *(word.removeprefix("++") for word in dealt)]
        with read_write(config):  # for run_dir=runs/${hydra:job.override_dirname}
            config.job.override_dirname = ",".join(sorted(w for w in words if "${" not in w))
        return job(replace(arguments, overrides=words))

    flags = arguments.flags
    try:
        # `hydra.main` would read `sys.argv`, print errors in its own way, and fail on Python 3.14.
        with hydra.initialize(version_base="1.3", job_name="her"):
            app: Any = GlobalHydra.instance().hydra
            if "--info" in flags:
                app.show_info(flags["--info"] or "all", None, overrides)
            elif "--cfg" in flags:
                app.show_cfg(None, overrides, "hydra", flags.get("--package"), "--resolve" in flags)
            elif arguments.is_sweep:
                batches = app.multirun(None, one_job, overrides) or []
                return [done.return_value for batch in batches for done in batch]
            else:
                app.run(None, one_job, overrides)
    except (HydraException, OmegaConfBaseException) as error:
        text = " ".join(str(error).split())
        raise HerError(text.split(" full_key:")[0].split(" Config search path:")[0]) from error
    return []


def _for_hydra(word: str, arguments: Arguments) -> str:
    """Mark one of our settings with `++`, with which Hydra accepts a key that it does not know."""
    value = parse_override(word).value()
    if is_for_hydra(word):
        return word
    if isinstance(value, Glob):  # as in env=glob(fetch_*)
        names = value.filter(options(key_of(word), search_path(arguments.config_dirs)))
        if not names:
            raise HerError(f"{word} matches nothing. `her --help` lists the choices.")
        word = f"{key_of(word)}={','.join(names)}"
    return f"++{word.lstrip('+')}"
