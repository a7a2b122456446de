"""The probe of a real robot, on disk until its run has started.

These episodes are as the environment gave them, since a run that has not started has no layout for
them. If it never starts, the next one in that folder learns from them, whatever its other settings.
"""

import contextlib
import json
import logging
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from her.core.data import State
from her.core.errors import HerError
from her.envs.tap import Take, keeping_takes
from her.store import archive
from her.store.run_folder import RunFolder

log = logging.getLogger(__name__)

KIND = "probe's episode"
SMALL = 1000  # entries. Smaller arrays are written as text, which is far quicker than a member each


class ProbeLog:
    def __init__(self, run: Callable[[], RunFolder], environment: State) -> None:
        """`run` may make the folder, so it is called only for a robot.

        `environment` has the settings that must be the same for episodes to serve another run.
        """
        self._run = run
        self._prefix = f"{zlib.crc32(json.dumps(environment, sort_keys=True).encode()):08x}"
        self._takes: list[Take] = []
        self._own: list[Path] = []
        self._is_used = False

    @contextlib.contextmanager
    def probing(self) -> Iterator[None]:
        """Writes each episode as it ends.

        If the probe finds a fault other than a lost connection, the readings may be wrong, and no
        later run must learn from them.
        """
        try:
            with keeping_takes(self.write):
                yield
        except HerError as error:
            if not isinstance(error.__cause__, OSError):
                self._delete(self._own)
                self._is_used = False
            raise

    def write(self, takes: list[Take]) -> None:
        """Call this whenever all of `takes` have ended. `close` writes any that are added later."""
        self._takes, self._is_used = takes, True
        for take in [take for take in takes if take.actions][len(self._own) :]:
            self._run().acquire()
            number = max((int(path.stem[-6:]) + 1 for path in self._files()), default=0)
            path = self._folder / f"{self._prefix}-{number:06d}.npz"
            archive.save(path, KIND, _plain(vars(take)))
            self._own.append(path)

    def earlier(self) -> list[Take]:
        """Those of the runs that never started, unless one got as far as its journal."""
        if self._files() and any(self._run().episodes.glob("*.npz")):
            return []
        saved = [archive.load(path, KIND) for path in self._files() if path not in self._own]
        if saved:
            log.warning(
                f"The run also learns from the {sum(len(s['actions']) for s in saved)} steps in "
                f"{self._folder}, of a run that never started. If the driver's readings have "
                "changed since, delete that folder and start again."
            )
        return [Take([*map(tuple, take["results"])], take["actions"]) for take in saved]

    def close(self) -> None:
        """A run that has started has these episodes in its journal."""
        if not self._is_used:
            return
        if self._run().checkpoint("latest").exists():
            self._delete(self._files())
            return
        self.write(self._takes)
        if self._own:
            key = "resume" if self._run().holds_run() else "run_dir"
            log.warning(
                f"The probe's steps are in {self._folder}. A run with {key}={self._run().path} "
                "learns from them. If you change the driver's readings, delete them first."
            )

    def _delete(self, paths: list[Path]) -> None:
        for path in paths:
            path.unlink()
        if paths and not any(self._folder.iterdir()):
            self._folder.rmdir()

    @property
    def _folder(self) -> Path:
        return self._run().path / "probe"

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"{self._prefix}-{'[0-9]' * 6}.npz"))


def _plain(value: Any) -> Any:
    """Without the objects that an `info` may hold, and a file cannot."""
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items() if isinstance(key, str)}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value.tolist() if value.size < SMALL else value
    return None
