"""A process that the launcher starts: `python -m maskmill_trainer.child ASSIGNMENT`."""

import json
import os
import sys

from maskmill.errors import MaskmillError, explain
from maskmill.system.child_process import end_with_parent, take_standard_output
from maskmill_trainer.messages import Assignment, Failure, Message
from maskmill_trainer.training import train_in_this_process


def main() -> None:
    end_with_parent(lambda: os._exit(1))  # An orphan would hold the GPU and the run's lock.
    channel = take_standard_output()

    def send(message: Message) -> None:
        channel.write(f"{json.dumps(message.model_dump())}\n".encode())
        channel.flush()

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
