"""`progress.csv` and TensorBoard events, which a resumed run winds back to its checkpoint."""

import html
import io
import itertools
import logging
import math
import os
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from her.core.data import Metrics, State
from her.core.errors import HerError
from her.store.progress import as_lines, as_table, columns, parse, read_progress
from her.system.files import atomic, writing
from her.training.logger import Logger

log = logging.getLogger(__name__)

EVENTS = "events.out.tfevents.her"


class Log:
    def __init__(
        self,
        progress: Path,
        state: State | None = None,
        step: int = 0,
        logger: Logger | None = None,
    ) -> None:
        """With the `state` that an earlier log had at `step`, drop whatever it wrote after that."""
        state = state or {"rows": 0, "table": ""}
        self._progress, self._logger = progress, logger
        if logger and type(logger).__name__ in state.get("logger", {}):
            logger.load(state["logger"][type(logger).__name__])
        self.rows = parse(state["table"], progress)
        if len(self.rows) < state["rows"]:
            log.warning("%s has lost rows. TensorBoard's events still have them.", progress)
        self._keep_edited_table()
        self._rewrite()
        self._events = _new_event_file(progress.parent)
        self._event(Event(file_version="brain.Event:2"))
        # This makes TensorBoard forget later steps, as SummaryWriter's `purge_step` does.
        self._event(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def row(self, step: int, row: Metrics, details: Metrics) -> None:
        """A row for both files, and `details` for TensorBoard alone."""
        self.rows.append(row)
        if row.keys() - set(self._columns):
            self._rewrite()
        else:
            line = as_lines([row], self._columns)
            _append(self._progress, line.encode())
            self._table += line
        scalars = [(k, v) for k, v in (row | details).items() if math.isfinite(v)]
        self.summary(
            step, Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in scalars])
        )
        if self._logger:
            self._logger.row(step, dict(row))

    def image(self, step: int, tag: str, encoded: bytes) -> None:
        """A PNG or a GIF."""
        image = Summary.Image(encoded_image_string=encoded)
        self.summary(step, Summary(value=[Summary.Value(tag=tag, image=image)]))
        if self._logger:
            self._logger.image(step, tag, encoded)

    def text(self, step: int, tag: str, text: str) -> None:
        from tensorboard.plugins.text.summary_v2 import text_pb

        self.summary(step, text_pb(tag, f"<pre>{html.escape(text)}</pre>"))
        if self._logger:
            self._logger.text(step, tag, text)

    def hyperparameters(self, values: State) -> None:
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        plain = {k: v if isinstance(v, int | float | str) else str(v) for k, v in values.items()}
        self.summary(0, hparams_pb(plain))

    def summary(self, step: int, summary: Summary) -> None:
        self._event(Event(step=step, summary=summary))

    def state(self) -> State:
        return {
            "rows": len(self.rows),
            "table": self._table,
            # Under its class's name, since a resumed run may be given another logger.
            "logger": {type(self._logger).__name__: self._logger.state()} if self._logger else {},
        }

    def _event(self, event: Event) -> None:
        """SummaryWriter would write in a thread, where a full disk ends in a traceback."""
        event.wall_time = time.time()
        record = io.BytesIO()
        RecordWriter(record).write(event.SerializeToString())
        _append(self._events, record.getvalue())

    def _keep_edited_table(self) -> None:
        """If somebody has changed `progress.csv`, move their version aside."""
        path = self._progress
        if not path.is_file() or self._is_as_written():
            return
        copies = (path.with_name(f"progress-edited-{n}.csv") for n in itertools.count(1))
        copy = next(copy for copy in copies if not copy.exists())
        with atomic(copy) as file:
            file.write(path.read_bytes())
        log.warning("%s was changed, and is written anew. That version is now %s.", path, copy)

    def _is_as_written(self) -> bool:
        """Whether the file has this log's rows, perhaps later ones, and nothing else."""
        try:
            found = read_progress(self._progress)
        except HerError:
            return False
        same_rows = as_table(found[: len(self.rows)]) == as_table(self.rows)
        return same_rows and self._progress.read_bytes() == as_table(found).encode()

    def _rewrite(self) -> None:
        """Write the table anew, since later rows can bring new columns."""
        self._columns, self._table = columns(self.rows), as_table(self.rows)
        with atomic(self._progress) as file:
            file.write(self._table.encode())


def _new_event_file(folder: Path) -> Path:
    """TensorBoard reads event files in the order of their names, so this one's comes last."""
    last = max((int(path.suffix[1:]) for path in folder.glob(f"{EVENTS}.{'[0-9]' * 5}")), default=0)
    return folder / f"{EVENTS}.{last + 1:05d}"


def _append(path: Path, data: bytes) -> None:
    with writing(path), path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
