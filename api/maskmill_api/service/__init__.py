"""The HTTP service: who may do what, what a job may read, and the routes."""

from maskmill.errors import require_extra

require_extra("api", "fastapi", "uvicorn", "sqlalchemy", "alembic", "prometheus_client", "python_multipart")
