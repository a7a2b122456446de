"""Hydra, made to take the command line as people type it and to fail in one line."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from her.core import State, dotted
from her.errors import HerError
from her.settings.compose import unknown_option
from her.settings.files import CONF, GROUPS, options
from her.settings.validation import unknown_key

PATH_KEYS = ("run_dir", "resume", "init_from", "dataset", "demos", "run", "video", "out")
FLAGS_WITH_VALUES = ("--cfg", "-c", "--package", "-p", "--info", "-i")
# Without these, Hydra would make a folder and a log file of its own.
NO_SIDE_EFFECTS = [
    "hydra.run.dir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]


def launch(name: str, arguments: list[str], job: Callable[[DictConfig], Any]) -> None:
    """Run `job` on `conf/<name>.yaml` with the overrides in `arguments`; in a sweep, many times."""
    if {"-h", "--help"} & set(arguments):
        print("Settings are given as KEY=VALUE. Their defaults:\n")
        print((CONF / f"{name}.yaml").read_text())
        return
    arguments, folders = _take_config_dirs(arguments)
    sweep = is_sweep(arguments)
    with tempfile.TemporaryDirectory() as own:
        for folder in folders:
            for file in sorted(folder.rglob("*.yaml")):
                if file.relative_to(folder).parts[0] in GROUPS:
                    _copy_yaml(file, Path(own, file.relative_to(folder)))
        flags, overrides = _split([_stage_file(word, Path(own)) for word in arguments])
        overrides = [_normalise(word, sweep) for word in overrides]
        argv = ["her", *flags, "--config-dir", own, *overrides, *NO_SIDE_EFFECTS]
        failures: list[Exception] = []

        def guarded(config: DictConfig) -> Any:
            """Hydra would print a line of its own for an exception."""
            try:
                return job(config)
            except Exception as error:
                failures.append(error)

        try:
            with _command_line(argv):
                hydra.main(str(CONF), name, version_base="1.3")(guarded)()
            if failures:
                raise failures[0]
        except (HydraException, OmegaConfBaseException) as error:
            raise _explain(error, name, overrides, Path(own)) from error


def is_sweep(arguments: list[str]) -> bool:
    return "--multirun" in arguments or "-m" in arguments


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def values(config: DictConfig) -> State:
    return OmegaConf.to_container(config, resolve=True)  # type: ignore[return-value]


def quoted(text: str) -> str:
    escaped = re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{escaped}'"


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    flags, overrides = [], []
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word.startswith("-") or (before in FLAGS_WITH_VALUES and "=" not in word):
            flags.append(word)
        elif "=" in word or word.startswith("~"):
            overrides.append(word)
        else:
            raise HerError(f"'{word}' is not a setting. Write KEY=VALUE, with no spaces around =.")
    for flag in flags:
        known = (*FLAGS_WITH_VALUES, "--multirun", "-m", "--resolve", "--hydra-help")
        if flag.startswith("-") and flag.partition("=")[0] not in known:
            key = flag.lstrip("-").partition("=")[0].replace("-", "_")
            raise HerError(f"There is no option {flag}. Settings are written as {key}=VALUE.")
    return flags, overrides


def _normalise(override: str, sweep: bool) -> str:
    """Quote paths, which Hydra's grammar refuses if they have spaces or most non-ASCII letters."""
    key, _, value = override.partition("=")
    if key in PATH_KEYS and value and value != "null" and value[0] not in "'\"":
        return f"{key}={','.join(map(quoted, value.split(',') if sweep else [value]))}"
    if key.startswith(
        ("env.kwargs", "env.render_kwargs", "task.kwargs", "guide.", "task.coasting.")
    ):
        return f"++{override}"  # these take keys that no file declares
    return override


def _take_config_dirs(arguments: list[str]) -> tuple[list[str], list[Path]]:
    """The user's own groups: `./conf`, and any folder after `--config-dir`."""
    local = Path("conf").resolve()
    folders, rest = [local] if local.is_dir() and local != CONF else [], []
    words = iter(arguments)
    for word in words:
        flag, _, value = word.partition("=")
        if flag not in ("--config-dir", "-cd"):
            rest.append(word)
        elif (folder := Path(value or next(words, "?"))).is_dir():
            folders.append(folder)
        else:
            raise HerError(f"There is no folder {folder}. Check the path after --config-dir.")
    return rest, folders


def _stage_file(word: str, own: Path) -> str:
    """Let `env=path/to/robot.yaml` name a file."""
    group, _, value = word.partition("=")
    if group not in GROUPS or not value.lower().endswith((".yaml", ".yml")):
        return word
    name = "own_" + re.sub(r"[^A-Za-z0-9_]", "_", Path(value).stem)
    _copy_yaml(Path(value).expanduser(), own / group / f"{name}.yaml")
    return f"{group}={name}"


def _copy_yaml(source: Path, target: Path) -> None:
    """Hydra misses the package line after a byte-order mark, so it gets a clean copy."""
    try:
        data = source.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        content = OmegaConf.create(text)
    except OSError as error:
        raise HerError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise HerError(f"{source} is not UTF-8 text. Save it as that.") from error
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise HerError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, DictConfig):
        raise HerError(f"{source} must hold settings as `key: value` lines.")
    package = re.search(r"^\s*# *@package.*", text, re.MULTILINE)
    target.parent.mkdir(parents=True, exist_ok=True)
    header = package[0].strip() if package else "# @package _global_"
    target.write_text(f"{header}\n{OmegaConf.to_yaml(content)}", encoding="utf-8")


@contextlib.contextmanager
def _command_line(argv: list[str]) -> Iterator[None]:
    before, sys.argv = sys.argv, argv
    os.environ["HYDRA_FULL_ERROR"] = "1"  # raise errors, instead of printing them and exiting
    try:
        yield
    finally:
        sys.argv = before


def _explain(error: Exception, name: str, overrides: list[str], own: Path) -> HerError:
    text = " ".join(str(error).split())
    missing = re.search(r"Could not (?:find|load) '(\w+)/([^']*)'", text)
    if isinstance(error, MissingConfigException) and missing and missing[1] in GROUPS:
        group = missing[1]
        return unknown_option(group, missing[2], options(group) + options(group, own))
    if unknown := re.match(r"Could not override '([^']+)'", text):
        groups = [word for word in overrides if key_of(word) in GROUPS and "," not in word]
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose(name, [f"hydra.searchpath=[{quoted(own.as_uri())}]", *groups])
        known = dotted(OmegaConf.to_container(config))  # type: ignore[arg-type]
        return unknown_key(unknown[1], [*known, *(GROUPS if name == "train" else ())])
    if isinstance(error, OverrideParseException):
        return HerError(
            f"Cannot read {error.override}. Put its value in quotes, as \"KEY='VALUE'\"."
        )
    if ambiguous := re.search(r"Ambiguous value for argument '(.*?)' ", text):
        return HerError(f"{ambiguous[1]} has several values. Add --multirun to run each of them.")
    return HerError(text.partition(" full_key:")[0].partition(" Config search path:")[0])
