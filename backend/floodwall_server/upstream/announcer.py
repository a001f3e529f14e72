"""Keeps the speakers true to the stored announcements. One replica speaks: the one that holds the lease."""

import asyncio
from datetime import timedelta
from secrets import token_hex

from sqlalchemy import delete, exists
from sqlalchemy.ext.asyncio import AsyncSession

from ..core.database import lock, now
from ..core.lookout import Lookout
from ..core.runtime import DATABASE_ERRORS, Runtime
from ..settings.store import StoredSetting
from .service import ANNOUNCEMENTS, end_what_is_over, hand_off_full_links, live_announcements
from .settings import UPSTREAM, UpstreamSettings
from .speaker import Reading, Session, Speaker
from .tables import Announcement, PeerReading

_PAUSE_SECONDS = 1
# A reading that is older says nothing, and another replica takes over.
FRESH = timedelta(seconds=8)
_LEASE = "upstream-speaker"
_IS_SET_UP = exists().where(StoredSetting.name == UPSTREAM.name) | exists().where(
    Announcement.ended_at.is_(None)
)


class Announcer:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._name = runtime, token_hex(8)
        self._speakers: dict[str, Speaker] = {}
        self._settings = UpstreamSettings()
        self._wanted: list[Announcement] = []

    async def run(self) -> None:
        try:
            with self._runtime.bus.subscribe(ANNOUNCEMENTS) as changes:
                while True:
                    await self._take_turn()
                    await changes.wait(_PAUSE_SECONDS)
        finally:
            await asyncio.gather(*(speaker.close() for speaker in self._speakers.values()))

    async def _take_turn(self) -> None:
        """Without the database, what has been announced stays until its end."""
        try:
            async with self._runtime.transaction() as session:
                await self._read(session)
            if readings := await self._speak():
                async with self._runtime.transaction() as session:
                    await session.execute(delete(PeerReading).where(PeerReading.name.not_in(readings)))
                    for name, reading in readings.items():
                        await session.merge(PeerReading(name=name, time=now(), **reading._asdict()))
        except DATABASE_ERRORS:
            await self._speak()

    async def _read(self, session: AsyncSession) -> None:
        settings = await UPSTREAM.get(session)
        if not (settings.peers or await live_announcements(session)) or not await self._lease(session):
            self._settings, self._wanted = UpstreamSettings(), []
            return
        await end_what_is_over(session, settings)
        if settings.automatic != "off":
            await hand_off_full_links(session, settings)
        self._settings, self._wanted = settings, await live_announcements(session)

    async def _lease(self, session: AsyncSession) -> bool:
        await lock(session, ANNOUNCEMENTS)
        held = await session.get(StoredSetting, _LEASE)
        if held and held.value["holder"] != self._name and held.value["until"] > now().timestamp():
            return False
        lease = {"holder": self._name, "until": (now() + FRESH).timestamp()}
        await session.merge(StoredSetting(name=_LEASE, value=lease))
        return True

    async def _speak(self) -> dict[str, Reading]:
        settings = self._settings
        sessions = {
            peer.name: Session(settings.local_as or 0, str(settings.router_id), peer)
            for peer in settings.peers
        }
        for name in [
            name for name, speaker in self._speakers.items() if speaker.session != sessions.get(name)
        ]:
            await self._speakers.pop(name).close()
        self._speakers = {name: self._speakers.get(name) or Speaker(each) for name, each in sessions.items()}
        standing = [one for one in self._wanted if one.expires_at > now()]
        readings = await asyncio.gather(
            *(
                speaker.hold({one.id: one.route for one in standing if speaker.session.peer.takes(one.kind)})
                for speaker in self._speakers.values()
            )
        )
        return dict(zip(self._speakers, readings, strict=True))


async def announce_upstream(runtime: Runtime) -> None:
    await runtime.service(Lookout).until(_IS_SET_UP)
    await Announcer(runtime).run()
