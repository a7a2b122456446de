"""How a run shows that this user made it, and so may import their modules again.

Where a file lies says nothing about who wrote it. So a run stores the name of each such module with
a keyed hash, which nobody can make without the secret in the user's configuration folder.
"""

import contextlib
import hmac
import logging
import os
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

KEY = "signed_modules"  # in config.yaml and in policy files
SECRET_BYTES = 32


def sign(modules: Iterable[str]) -> dict[str, str]:
    """The first module that is signed makes the secret."""
    if not (names := sorted(modules)):
        return {}
    if not _secret():
        _make_secret()
    if not (secret := _secret()):
        log.warning("%s is unusable, so opening this run will need trust=true.", _secret_path())
        return {}
    return {name: _signature(secret, name) for name in names}


def allowed_modules(signed: Any, trust: bool) -> set[str] | None:
    """Those that a stored run may import, besides installed ones. None stands for all."""
    return None if trust else _verified(signed)


def _verified(signed: Any) -> set[str]:
    """The modules that this user signed. `signed` comes from a file, and may be anything."""
    if not (isinstance(signed, dict) and signed and (secret := _secret())):
        return set()
    return {name for name, found in signed.items() if found == _signature(secret, str(name))}


def _signature(secret: bytes, name: str) -> str:
    return hmac.new(secret, name.encode(errors="replace"), "sha256").hexdigest()


def _secret_path() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(os.environ.get("HER_SECRET_FILE") or Path(folder, "her", "secret"))


def _secret() -> bytes | None:
    with contextlib.suppress(OSError):
        if len(secret := _secret_path().read_bytes()) >= SECRET_BYTES:
            return secret
    return None


def _make_secret() -> None:
    """Only the user can read it. Of jobs that start together, the first one's secret stays."""
    path = _secret_path()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:
            file.write(secrets.token_bytes(SECRET_BYTES))
            os.link(file.name, path)
