"""A job's row as its owner is shown it."""

from maskmill_api.kinds import KINDS
from maskmill_api.schemas import Job
from maskmill_api.store import lifecycle
from maskmill_api.store.files import DataFolder
from maskmill_api.store.pages import AnyRow


def shown_job(job: AnyRow, data: DataFolder) -> Job:
    saving, progress = lifecycle.is_saving(job), job.run_progress
    has_checkpoints = KINDS[job.kind].trains and job.finished_at and not saving
    return Job.model_validate(
        {
            **job._mapping,
            "saving": saving,
            "checkpoints": data.checkpoints_of(job.id) if has_checkpoints else [],
            "run_progress": {**progress, "seconds_left": None} if progress and job.state != "running" else progress,
        }
    )
