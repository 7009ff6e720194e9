"""The tables in their current format. A change here needs a migration."""

from itertools import combinations

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer(), "sqlite")
_Json = JSON(none_as_null=True)

# Times are seconds since 1970, by the database's clock.
jobs = Table(
    "jobs",
    metadata,
    Column("number", _Serial, primary_key=True),  # Orders jobs by age.
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("name", Text),
    Column("owner", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("priority", Integer, nullable=False),
    Column("spec", _Json, nullable=False),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    Column("needs", Text, nullable=False),  # Its queue: what a worker must offer, and any device.
    Column("processes", Integer, nullable=False),
    Column("waiting_for", _Json, nullable=False),
    Column("queue", Text),  # `needs` while it can be claimed, else null.
    Column("attempt", Integer, nullable=False, default=0),
    Column("losses", Integer, nullable=False, default=0),
    Column("worker_id", Text),  # Set only while it runs, or is saved after a cancel.
    Column("worker", Text),
    Column("lease_ends", Double),
    Column("last_report", BigInteger, nullable=False, default=0),
    Column("log_lines", BigInteger, nullable=False, default=0),
    Column("metric_lines", BigInteger, nullable=False, default=0),
    Column("progress", _Json),
    Column("result", _Json),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("has_shards", Boolean),  # While it runs, whether a trainer could start on its output.
    Column("location", Text),  # The bucket folder that gets its output, if a remote runner makes that.
    Column("runner_job", _Json),
    Column("dataflow", _Json),  # How to find its job on Dataflow.
    Column("needs_settling", Boolean),  # It has ended, and its part on a remote runner may not have.
    Column("error_field", Text),
    Column("run_progress", _Json),
    Column("seconds_worked", Double, nullable=False, server_default="0"),
    Column("reported_at", Double),  # Up to when `seconds_worked` has been counted.
    Column("bytes", BigInteger, default=0),  # Of its output. Null for an earlier release's job, until it is measured.
    Column("webhook", Text),
    Column("webhook_due", Double),  # When to tell that address next that the job has ended.
    Column("webhook_tries", Integer, nullable=False, server_default="0"),
    Index("jobs_to_announce", "webhook_due"),
    Index("jobs_to_settle", "needs_settling"),
    Index("jobs_by_key", "owner", "idempotency_key", unique=True),
    Index("jobs_by_worker", "worker_id"),
    # One for each set of filters, so that no page scans jobs that it does not show.
    *(
        Index(f"jobs_by_{'_'.join(filters)}", *filters, "number")
        for count in (1, 2, 3)
        for filters in combinations(("owner", "state", "kind"), count)
    ),
    sqlite_autoincrement=True,
)
Index("jobs_by_turn", jobs.c.owner, jobs.c.queue, jobs.c.processes, jobs.c.priority.desc(), jobs.c.number)

# A row for everyone who has submitted a job.
turns = Table(
    "turns",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("taken_at", Double, nullable=False),  # When a worker last took a job of theirs.
)


def _of_a_job() -> Column[str]:
    return Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


job_inputs = Table(
    "job_inputs",
    metadata,
    _of_a_job(),
    Column("ref", Text, primary_key=True),  # upload:ID, job:ID, or checkpoints:ID for some that it has saved.
    Index("job_inputs_by_ref", "ref"),
)

# A line's number counts within its job, under that job's lock, so a cursor never skips a late commit.
logs = Table(
    "logs",
    metadata,
    _of_a_job(),
    Column("number", BigInteger, primary_key=True),
    Column("time", Double, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("level", Text, nullable=False),
    Column("message", Text, nullable=False),
)

metrics = Table(
    "metrics",
    metadata,
    _of_a_job(),
    Column("number", BigInteger, primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("split", Text, nullable=False),
    Column("step", BigInteger, nullable=False),
    Column("figures", _Json, nullable=False),
    Index("metrics_by_step", "job_id", "split", "step"),
)

uploads = Table(
    "uploads",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("files", Integer, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("uploads_by_owner", "owner", "number"),
    sqlite_autoincrement=True,
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("can", _Json, nullable=False),
    Column("gpus", _Json, nullable=False),
    Column("cores", Integer, nullable=False),
    Column("shared_disk", Boolean, nullable=False),
    Column("seen_at", Double, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)
