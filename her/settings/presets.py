"""Reading an option of a group, such as a preset, with the files that it builds on.

The files are written as for Hydra, but Hydra does not read them: it would run callbacks that a file
names, and merge the files, so that a user's settings could not be told from the built-in ones.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from her.core import registry
from her.core.errors import HerError, nearest
from her.core.nested import Nested, nest
from her.settings.files import CONF, GROUPS, is_yaml, options
from her.system.files import read_text


@dataclass
class Option:
    layers: list[Nested] = field(default_factory=list)  # later over earlier
    own: list[Nested] = field(default_factory=list)  # those of them that the user wrote
    chooses: dict[str, str] = field(default_factory=dict)  # options of other groups

    def add(self, other: "Option") -> None:
        self.layers += other.layers
        self.own += other.own
        self.chooses |= other.chooses


def read_option(
    group: str, name: str, folders: Sequence[Path], within: tuple[Path, ...] = ()
) -> Option:
    """`within` are the files that build on it. So a user's file can build on its namesake."""
    option = Option()
    if group in registry.KINDS and (":" in name or name in registry.names(group)):
        option.layers.append({group: {"name": name}})
    if is_yaml(name) and not within:
        path: Path | None = Path(name).expanduser()
    else:
        paths = (folder / group / f"{name.removesuffix('.yaml')}.yaml" for folder in folders)
        path = next((path for path in paths if path.is_file() and path not in within), None)
    if path:
        option.add(_read_file(path, group, folders, (*within, path)))
    elif not option.layers:
        raise _unknown_option(group, name, options(group, folders), within)
    return option


def _read_file(path: Path, group: str, folders: Sequence[Path], within: tuple[Path, ...]) -> Option:
    content, package = _read_yaml(path)
    entries = content.pop("defaults", None) or []
    if not isinstance(entries, list):
        raise HerError(f"The defaults in {path} must be a list, as in [fetch_push, _self_].")
    if package != "_global_":
        content = nest(package.removeprefix("_global_.").replace("_group_", group), content)
    if "hydra" in content or "hydra/" in str(entries):
        raise HerError(
            f"{path} configures Hydra, which a preset may not do, since Hydra runs what it is "
            "given. Remove that part, or give it on the command line."
        )
    option = Option()
    for entry in entries if "_self_" in entries else [*entries, "_self_"]:
        if entry == "_self_":
            option.add(Option([content], [] if path.is_relative_to(CONF) else [content]))
            continue
        chosen, other, name = _read_entry(entry, group, path)
        if chosen:
            option.chooses[other] = name
        else:
            option.add(read_option(other, name, folders, within))
    return option


def _read_entry(entry: Any, group: str, path: Path) -> tuple[bool, str, str]:
    """Whether an entry of a defaults list chooses an option or includes it; its group; its name."""
    if isinstance(entry, dict) and len(entry) == 1:
        entry = "/".join(map(str, *entry.items()))
    found = re.fullmatch(r"(override +)?(?:/(\w+)/)?([^@]+)(?:@_global_|@_here_)?", str(entry))
    if not (isinstance(entry, str) and found and (found[2] or group) in GROUPS) or (
        found[1] and not found[2]
    ):
        raise HerError(
            f"{path} has {entry!r} in its defaults. An entry there is written as fetch_push, "
            "/recipe/paper or `override /agent: sac`."
        )
    return bool(found[1]), found[2] or group, found[3]


def _read_yaml(path: Path) -> tuple[Nested, str]:
    """The content, and the key that a `# @package` line puts it under."""
    text = read_text(path)
    try:
        content = OmegaConf.create(text)
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise HerError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, DictConfig):
        raise HerError(f"{path} must hold settings as `key: value` lines.")
    values: Any = OmegaConf.to_container(content)
    package = re.search(r"^\s*# *@package +(\S+)", text, re.MULTILINE)
    return {str(k): v for k, v in values.items()}, package[1] if package else "_global_"


def _unknown_option(group: str, name: str, known: list[str], within: Sequence[Path]) -> HerError:
    what = "preset" if group == "env" else group
    asked = f", which {within[-1]} builds on" if within else ""
    hint = f" For a Gymnasium id, write env.id={name}." if group == "env" and "-v" in name else ""
    own = f" For your own, write {group}=module:Class." if group in registry.KINDS else ""
    return HerError(
        f"There is no {what} {name}{asked}.{nearest(name, known)}{hint} There are: "
        f"{', '.join(known)}.{own}"
    )
