"""Files on a disk or in a bucket. `Folder` is the interface, and the functions here pick by URL between its kinds."""

from pathlib import Path
from typing import BinaryIO

from maskmill.storage.folder import Folder, is_url, local_path
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.object_folder import ObjectFolder
from maskmill.storage.object_store import open_object


def folder_at(location: str | Path) -> Folder:
    """Return the folder that a path or a URL names. It need not exist."""
    return ObjectFolder.of(str(location)) if is_url(location) else LocalFolder.at(location)


def absolute(location: str | Path) -> str:
    """Return a name for the same place that does not depend on the working folder."""
    return str(folder_at(location) if is_url(location) else local_path(location).absolute())


def open_file(location: str) -> BinaryIO:
    """Open a path or a URL for reading. The file's `name` is `location`."""
    return open_object(location) if is_url(location) else Path(location).open("rb")
