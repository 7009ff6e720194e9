"""The application: routes, guards and the dashboard."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CollectorRegistry

from maskmill import __version__
from maskmill_api.service.context import Context
from maskmill_api.service.routes import accounts, attempts, datasets, jobs, operations, previews, uploads
from maskmill_api.service.web import problems
from maskmill_api.service.web.guard import Guard

_DASHBOARD = Path(__file__).with_name("dashboard")


def create_app(service: Context) -> FastAPI:
    app = FastAPI(
        title="maskmill",
        version=__version__,
        summary="From raw text to a pretrained BERT-style encoder.",
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        docs_url=None,  # FastAPI's two pages load their scripts from other hosts.
        redoc_url=None,
    )
    app.state.context, app.state.registry = service, CollectorRegistry()
    app.state.registry.register(operations.StoreCollector(service))
    app.add_middleware(Guard, max_upload=service.spec.max_upload, registry=app.state.registry)
    problems.install(app)
    for routes in (jobs, uploads, previews, datasets, accounts, operations, attempts):
        app.include_router(routes.router)
    app.mount("/dashboard", StaticFiles(directory=_DASHBOARD))

    @app.get("/", include_in_schema=False)
    async def dashboard() -> FileResponse:
        return FileResponse(_DASHBOARD / "index.html")

    return app
