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
    Column("needs", Text, nullable=False),  # What a worker must offer: prepare, train, or a trainer's cpu or cuda.
    Column("processes", Integer, nullable=False),
    Column("waiting_for", _Json, nullable=False),
    Column("queue", Text),  # `needs` while it can be claimed, else null.
    Column("attempt", Integer, nullable=False, default=0),
    Column("losses", Integer, nullable=False, default=0),
    Column("worker_id", Text),  # Set only while it runs.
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
Index("jobs_by_turn", jobs.c.queue, jobs.c.processes, jobs.c.priority.desc(), jobs.c.number)


def _of_a_job() -> Column[str]:
    return Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


job_inputs = Table(
    "job_inputs",
    metadata,
    _of_a_job(),
    Column("ref", Text, primary_key=True),  # upload:ID or job:ID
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
