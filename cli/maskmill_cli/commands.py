"""The table of commands. A name of several words is a command inside a group."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from maskmill import specs
from maskmill.events import Listener
from maskmill.specs.cleaning import CleanSpec
from maskmill.specs.data import AdoptSpec, VocabSpec
from maskmill.specs.judging import CompareSpec, FillSpec, ProbeSpec
from maskmill.specs.training import DoctorSpec, EvalSpec, ExportSpec
from maskmill.specs.whole_run import RunSpec
from maskmill_api.settings import ServerSetting, ServeSpec, StoreSettings, WorkerSpec
from maskmill_cli.compat import OldCommandLine
from maskmill_cli.data import commands as data_commands
from maskmill_cli.doctor import doctor
from maskmill_cli.end_to_end.commands import DemoSpec, demo, run
from maskmill_cli.models import commands as model_commands
from maskmill_cli.models import comparing, filling, probing
from maskmill_cli.reports import Report
from maskmill_cli.service import commands as service_commands
from maskmill_cli.service import job_specs


class Command(NamedTuple):
    function: Callable[[Any, Listener], Report]
    spec: type[specs.Spec]
    summary: str


def _of_jobs(name: str, spec: type[specs.Spec], summary: str) -> Command:
    """Return the command that calls a function of `job_commands` with a client."""

    def function(settings: ServerSetting, listener: Listener) -> Report:
        from maskmill_api import Client
        from maskmill_cli.service import job_commands

        with Client(settings.server) as client:
            report: Report = getattr(job_commands, name)(client, settings, listener)
        return report

    return Command(function, spec, summary)


def _running_jobs(function: Callable[..., Report], spec: type[specs.Spec], summary: str) -> Command:
    """Return a command that is given this table, in which a worker finds the function of each kind of job."""
    return Command(lambda settings, listener: function(settings, listener, COMMANDS), spec, summary)


def _of_script(name: str, summary: str) -> Command:
    def function(line: OldCommandLine, listener: Listener) -> Report:
        report: Report = import_module(f"maskmill_cli.compat.{name}").run(line, listener)
        return report

    return Command(function, OldCommandLine, summary)


GROUPS = {
    "jobs": "Submit jobs to the service, follow them, and fetch their outputs.",
    "jobs submit": "Submit a job, with the flags of the command of the same name.",
    "compat": "Run an old script's command line, with its own flags.",
    "tokens": "Create, list and revoke the service's tokens, where its database can be reached.",
}
COMMANDS = {
    "demo": Command(demo, DemoSpec, "Run the whole path on a built-in corpus, offline."),
    "run": Command(run, RunSpec, "Go from your text to a trained model: vocab, prepare, train."),
    "clean": Command(data_commands.clean, CleanSpec, "Drop a corpus's copies and junk, and write it as Parquet."),
    "vocab": Command(data_commands.vocab, VocabSpec, "Train a WordPiece or byte-level BPE vocabulary."),
    "prepare": Command(data_commands.prepare, data_commands.PrepareCommand, "Build masked-LM examples into shards."),
    "adopt": Command(data_commands.adopt, AdoptSpec, "Make a dataset of TFRecords or HDF5 files, without a copy."),
    "inspect": Command(
        data_commands.inspect, data_commands.InspectSpec, "Show a dataset's settings, counts and examples."
    ),
    "verify": Command(data_commands.verify, specs.DatasetSetting, "Check every shard and example of a dataset."),
    "train": Command(model_commands.train, model_commands.TrainCommand, "Pretrain a model on a dataset."),
    "eval": Command(model_commands.evaluate, EvalSpec, "Score a model on a dataset."),
    "compare": Command(comparing.command, CompareSpec, "Score several models on the same hidden words of raw text."),
    "probe": Command(probing.command, ProbeSpec, "Score models on a labelled task of yours, or fine-tune them."),
    "fill": Command(filling.command, FillSpec, "Show a model's guesses for the masks of a sentence."),
    "export": Command(model_commands.export, ExportSpec, "Write a checkpoint of any format as a Hugging Face folder."),
    "doctor": Command(doctor, DoctorSpec, "Say what this machine will use and why, and try a step on it."),
    "serve": _running_jobs(service_commands.serve, ServeSpec, "Run the job service, with its dashboard and a worker."),
    "worker": _running_jobs(service_commands.worker, WorkerSpec, "Run the service's jobs on this machine."),
    **{
        f"jobs submit {kind}": _of_jobs("submit", spec, f"Submit a job that runs `{kind}`.")
        for kind, spec in job_specs.SUBMIT_SPECS.items()
    },
    "jobs list": _of_jobs("list_jobs", job_specs.JobListing, "List jobs, newest first."),
    "jobs show": _of_jobs("show", job_specs.OneJob, "Show a job."),
    "jobs wait": _of_jobs("wait", job_specs.Wait, "Follow a job to its end. The status is 0 if it succeeded."),
    "jobs logs": _of_jobs("logs", job_specs.Tail, "Print a job's log."),
    "jobs metrics": _of_jobs("metrics", job_specs.Tail, "Print a train job's metrics."),
    "jobs cancel": _of_jobs("cancel", job_specs.OneJob, "Cancel a job. A training run is saved first."),
    "jobs retry": _of_jobs("retry", job_specs.Retry, "Queue a failed or cancelled job again."),
    "jobs delete": _of_jobs("delete", job_specs.OneJob, "Delete a job, or an upload:ID, with its files."),
    "jobs files": _of_jobs("files", job_specs.OneJob, "List a job's output."),
    "jobs download": _of_jobs("download", job_specs.Download, "Fetch a job's model, dataset or tokenizer."),
    "jobs upload": _of_jobs("upload", job_specs.Upload, "Upload files, and print their name for a spec."),
    "jobs uploads": _of_jobs("uploads", job_specs.Listing, "List uploads."),
    "jobs preview": _of_jobs("preview", job_specs.Preview, "Show how uploads will be read, with their columns."),
    "jobs datasets": _of_jobs("datasets", job_specs.Listing, "List the datasets that jobs made."),
    "jobs examples": _of_jobs("examples", job_specs.Examples, "Show examples of a prepare job's dataset."),
    "jobs workers": _of_jobs("workers", ServerSetting, "List the workers."),
    "jobs me": _of_jobs("me", ServerSetting, "Show who you are to the service, and what you use of its quotas."),
    "jobs expired": _of_jobs("expired", job_specs.Expired, "List the jobs and uploads that have long been unused."),
    "tokens create": Command(service_commands.create_token, service_commands.NewToken, "Print a new token, once."),
    "tokens list": Command(service_commands.list_tokens, StoreSettings, "List the tokens' names and roles."),
    "tokens revoke": Command(service_commands.revoke_token, service_commands.TokenName, "Revoke a token at once."),
    "compat create_pretraining_data": _of_script("create_pretraining_data", "BERT's or ALBERT's."),
    "compat run_pretraining": _of_script("run_pretraining", "BERT's, ALBERT's or MLPerf's."),
    "compat dnabert": _of_script("dnabert", "DNABERT's run_pretrain.py."),
}
