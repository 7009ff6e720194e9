"""A run's metrics as a table."""

import os
from typing import TYPE_CHECKING

from maskmill.errors import InputError

if TYPE_CHECKING:
    import pyarrow


def history(run: str | os.PathLike[str]) -> "pyarrow.Table":
    """Return the metrics that a run has logged so far, with a row for each line of its metrics.jsonl.

    `run` is the folder or URL that was given as `out`. The column `split` tells training rows from evaluations, and a
    figure that a row lacks is null. `.to_pandas()` makes a DataFrame of it.
    """
    import pyarrow

    from maskmill.runs.run_folder import METRICS, RunFolder

    stored = RunFolder(os.fspath(run))
    if not stored.folder.exists(METRICS):
        raise InputError(f"{stored.folder} has no {METRICS}.", "Name the folder that a run was trained into.")
    rows = list(stored.metrics())
    columns = dict.fromkeys(["step", "split", *(name for row in rows for name in row)])
    return pyarrow.table({name: [row.get(name) for row in rows] for name in columns})
