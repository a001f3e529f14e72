"""Settings are small documents, each under a name of its own and with defaults for every field."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Mapped, mapped_column

from ..audit.service import audit
from ..auth.access import Actor
from ..core.database import Base, lock

M = TypeVar("M", bound=BaseModel)


class StoredSetting(Base):
    __tablename__ = "settings"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[dict[str, Any]]


@dataclass(frozen=True)
class Setting(Generic[M]):
    name: str
    model: type[M]

    async def get(self, session: AsyncSession) -> M:
        stored = await session.get(StoredSetting, self.name, populate_existing=True)
        return self.model.model_validate(stored.value if stored else {})

    async def put(self, session: AsyncSession, actor: Actor, value: M) -> None:
        await lock(session, f"setting {self.name}")
        before = await self.get(session)
        if before == value:
            return
        await session.merge(StoredSetting(name=self.name, value=value.model_dump(mode="json", by_alias=True)))
        audit(session, actor, "setting.update", self.name, before=before, after=value)
