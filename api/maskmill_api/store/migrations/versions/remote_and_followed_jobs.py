"""Format 2: jobs on a remote runner, and jobs whose first shards may be read."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("has_shards", sa.Boolean))
    op.add_column("jobs", sa.Column("location", sa.Text))
    op.add_column("jobs", sa.Column("runner_job", sa.JSON))
    op.add_column("jobs", sa.Column("dataflow", sa.JSON))
    op.add_column("jobs", sa.Column("needs_settling", sa.Boolean))
    op.create_index("jobs_to_settle", "jobs", ["needs_settling"])
