"""Refusing at once what a runner could not do."""

import contextlib

from maskmill.errors import InputError, require_extra
from maskmill.interop.dataflow import Dataflow
from maskmill.phrases import flag_of
from maskmill.specs.data import PrepareSpec
from maskmill.specs.runners import GOOGLE_SETTINGS
from maskmill.storage.folder import is_url
from maskmill_pipeline.stages.preparation import DATAFLOW, Preparation


def require_runnable(spec: PrepareSpec) -> None:
    require_extra("pipeline", "apache_beam")
    if spec.runner == "DaskRunner":
        require_extra("dask", "distributed")
    if spec.runner != "DataflowRunner":
        return
    if missing := [flag_of(name) for name in GOOGLE_SETTINGS if not getattr(spec, name)]:
        raise InputError(f"--runner DataflowRunner needs {' and '.join(missing)}. Add that.")
    if local := next((name for name in (*spec.inputs, *spec.eval_input, spec.out) if not is_url(name)), None):
        raise InputError(f"{local} is a local path, which Dataflow's workers cannot see. Give a gs:// URL.")
    require_extra("gcp", "gcsfs", "google.cloud.dataflow", "google.cloud.storage")


def require_no_other_writer(job: Preparation, is_unchanged: bool) -> None:
    """A job on Dataflow outlives the command that started it, and so that command's claim on the folder."""
    with contextlib.suppress(FileNotFoundError):
        earlier = Dataflow.model_validate_json(job.work.read(DATAFLOW))
        is_ours = (
            is_unchanged and job.spec.runner == "DataflowRunner" and earlier == Dataflow.of(job.spec, str(job.out))
        )
        if not is_ours and (found := earlier.active_job()):
            raise InputError(
                f"Dataflow's job {found.id} is still writing to {job.out}, with other settings or inputs. Wait for "
                f"it, or cancel it: {found.url}"
            )
