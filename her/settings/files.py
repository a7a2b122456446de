"""Where presets and recipes are. Light enough for `her --help`."""

from collections.abc import Sequence
from pathlib import Path

from her.core import registry

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has them inside the package, and a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
GROUPS = ("agent", "task", "env", "recipe")  # in the order in which they are layered


def search_path(config_dirs: Sequence[Path] = ()) -> list[Path]:
    """The first folder that has a file wins, so the user's come before the built-in one."""
    folders = [*reversed(config_dirs), Path("conf"), CONF]
    return list(dict.fromkeys(folder.resolve() for folder in folders))


def options(group: str, folders: Sequence[Path] = (CONF,)) -> list[str]:
    files = {path.stem for folder in folders for path in (folder / group).glob("[!_]*.yaml")}
    return sorted({*files, *(registry.names(group) if group in registry.KINDS else ())})


def is_yaml(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))
