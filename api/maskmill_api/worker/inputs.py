"""Laying a job's inputs out in its folder, under the names that its spec has for them."""

from pathlib import Path

from maskmill.errors import MaskmillError
from maskmill.events import Listener, Progress
from maskmill_api.protocol import Inputs
from maskmill_api.worker.link import Link


def fetch_inputs(link: Link, folder: Path, listener: Listener) -> Inputs:
    """Download a job's input files into `folder`, or link to them where the worker shares the service's disk."""
    inputs = Inputs.model_validate(link.get("inputs"))
    done, total = 0, sum(file.bytes for file in inputs.files)

    def advance(count: int) -> None:
        nonlocal done
        done += count
        listener(Progress("Fetching inputs", done, total, "bytes"))

    for file in inputs.files:
        target = folder / file.name
        if not file.path:
            link.download(f"inputs/{file.name}", target, advance)
        elif Path(file.path).is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(file.path)
        else:
            raise MaskmillError(f"The worker does not see {file.name} on its disk.", "Start it without --shared-disk.")
    return inputs
