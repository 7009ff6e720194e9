"""What a worker knows of a cleaning once it is planned. It reads each part from storage once."""

import functools
import io

import numpy as np

from maskmill_pipeline.cleaning.clusters import KEY, LINK
from maskmill_pipeline.cleaning.overlap import RunIndex
from maskmill_pipeline.cleaning.stages.cleaning import PLAN, TEST_SETS, Cleaning
from maskmill_pipeline.cleaning.stages.exchange import Exchange
from maskmill_pipeline.cleaning.stages.plan import Plan

# How many of a chunk's documents have a line.
LINE_COUNT = np.dtype([("line", "<u8"), ("chunk", "<i4"), ("documents", "<i4")])


class Workshop:
    def __init__(self, cleaning: Cleaning) -> None:
        self.cleaning, self.settings, self.scratch = cleaning, cleaning.documents, cleaning.folders.scratch
        self.plan = plan = Plan.model_validate_json(self.scratch.read(PLAN))
        folders, chunks = cleaning.folders, len(plan.chunks)
        self.keys = Exchange(folders, "keys", KEY, chunks, plan.key_parts, plan.most_keys)
        self.links = Exchange(folders, "links", LINK, plan.key_parts, plan.ranges, plan.most_keys)
        self.line_counts = Exchange(folders, "line-counts", LINE_COUNT, chunks, plan.line_parts, plan.most_lines)
        self.repeated_lines = Exchange(
            folders, "repeated-lines", np.dtype("<u8"), plan.line_parts, chunks, plan.most_lines
        )

    @functools.cached_property
    def test_sets(self) -> RunIndex:
        stored = io.BytesIO(self.scratch.read(TEST_SETS))
        return RunIndex(runs=np.load(stored), is_length=np.load(stored))


@functools.lru_cache(maxsize=1)  # Beam unpickles a step's arguments again and again, so they cannot hold this.
def workshop_for(cleaning: Cleaning) -> Workshop:
    return Workshop(cleaning)
