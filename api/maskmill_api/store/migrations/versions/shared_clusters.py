"""Format 3: turns between owners, the size of outputs, time worked, a run's progress, and webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("error_field", sa.Text))
    op.add_column("jobs", sa.Column("run_progress", sa.JSON))
    op.add_column("jobs", sa.Column("seconds_worked", sa.Double, nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("reported_at", sa.Double))
    op.add_column("jobs", sa.Column("bytes", sa.BigInteger))
    op.add_column("jobs", sa.Column("webhook", sa.Text))
    op.add_column("jobs", sa.Column("webhook_due", sa.Double))
    op.add_column("jobs", sa.Column("webhook_tries", sa.Integer, nullable=False, server_default="0"))
    op.create_index("jobs_to_announce", "jobs", ["webhook_due"])
    op.drop_index("jobs_by_turn", "jobs")
    op.create_index("jobs_by_turn", "jobs", ["owner", "queue", "processes", sa.text("priority DESC"), "number"])
    op.create_table(
        "turns", sa.Column("owner", sa.Text, primary_key=True), sa.Column("taken_at", sa.Double, nullable=False)
    )

    op.execute("INSERT INTO turns SELECT DISTINCT owner, 0 FROM jobs")
    # The earlier formats did not record the time between a job's attempts, so it is counted too.
    op.execute("UPDATE jobs SET seconds_worked = finished_at - started_at WHERE finished_at > started_at")
    op.execute("UPDATE jobs SET reported_at = started_at WHERE state = 'running'")
