"""Writes a tiny dataset, clean text, run and job database of today's formats: `python -m tests.stored_files FOLDER`.

When a format gets a new version, its files go into `tests/stored/VERSION`, and stay as they are from then on.
"""

import contextlib
import json
import os
import sqlite3
import sys
import tempfile
from pathlib import Path

from maskmill import CleanSpec, PrepareSpec, TrainSpec
from maskmill_pipeline import clean, prepare
from maskmill_trainer import train
from tests.runs import QUICK, SHAPE
from tests.samples import VOCABULARY, numbered_documents, write_corpus
from tests.services import Claimer, Service

RUNNER_JOB = {"id": "2026-01-01_00_00_00-1", "state": "succeeded", "url": "https://console.test/1"}


def write_clean_text():
    Path("pages.txt").write_text("One page.\n\nAnother page.\n\nOne page.\n")
    clean(CleanSpec(inputs=["pages.txt"], out="cleaned"))


def write_dataset_and_run():
    write_corpus(Path("corpus.txt"), numbered_documents(20))
    Path("config.json").write_text(json.dumps(SHAPE))
    prepare(PrepareSpec(inputs=["corpus.txt"], tokenizer="vocab.txt", out="data", max_seq_length=32, dupe_factor=1))
    train(TrainSpec(dataset="data", out="run", model="config.json", **QUICK))


def write_job_database():
    """A job that ran on Dataflow, and a run that waits for a queued one."""
    offered = {"runner": "DataflowRunner", "project": "my-project", "region": "my-region", "temp_location": "gs://b/t"}
    offered |= {"runner_out": "gs://b/made", "allow_url": ["gs://b/text"]}
    with tempfile.TemporaryDirectory() as data, contextlib.ExitStack() as stack:
        service = Service(stack, data_dir=data, **offered)
        client, claimer = service.client, Claimer(service.http)
        spec = {"inputs": ["gs://b/text"], "tokenizer": client.upload("vocab.txt").ref}
        client.submit("prepare", {**spec, "runner": "DataflowRunner"})
        claimer.claim(), claimer.report(1, runner_job=RUNNER_JOB), claimer.end(result={"examples": 7})
        client.submit("train", {"dataset": f"job:{client.submit('prepare', spec).id}"})
        with contextlib.closing(sqlite3.connect(service.context.data.own / "jobs.db")) as connection:
            Path("jobs.sql").write_text("".join(f"{line}\n" for line in connection.iterdump()))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    Path("vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    write_job_database()
    write_clean_text()
    write_dataset_and_run()
