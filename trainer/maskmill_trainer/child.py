"""A process that the launcher starts: `python -m maskmill_trainer.child ASSIGNMENT`."""

import json
import os
import sys
import threading

from maskmill.errors import MaskmillError, explain
from maskmill_trainer.messages import Assignment, Failure, Message
from maskmill_trainer.training import train_in_this_process


def _end_with_the_launcher() -> None:
    """Our input closes when it ends, however that happens. An orphan would hold the GPU and the run's lock."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with_the_launcher, daemon=True).start()
    channel = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # So that what libraries print, as NCCL does, stays out of the channel.

    def send(message: Message) -> None:
        channel.write(json.dumps(message.model_dump()) + "\n")

    job = Assignment.model_validate(json.loads(sys.argv[1]))
    try:
        result = train_in_this_process(job.spec, lambda event: send(Message(event=event)), job.started, job.rendezvous)
        send(Message(result=result))
    except (OSError, MemoryError) as error:
        send(Message(failure=Failure.of(explain(error))))
    except MaskmillError as error:
        send(Message(failure=Failure.of(error)))
    os._exit(0)  # All is written, and a process group that failed can hang the usual way out.


if __name__ == "__main__":
    main()
