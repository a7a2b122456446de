"""`progress.csv` and TensorBoard events, which a resumed run winds back to its checkpoint."""

import csv
import html
import io
import logging
import math
import os
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from her import storage
from her.core import Metrics, State
from her.errors import HerError

log = logging.getLogger(__name__)

EVENTS = "events.out.tfevents.her"


def read_progress(path: Path) -> list[Metrics]:
    """The complete rows of a `progress.csv`, without their empty cells."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
        rows = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
        return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]
    except (ValueError, TypeError, csv.Error) as error:
        raise HerError(
            f"{path} is not the table of numbers that the run wrote. Restore it, or move it away."
        ) from error


class Log:
    def __init__(self, progress: Path, state: State | None = None) -> None:
        """With the `state` of an earlier log, drop whatever was written after it."""
        state = state or {"rows": 0, "event_bytes": 0}
        self._progress, self._events = progress, progress.with_name(EVENTS)
        self.rows = read_progress(progress)[: state["rows"]]
        if len(self.rows) < state["rows"]:
            log.warning("%s has lost rows. TensorBoard's events still have them.", progress)
        self._columns: list[str] = []
        self._rewrite()
        with storage.writing(self._events), self._events.open("ab") as file:
            self._event_bytes = file.truncate(min(state["event_bytes"], file.tell()))
        if not self._event_bytes:
            self._event(Event(file_version="brain.Event:2"))

    def row(self, step: int, row: Metrics, details: Metrics) -> None:
        """A row for both files, and `details` for TensorBoard alone."""
        self.rows.append(row)
        if row.keys() - set(self._columns):
            self._rewrite()
        else:
            self._append(self._progress, self._lines([row]))
        scalars = [(k, v) for k, v in (row | details).items() if math.isfinite(v)]
        self.summary(
            step, Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in scalars])
        )

    def image(self, step: int, tag: str, encoded: bytes) -> None:
        """A PNG or a GIF."""
        image = Summary.Image(encoded_image_string=encoded)
        self.summary(step, Summary(value=[Summary.Value(tag=tag, image=image)]))

    def text(self, step: int, tag: str, text: str) -> None:
        from tensorboard.plugins.text.summary_v2 import text_pb

        self.summary(step, text_pb(tag, f"<pre>{html.escape(text)}</pre>"))

    def hyperparameters(self, values: State) -> None:
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in values.items()}
        self.summary(0, hparams_pb(plain))

    def summary(self, step: int, summary: Summary) -> None:
        self._event(Event(step=step, summary=summary))

    def state(self) -> State:
        return {"rows": len(self.rows), "event_bytes": self._event_bytes}

    def _event(self, event: Event) -> None:
        event.wall_time = time.time()
        record = io.BytesIO()
        RecordWriter(record).write(event.SerializeToString())
        self._event_bytes += self._append(self._events, record.getvalue())

    def _rewrite(self) -> None:
        """Write the table anew, since later rows can bring new columns."""
        self._columns = list(dict.fromkeys(name for row in self.rows for name in row))
        with storage.atomic(self._progress) as file:
            file.write(self._lines(self.rows, header=bool(self.rows)))

    def _lines(self, rows: list[Metrics], header: bool = False) -> bytes:
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        if header:
            writer.writeheader()
        for row in rows:
            writer.writerow({k: int(v) if v % 1 == 0 else v for k, v in row.items()})
        return text.getvalue().encode()

    @staticmethod
    def _append(path: Path, data: bytes) -> int:
        with storage.writing(path), path.open("ab") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return len(data)
