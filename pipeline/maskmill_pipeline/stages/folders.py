"""The folders that a pipeline writes to, and the names of its scratch files."""

import hashlib
import os
from dataclasses import dataclass

from maskmill.data.manifest import WORK_FOLDER
from maskmill.storage import absolute, folder_at
from maskmill.storage.folder import Folder, is_url
from maskmill.storage.local_folder import LocalFolder
from maskmill.system import environment

ORIGIN, INPUTS, UNITS, LOG = "attempt.json", "inputs.json", "splits.json", "pipeline.log"
TEXT, SCANNED, SPILL, FAILURE, DATAFLOW = "text", "scanned", "spill", "failure.json", "dataflow.json"
# In the work folder, it marks `clean`'s unfinished files as such. A bucket has no empty folder that could do that.
WRITING = "writing"


@dataclass(frozen=True)
class Folders:
    location: str
    is_distributed: bool
    holder: str = ""  # Workers write to a bucket only while this holder has the claim on it.

    @property
    def out(self) -> Folder:
        return folder_at(self.location).held_by(self.holder)

    @property
    def work(self) -> Folder:
        """Holds what a following trainer reads: the plan, the receipts and the heartbeat."""
        return self.out / WORK_FOLDER

    @property
    def scratch(self) -> Folder:
        """The work folder, unless that is in a bucket and all workers are here: a spill is read in small parts."""
        return self.own_cache if is_url(self.location) and not self.is_distributed else self.work

    @property
    def own_cache(self) -> LocalFolder:
        """This dataset's folder in the machine's cache."""
        key = hashlib.sha256(os.fsencode(absolute(self.location))).hexdigest()[:32]
        return LocalFolder(environment.cache_folder() / "preparing" / key)


def count_files(folder: Folder) -> int:
    """Return how many files a folder holds, without those that are still being written."""
    return sum(not name.startswith(".") for name in folder.names())
