"""Where the configuration files are. Light enough for `her --help`."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has them inside the package, and a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
GROUPS = ("agent", "task", "env", "recipe")


def options(group: str, root: Path = CONF) -> list[str]:
    return sorted(path.stem for path in (root / group).glob("[!_]*.yaml"))
