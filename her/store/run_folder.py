"""The folder of one run."""

import contextlib
import itertools
import os
import platform
import re
import time
from importlib import metadata
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from her.core.data import State
from her.core.errors import HerError
from her.store import archive, migrate
from her.system.files import atomic, writing

LIBRARIES = ("her-rl", "torch", "numpy", "gymnasium", "gymnasium-robotics", "mujoco", "mpi4py")


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.progress = self.path / "progress.csv"
        self.symmetries = self.path / "symmetries.yaml"
        self.replay = self.path / "replay"
        self._lock = FileLock(self.path / ".lock", blocking=False)

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.npz"

    def holds_run(self) -> bool:
        return any(p.exists() for p in (self.config, self.progress, self.checkpoint("latest")))

    def check_unused(self) -> None:
        if self.holds_run():
            self.acquire()
            raise HerError(
                f"{self.path} already holds a run, and runs are never overwritten. Continue it "
                f"with resume={self.path}, or choose another run_dir."
            )

    def create(self, config: State) -> None:
        self.acquire()
        self.check_unused()
        self.write_config(config)

    def record_versions(self, kernels: str, progress: int) -> None:
        """A run that is resumed with other libraries or kernels gets another file."""
        first, versions = self.path / "versions.yaml", _versions() | {"kernels": kernels}
        earlier = max(self.path.glob("versions*.yaml"), key=os.path.getmtime, default=None)
        if not earlier or not progress:
            self._write(first, versions)
        elif earlier.read_bytes() != self._text(versions):
            self._write(first.with_stem(f"versions-from-{progress}"), versions)

    def write_config(self, config: State) -> None:
        self._write(self.config, config)

    def write_decisions(self, facts: State, decisions: list[State]) -> None:
        self._write(self.path / "decisions.yaml", {"decisions": decisions, "facts": facts})

    def write_symmetries(self, settings: State) -> None:
        """The format is a comment, so that the file is a preset as it stands."""
        text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
        with atomic(self.symmetries) as file:
            file.write(f"# format: {archive.FORMAT}\n{text}".encode())

    def read_config(self) -> State:
        if not self.config.is_file():
            raise HerError(f"{self.path} holds no run: it has no config.yaml. Check the path.")
        try:
            config = yaml.safe_load(self.config.read_text(encoding="utf-8-sig"))
            archive.check_format(version := config.pop("format"), self.config)
            if version < 3:
                latest = self.checkpoint("latest")
                saved = archive.load(latest, "checkpoint", lazy=True) if latest.exists() else {}
                config = migrate.settings(config, saved)
        except (yaml.YAMLError, OSError, ValueError, AttributeError, KeyError, TypeError) as error:
            raise HerError(
                f"{self.config} is damaged, or not a run's. Restore it from a copy."
            ) from error
        return config

    def close(self) -> None:
        self._lock.release(force=True)

    def acquire(self) -> None:
        """Where there is `flock`, the system frees the lock however its holder ends."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                # Without flock, the lock is the file itself, which then names its holder.
                if Path(self._lock.lock_file).stat().st_size:
                    raise HerError(
                        f"Another process is training in {self.path}, or was killed there: this "
                        "file system has no flock, so a lock outlasts its process. If that run "
                        f"has ended, delete {self._lock.lock_file}"
                    ) from None
                raise HerError(
                    f"Another process is training in {self.path}. Wait for it or stop it, or "
                    "choose another run_dir."
                ) from None

    def _write(self, path: Path, content: State) -> None:
        with atomic(path) as file:
            file.write(self._text(content))

    @staticmethod
    def _text(content: State) -> bytes:
        versioned = {"format": archive.FORMAT, **content}
        return yaml.safe_dump(versioned, sort_keys=False, allow_unicode=True).encode()


def new_path(name: str | None, seed: int) -> str:
    """Make a folder under `runs/` that is nobody else's, even if they start in the same second."""
    name = re.sub(r"[^\w-]", "_", (name or "run").rpartition(":")[2])
    path = stem = f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S')}-seed{seed}"
    for attempt in itertools.count(1):
        with writing(Path(path)), contextlib.suppress(FileExistsError):
            Path(path).mkdir(parents=True)
            break
        path = f"{stem}-{attempt}"
    return path


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions
