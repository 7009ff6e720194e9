"""What an operator watches: workers, health and Prometheus' metrics."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from maskmill import __version__
from maskmill_api import limits
from maskmill_api.kinds import KINDS
from maskmill_api.schemas import Worker
from maskmill_api.service.context import Context, Service
from maskmill_api.service.web.access import Anyone, AUser
from maskmill_api.settings import State
from maskmill_api.store import leases
from maskmill_api.store.tables import jobs
from maskmill_api.store.tokens import Caller

router = APIRouter(tags=["operations"])


class StoreCollector(Collector):
    """Counts the stored jobs and the known workers whenever Prometheus asks."""

    def __init__(self, service: Context) -> None:
        self._service = service

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._service.database.read() as connection:
            rows = connection.execute(select(jobs.c.state, jobs.c.kind, func.count()).group_by("state", "kind"))
            counts = {(state, kind): count for state, kind, count in rows}
            present = leases.listing(connection, Caller("", "user"), self._service.spec.lease_seconds, limits.PAGE)
        gauge = GaugeMetricFamily("maskmill_jobs", "Stored jobs.", labels=["state", "kind"])
        for labels in ((state, kind) for state in get_args(State) for kind in KINDS):
            gauge.add_metric(labels, counts.get(labels, 0))
        yield gauge
        gauge = GaugeMetricFamily("maskmill_workers", "Known workers.", labels=["state"])
        for state, count in ({"idle": 0, "busy": 0, "lost": 0} | Counter(each.state for each in present)).items():
            gauge.add_metric([state], count)
        yield gauge


@router.get("/v1/workers")
def list_workers(caller: AUser, service: Service) -> list[Worker]:
    with service.database.read() as connection:
        return leases.listing(connection, caller, service.spec.lease_seconds, limits.PAGE)


@router.get("/healthz")
def health(service: Service) -> dict[str, str]:
    """Say that the service works. This needs no token, and fails while the database is away."""
    with service.database.read() as connection:
        connection.execute(select(jobs.c.number).limit(1))
    return {"status": "ok", "version": __version__}


@router.get("/metrics", response_class=PlainTextResponse)
def prometheus_metrics(request: Request, caller: Anyone) -> PlainTextResponse:
    return PlainTextResponse(generate_latest(request.app.state.registry), media_type="text/plain; version=0.0.4")
