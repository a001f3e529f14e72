from sqlalchemy import select

from floodwall_policy.address_list import ListBase
from floodwall_policy.addresses import parse_span

from ..auth.access import Operator, Viewer
from ..core.dependencies import Db, WriteDb
from ..core.paging import Page, Paging
from ..core.problems import not_found
from ..core.schemas import NameInPath, SearchText
from ..routing import api_router
from .overlay import change_entries
from .schemas import EntryChange, EntryResult, EntryView
from .service import in_force, overlay_counts
from .tables import ListEntry, NamedList
from .views import fleet_warnings

router = api_router("lists")


@router.get("/lists/{name}/entries")
async def list_entries(
    _: Viewer, db: Db, name: NameInPath, paging: Paging, search: SearchText = ""
) -> Page[EntryView]:
    """The entries that were added or removed singly and are still in force, newest first."""
    if not await db.get(NamedList, name):
        raise not_found("list", name)
    found = ListEntry.value.contains(search.strip().lower(), autoescape=True)
    query = select(ListEntry).where(ListEntry.list_name == name, in_force(), found)
    entries, cursor = await paging.fetch(db, query, ListEntry.id, descending=True)
    return Page(items=[EntryView.model_validate(entry) for entry in entries], next=cursor)


@router.post("/lists/{name}/entries")
async def change_list_entries(
    caller: Operator, db: WriteDb, name: NameInPath, body: EntryChange
) -> EntryResult:
    """Add or remove addresses, for good or for a time. Callers that do so at once lose nothing."""
    expires = await change_entries(db, caller, name, body)
    counts = await overlay_counts(db, [name])
    return EntryResult(
        added=counts[name, "added"],
        removed=counts[name, "removed"],
        expires_at=expires,
        warnings=await fleet_warnings(db, ListBase.of(map(parse_span, body.add))) if body.add else [],
    )
