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

from her.core.data import Metrics, State
from her.core.errors import HerError
from her.store import archive, migrate, signatures
from her.system.files import atomic, read_text, writing

LIBRARIES = ("her-rl", "torch", "numpy", "gymnasium", "gymnasium-robotics", "mujoco", "mpi4py")


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.progress = self.path / "progress.csv"
        self.symmetries = self.path / "symmetries.yaml"
        self.final = self.path / "final.yaml"
        self.replay = self.path / "replay"
        self.episodes = self.path / "episodes"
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

    def write_final(self, figures: Metrics) -> None:
        self._write(self.final, {name: float(value) for name, value in figures.items()})

    def read_final(self) -> Metrics:
        """The best policy's figures on new episodes; none if the run has not ended."""
        figures = _read_if_present(self.final)
        if not all(isinstance(value, int | float) for value in figures.values()):
            raise _damaged(self.final)
        return figures

    def read_decisions(self) -> list[State]:
        return _read_if_present(self.path / "decisions.yaml").get("decisions", [])

    def write_decisions(self, facts: State, decisions: list[State]) -> None:
        self._write(self.path / "decisions.yaml", {"decisions": decisions, "facts": facts})

    def write_symmetries(self, settings: State) -> None:
        """The format is a comment, so that the file is a preset as it stands."""
        text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
        with atomic(self.symmetries) as file:
            file.write(f"# format: {archive.FORMAT}\n{text}".encode())

    def read_config(self) -> State:
        config = self._read_config()
        config.pop(signatures.KEY, None)
        return config

    def allowed_modules(self, trust: bool) -> set[str] | None:
        """Those that the run may import, besides installed ones. None stands for all."""
        if self.config.exists():
            stored = self._read_config()
        else:
            stored = archive.load(self.checkpoint("latest"), "checkpoint", lazy=True)
        return signatures.allowed_modules(stored.get(signatures.KEY), trust)

    def _read_config(self) -> State:
        if not self.config.is_file():
            raise HerError(f"{self.path} holds no run: it has no config.yaml. Check the path.")
        try:
            config = yaml.safe_load(read_text(self.config))
            archive.check_format(version := config.pop("format"), self.config)
            if version < 3:
                latest = self.checkpoint("latest")
                saved = archive.load(latest, "checkpoint", lazy=True) if latest.exists() else {}
                config = migrate.settings(config, saved)
        except (yaml.YAMLError, ValueError, AttributeError, KeyError, TypeError) as error:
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
                raise HerError(
                    f"Another process is training in {self.path}. Wait for it or stop it, or "
                    "choose another run_dir. If none is, the file system has no flock, and a "
                    f"killed run left its lock: delete {self._lock.lock_file}"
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


def _read_if_present(path: Path) -> State:
    """A YAML file of the run's that it can do without."""
    if not path.exists():
        return {}
    try:
        content = yaml.safe_load(path.read_bytes())
        archive.check_format(content.pop("format"), path)
    except (yaml.YAMLError, OSError, AttributeError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    return content


def _damaged(path: Path) -> HerError:
    return HerError(f"{path} is damaged. Delete it, and resume the run to write it again.")
