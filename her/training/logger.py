"""A user's own logger, such as one for an experiment tracker."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from her.core.components import Component, Section
from her.core.data import Metrics, State


@dataclass(frozen=True)
class LoggerContext:
    run_dir: Path
    run_settings: State  # as in config.yaml


class Logger(Component):
    """Made on rank 0 alone. On a resume, `load` is called before anything is logged."""

    required: ClassVar[tuple[str, ...]] = ("row",)

    def __init__(self, settings: Section, context: LoggerContext) -> None:
        self.settings, self.context = settings, context

    def row(self, step: int, figures: Metrics) -> None:
        """A row of progress.csv."""

    def image(self, step: int, name: str, encoded: bytes) -> None:
        """A PNG, or a video as a GIF."""

    def text(self, step: int, name: str, text: str) -> None:
        pass

    def close(self) -> None:
        pass
