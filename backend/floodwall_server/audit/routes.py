from datetime import datetime
from typing import Annotated, Any

from fastapi import Query
from pydantic import AwareDatetime, Field
from sqlalchemy import select

from ..auth.access import Viewer
from ..core.dependencies import Db
from ..core.paging import Page, Paging
from ..core.schemas import Output, SearchText
from ..routing import api_router
from .tables import AuditRecord

router = api_router("audit")


class AuditEntry(Output):
    id: int
    time: datetime
    actor: str = Field(examples=["admin"])
    token: str | None = Field(description="The name of the API token, when one was used.")
    address: str | None
    action: str = Field(examples=["policy.update"])
    target: str = Field(examples=["edge"])
    message: str | None
    before: dict[str, Any] | None
    after: dict[str, Any] | None


@router.get("/audit")
async def list_audit(
    _: Viewer,
    db: Db,
    paging: Paging,
    actor: SearchText | None = None,
    action: Annotated[
        SearchText | None, Query(description="An action or its start, such as `policy.`")
    ] = None,
    target: SearchText | None = None,
    since: Annotated[AwareDatetime | None, Query(alias="from")] = None,
    until: Annotated[AwareDatetime | None, Query(alias="to")] = None,
) -> Page[AuditEntry]:
    """Every change, newest first."""
    query = select(AuditRecord)
    if actor:
        query = query.where(AuditRecord.actor == actor)
    if action:
        query = query.where(AuditRecord.action.startswith(action, autoescape=True))
    if target:
        query = query.where(AuditRecord.target == target)
    if since:
        query = query.where(AuditRecord.time >= since)
    if until:
        query = query.where(AuditRecord.time <= until)
    rows, cursor = await paging.fetch(db, query, AuditRecord.id, descending=True)
    return Page(items=[AuditEntry.model_validate(row) for row in rows], next=cursor)
