"""Hydra's launchers and sweepers. They deal out overrides, and `her.settings` composes them."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from hydra.version import setbase
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from her.cli.overrides import Arguments, key_of, unreadable
from her.core.errors import HerError
from her.settings.files import GROUPS, options, search_path

# Without these, Hydra would make a folder and a log file of its own.
NO_SIDE_EFFECTS = [
    "hydra.run.dir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]


class _Loader(ConfigLoaderImpl):
    """Composes only Hydra's own settings, and hands the other overrides on as they are."""

    def __init__(self, arguments: Arguments) -> None:
        super().__init__(create_config_search_path(None))
        self._options = {g: options(g, search_path(arguments.config_dirs)) for g in GROUPS}

    def load_configuration(
        self, config_name: str | None, overrides: list[str], *more: Any, **named: Any
    ) -> DictConfig:
        ours = [word for word in overrides if not key_of(word).startswith(("hydra.", "hydra/"))]
        its_own = [word for word in overrides if word not in ours]
        config = super().load_configuration(config_name, its_own, *more, **named)
        config.hydra.overrides.task = ours
        config.hydra.job.override_dirname = ",".join(sorted(w for w in ours if "${" not in w))
        return config

    def get_group_options(self, group_name: str, *more: Any, **named: Any) -> list[str]:
        """For `env=glob(fetch_*)`."""
        return self._options.get(group_name) or super().get_group_options(
            group_name, *more, **named
        )


def launch(arguments: Arguments, job: Callable[[Arguments], Any]) -> None:
    """Call `job` with the arguments; in a sweep, with those of each of its jobs."""

    def one_job(config: DictConfig) -> Any:
        overrides = HydraConfig.get().overrides.task
        words = [overrides._get_node(i)._value() for i in range(len(overrides))]  # type: ignore[attr-defined]
        return job(replace(arguments, overrides=words))

    setbase("1.3")
    hydra, flags = Hydra("her", _Loader(arguments)), arguments.flags
    overrides = [*arguments.overrides, *NO_SIDE_EFFECTS]
    GlobalHydra.instance().initialize(hydra)
    try:
        if "--hydra-help" in flags:
            parser = get_args_parser()
            hydra.hydra_help(None, parser, argparse.Namespace(overrides=overrides))
        elif "--info" in flags:
            hydra.show_info(flags["--info"] or "all", None, overrides)
        elif "--cfg" in flags:
            hydra.show_cfg(None, overrides, "hydra", flags.get("--package"), "--resolve" in flags)
        else:
            (hydra.multirun if arguments.is_sweep else hydra.run)(None, one_job, overrides)
    except OverrideParseException as error:
        raise unreadable(error.override) from error
    except (HydraException, OmegaConfBaseException) as error:
        text = " ".join(str(error).split())
        raise HerError(text.split(" full_key:")[0].split(" Config search path:")[0]) from error
    finally:
        GlobalHydra.instance().clear()
