"""How files will be read, before a job is submitted."""

from fastapi import APIRouter

from maskmill_api import limits
from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS
from maskmill_api.schemas import Preview, PreviewRequest
from maskmill_api.service.admission.texts import preview
from maskmill_api.service.context import Service
from maskmill_api.service.references import References
from maskmill_api.service.web.access import AUser

router = APIRouter(prefix="/v1/previews", tags=["uploads"])


@router.post("")
def preview_inputs(request: PreviewRequest, caller: AUser, service: Service) -> Preview:
    """Show how a job with these settings would read its `inputs`, or why it would be refused. Nothing is stored."""
    if len(request.spec.inputs) > limits.PREVIEWED_INPUTS:
        cause = f"A preview takes up to {limits.PREVIEWED_INPUTS} inputs."
        raise RefusalError(422, cause, "Name fewer.", field="spec.inputs")
    with service.database.read() as connection:
        references = References(service, connection, KINDS["run"], {"inputs": request.spec.inputs}, caller)
    return preview(request.spec, references, service)
