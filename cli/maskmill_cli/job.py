"""The process that a worker starts for a job: `python -m maskmill_cli.job KIND`, in the job's folder."""

import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from maskmill.errors import HandOver, MaskmillError, StoppedError, UnreachableError, explain
from maskmill.events import Listener
from maskmill.machine import usable_cores
from maskmill_api.worker.job_process import SPEC_FILE, Message
from maskmill_cli.commands import COMMANDS


def _end_with_the_worker() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _hand_over(*_: object) -> None:
    raise HandOver


def _run(kind: str, listener: Listener) -> dict[str, Any]:
    command, values = COMMANDS[kind], json.loads(Path(SPEC_FILE).read_text())
    if values.get("workers"):  # They never change the output, and the machine is not the submitter's.
        values["workers"] = min(values["workers"], usable_cores())
    result: dict[str, Any] = command.function(command.spec.parse(values), listener).data
    if result.get("ended_by") == "max_time":
        raise MaskmillError(
            f"--max-time was up at step {result['steps']:,}. The run is saved: retry the job to go on."
        )
    return result


def main() -> None:
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    signal.signal(signal.SIGTERM, _hand_over)
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # So that what libraries print stays out of the channel.

    def send(**fields: Any) -> None:
        channel.write(json.dumps(Message(**fields).model_dump()) + "\n")

    try:
        send(result=_run(sys.argv[1], lambda event: send(event=event)))
    except (KeyboardInterrupt, StoppedError):
        send(stopped=True)
    except UnreachableError as error:
        send(stopped=True, error=str(error))
    except (OSError, MemoryError) as error:
        send(error=str(explain(error)))
    except MaskmillError as error:
        send(error=str(error))
    os._exit(0)


if __name__ == "__main__":
    main()
