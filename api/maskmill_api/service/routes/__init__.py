"""The routes, and the parameters that they share."""

from typing import Annotated

from fastapi import Path, Query

from maskmill_api import limits

Id = Annotated[str, Path(pattern=r"^[\w:-]{1,64}$", examples=["3f9a1c07b2e4"])]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$", description="The `next_cursor` of the last reply.")]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE)]
Owner = Annotated[str | None, Query(pattern=r"^[^\x00]{1,200}$", description="For admins: only this owner's.")]
