"""KEY=VALUE arguments, in Hydra's grammar, taken as people type them."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from pydantic import BaseModel

from her.core.errors import HerError
from her.core.nested import Nested, merged
from her.core.validation import defaults_of, validate
from her.settings.compose import Request, resolve
from her.settings.files import GROUPS, is_yaml

S = TypeVar("S", bound=BaseModel)

PATH_KEYS: tuple[str, ...] = (
    "run_dir",
    "resume",
    "init_from",
    "dataset",
    "demos",
    "run",
    "video",
    "out",
)
PATH_KEYS += ("table", "map", "figure")
SHORT_FLAGS = {"-m": "--multirun", "-c": "--cfg", "-p": "--package", "-i": "--info", "-h": "--help"}
SHORT_FLAGS |= {"-cd": "--config-dir", "--hydra-help": "--help"}
FLAGS_WITH_VALUES = ("--cfg", "--package", "--info", "--config-dir")
SWITCHES = ("--multirun", "--resolve", "--help")


@dataclass
class Arguments:
    overrides: list[str] = field(default_factory=list)
    flags: dict[str, str] = field(default_factory=dict)
    config_dirs: list[Path] = field(default_factory=list)

    @property
    def is_sweep(self) -> bool:
        return "--multirun" in self.flags


def read_arguments(words: list[str]) -> Arguments:
    found, rest = Arguments(), list(words)
    while rest:
        word = rest.pop(0)
        flag, _, value = word.partition("=")
        flag = SHORT_FLAGS.get(flag, flag)
        if flag in FLAGS_WITH_VALUES and not value and rest:
            is_value = flag == "--config-dir" or not re.match(r"-|~|.*=", rest[0])
            value = rest.pop(0) if is_value else ""
        if flag == "--config-dir":
            if not (value and Path(value).is_dir()):
                raise HerError(f"There is no folder {value}. Check the path after --config-dir.")
            found.config_dirs.append(Path(value).resolve())
        elif flag in FLAGS_WITH_VALUES + SWITCHES:
            found.flags[flag] = value
        elif "=" in word or word.startswith("~") or word.startswith("-"):
            found.overrides.append(word)
        else:
            raise HerError(f"'{word}' is not a setting. Write KEY=VALUE, with no spaces around =.")
    for word in found.overrides:
        if word.startswith("-"):
            key = word.lstrip("-").partition("=")[0].replace("-", "_")
            raise HerError(f"There is no option {word}. Settings are written as {key}=VALUE.")
    found.overrides = [_with_quoted_paths(word, found.is_sweep) for word in found.overrides]
    return found


def read_request(arguments: Arguments) -> Request:
    setup_globals()  # Hydra's resolvers, such as ${now:%H-%M}
    request = Request(config_dirs=arguments.config_dirs)
    for word in arguments.overrides:
        override = parse_override(word)
        if override.is_sweep_override():
            raise HerError(
                f"{word} has several values. Add --multirun to run each of them, or put a list in "
                "[brackets]."
            )
        if override.is_delete():
            request.removed.append(override.key_or_group)
        else:
            request.add(override.key_or_group, override.value())
    return request


def read_flat(model: type[S], arguments: Arguments) -> S:
    """The settings of a command that has no presets."""
    request = read_request(arguments)
    values = merged(defaults_of(model), *request.values, dict(request.choices))
    return validate(model, resolve(values))


def as_yaml(values: Nested) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def parse_override(word: str) -> Override:
    try:
        return OverridesParser.create().parse_overrides([word])[0]
    except HydraException as error:
        raise HerError(
            f"Cannot read {word}. Put its value in quotes, as \"KEY='VALUE'\"."
        ) from error


def is_for_hydra(override: str) -> bool:
    return key_of(override).startswith(("hydra.", "hydra/"))


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    escaped = re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{escaped}'"


def _with_quoted_paths(override: str, sweep: bool) -> str:
    """Hydra's grammar refuses a bare path that has spaces or most non-ASCII letters."""
    key, _, value = override.partition("=")
    is_path = key in PATH_KEYS or (key in GROUPS and is_yaml(value))
    if is_path and value and value != "null" and value[0] not in "'\"":
        return f"{key}={','.join(map(quoted, value.split(',') if sweep else [value]))}"
    return override
