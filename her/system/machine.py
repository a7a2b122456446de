"""What this start of a run has to work with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    rank: int = 0
    ranks: int = 1
    cores: int = 1  # that this rank may keep busy
    gpu: str | None = None  # torch's name of the one that this rank may use
    kernels: str | None = None  # the widest instruction set that is built, and that all ranks have
    step_seconds: float = 0.0  # that the environment takes here
    steps_are_slow: bool = False  # see `step_times.py`

    def share(self, count: int) -> int:
        """This rank's part when `count` things are dealt out."""
        return len(range(self.rank, count, self.ranks))
