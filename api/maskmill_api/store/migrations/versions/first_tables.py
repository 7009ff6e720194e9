"""Format 1: jobs with their inputs, logs and metrics; uploads; workers; tokens."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _required(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _optional(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def _of_a_job() -> sa.Column[str]:
    return sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("number", _SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *_required(sa.Text, "kind owner state needs"),
        *_required(sa.Integer, "priority processes attempt losses"),
        *_required(sa.BigInteger, "last_report log_lines metric_lines"),
        *_required(sa.Double, "created_at"),
        *_optional(sa.Double, "lease_ends started_at finished_at"),
        *_optional(sa.Text, "name idempotency_key request_digest queue worker_id worker error"),
        *_required(sa.JSON, "spec waiting_for"),
        *_optional(sa.JSON, "progress result"),
        sqlite_autoincrement=True,
    )
    op.create_index("jobs_by_key", "jobs", ["owner", "idempotency_key"], unique=True)
    op.create_index("jobs_by_worker", "jobs", ["worker_id"])
    op.create_index("jobs_by_turn", "jobs", ["queue", "processes", sa.text("priority DESC"), "number"])
    for filters in ("owner", "state", "kind", "owner_state", "owner_kind", "state_kind", "owner_state_kind"):
        op.create_index(f"jobs_by_{filters}", "jobs", [*filters.split("_"), "number"])

    op.create_table("job_inputs", _of_a_job(), sa.Column("ref", sa.Text, primary_key=True))
    op.create_index("job_inputs_by_ref", "job_inputs", ["ref"])
    op.create_table(
        "logs",
        _of_a_job(),
        sa.Column("number", sa.BigInteger, primary_key=True),
        *_required(sa.Double, "time"),
        *_required(sa.Integer, "attempt"),
        *_required(sa.Text, "level message"),
    )
    op.create_table(
        "metrics",
        _of_a_job(),
        sa.Column("number", sa.BigInteger, primary_key=True),
        *_required(sa.Integer, "attempt"),
        *_required(sa.Text, "split"),
        *_required(sa.BigInteger, "step"),
        *_required(sa.JSON, "figures"),
    )
    op.create_index("metrics_by_step", "metrics", ["job_id", "split", "step"])

    op.create_table(
        "uploads",
        sa.Column("number", _SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *_required(sa.Text, "name owner"),
        *_required(sa.Integer, "files"),
        *_required(sa.BigInteger, "bytes"),
        *_required(sa.Double, "created_at"),
        sqlite_autoincrement=True,
    )
    op.create_index("uploads_by_owner", "uploads", ["owner", "number"])
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "name owner"),
        *_required(sa.JSON, "can gpus"),
        *_required(sa.Integer, "cores"),
        *_required(sa.Boolean, "shared_disk"),
        *_required(sa.Double, "seen_at"),
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        *_required(sa.Text, "role"),
        *_required(sa.Double, "created_at"),
        *_optional(sa.Double, "revoked_at"),
    )
