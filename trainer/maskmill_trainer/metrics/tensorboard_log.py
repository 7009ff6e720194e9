"""Scalars for TensorBoard.

PyTorch's writer loads TensorFlow where that is installed, and writes in a thread that hides a full disk.
"""

import io
import time
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from maskmill.runs.run_folder import EVENTS_PREFIX, EVENTS_SUFFIX
from maskmill.storage.folder import Folder


class TensorBoardLog:
    def __init__(self, folder: Folder, first_step: int) -> None:
        """Start a new file, which tells TensorBoard to drop what earlier ones have from `first_step` on."""
        name = f"{EVENTS_PREFIX}{time.time():.6f}{EVENTS_SUFFIX}"
        restart = _record(step=first_step, session_log=SessionLog(status=SessionLog.START))
        self.log = folder.log(name, _record(file_version="brain.Event:2") + restart)

    def add(self, step: int, split: str, figures: Mapping[str, float | None]) -> None:
        values = [
            Summary.Value(tag=f"{split}/{name}", simple_value=value)
            for name, value in figures.items()
            if value is not None
        ]
        self.log.append(_record(step=step, summary=Summary(value=values)))


def _record(**fields: Any) -> bytes:
    framed = io.BytesIO()
    RecordWriter(framed).write(Event(wall_time=time.time(), **fields).SerializeToString())
    return framed.getvalue()
