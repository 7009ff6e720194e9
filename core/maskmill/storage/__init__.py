"""Files on a disk or in a bucket. `Folder` is the interface, and the functions here pick by URL between its kinds.

The code for buckets is imported only for a URL: it loads fsspec and psutil, which every command would pay for.
"""

from pathlib import Path
from typing import BinaryIO

from maskmill.storage.folder import Folder, is_url, local_path
from maskmill.storage.local_folder import LocalFolder


def folder_at(location: str | Path) -> Folder:
    """Return the folder that a path or a URL names. It need not exist."""
    if not is_url(location):
        return LocalFolder.at(location)
    from maskmill.storage.object_folder import ObjectFolder

    return ObjectFolder.of(str(location))


def absolute(location: str | Path) -> str:
    """Return a name for the same place that does not depend on the working folder."""
    return str(folder_at(location) if is_url(location) else local_path(location).absolute())


def open_file(location: str) -> BinaryIO:
    """Open a user's file, which may be packed, by its path or URL. The file's `name` is `location`."""
    if not is_url(location):
        return Path(location).open("rb")
    from maskmill.storage.object_file import open_stored

    return open_stored(location)
