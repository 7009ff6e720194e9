"""The process that a worker starts for a job: `python -m maskmill_cli.service.job KIND`, in the job's folder."""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from maskmill.errors import HandOver, MaskmillError, StoppedError, UnreachableError, explain
from maskmill.events import Listener
from maskmill.system.child_process import end_with_parent, take_standard_output
from maskmill.system.machine import usable_cores
from maskmill_api.worker.job_process import SPEC_FILE, Message
from maskmill_cli.commands import COMMANDS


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
    end_with_parent(lambda: os.killpg(0, signal.SIGKILL))
    signal.signal(signal.SIGTERM, _hand_over)
    channel = take_standard_output()

    def send(**fields: Any) -> None:
        channel.write(f"{json.dumps(Message(**fields).model_dump())}\n".encode())
        channel.flush()

    try:
        send(result=_run(sys.argv[1], lambda event: send(event=event)))
    except (KeyboardInterrupt, StoppedError):
        send(stopped=True)
    except UnreachableError as error:
        send(stopped=True, error=error.message)
    except (OSError, MemoryError) as error:
        send(error=explain(error).message)
    except MaskmillError as error:
        send(error=error.message)
    os._exit(0)


if __name__ == "__main__":
    main()
