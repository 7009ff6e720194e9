"""Refusing at once what a runner could not do, and keeping two commands out of one folder."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from maskmill.errors import InputError, require_extra
from maskmill.events import Event, Listener
from maskmill.interop.dataflow import Dataflow
from maskmill.phrases import Phrase, Setting, joined
from maskmill.specs.runners import GOOGLE_SETTINGS, RunnerSettings
from maskmill.storage.folder import is_url
from maskmill_pipeline.stages.folders import DATAFLOW, Folders


def require_runnable(spec: RunnerSettings, locations: Iterable[str]) -> None:
    """Refuse a runner that is not installed or not set up, or whose workers cannot see the `locations`."""
    require_extra("pipeline", "apache_beam")
    if spec.runner_kind.on_google:
        if missing := [Setting(name) for name in GOOGLE_SETTINGS if not getattr(spec, name)]:
            raise InputError(Phrase("{runner} needs {}.", joined(" and ", missing), runner=spec.runner), "Add that.")
        if local := next((name for name in locations if not is_url(name)), None):
            raise InputError(f"{local} is a local path, which Dataflow's workers cannot see.", "Give a gs:// URL.")
    require_extra(spec.runner_kind.extra, *spec.runner_kind.modules)


@contextlib.contextmanager
def claiming(folders: Folders, runner: RunnerSettings, listener: Listener) -> Iterator[tuple[Folders, Listener]]:
    """Claim the output. Yield the folders for the workers, and a listener that ends the command if the claim is lost.

    Dataflow's workers depend on no claim, as their job outlives its command.
    """
    out = folders.out

    def listen(event: Event) -> None:
        out.require_claim_not_lost()
        listener(event)

    with out.claim() as holder:
        yield folders if runner.runner_kind.on_google else replace(folders, holder=holder), listen


def require_no_other_writer(folders: Folders, runner: RunnerSettings, is_unchanged: bool) -> None:
    """Refuse a folder that another job on Dataflow writes to. That outlives its command, and the folder's claim."""
    with contextlib.suppress(FileNotFoundError):
        earlier = Dataflow.model_validate_json(folders.work.read(DATAFLOW))
        is_ours = is_unchanged and runner.runner_kind.on_google and earlier == Dataflow.of(runner, str(folders.out))
        if not is_ours and (found := earlier.active_job()):
            raise InputError(
                f"Dataflow's job {found.id} is still writing to {folders.out}, with other settings or inputs.",
                f"Wait for it, or cancel it: {found.url}",
            )
