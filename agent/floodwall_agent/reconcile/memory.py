"""What one reconciler leaves for the next. Losing it costs totals, never protection."""

from pydantic import BaseModel

from floodwall_policy.wire.status import RulePlacement

from .ledger import Ledger


class Memory(BaseModel):
    protected: list[str] = []
    # Devices that were beneath a default route. They stay protected while a route flaps, and at boot.
    discovered: list[str] = []
    placements: list[RulePlacement] = []
    ledgers: dict[str, Ledger] = {}
