"""The job service, its workers and its client. The names here are the public ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from maskmill_api.client import Client
    from maskmill_api.errors import ApiError
    from maskmill_api.schemas import Job

__all__ = ["ApiError", "Client", "Job"]
_MODULES = {"ApiError": "errors", "Client": "client", "Job": "schemas"}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, because every command imports this package for its settings."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
