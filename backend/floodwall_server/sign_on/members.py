"""The users that the provider vouches for: they come at their first sign-in, and go when it stops."""

import asyncio
import logging
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import exists, func, select
from sqlalchemy.ext.asyncio import AsyncSession

from ..accounts.bootstrap import ADMIN
from ..accounts.users import find_user
from ..audit.service import audit
from ..auth.access import SYSTEM
from ..auth.tables import Role, User
from ..core.database import lock, now
from ..core.lookout import Lookout
from ..core.runtime import Runtime
from .provider import ProviderFailure, Refusal, reach, same_issuer
from .settings import SIGN_ON, SignOn
from .tables import ProviderIdentity

# With the pause, and the time that asking may take, this stays within the five minutes that the docs state.
CHECK_EVERY = timedelta(minutes=4)
# How long the provider's word holds when it cannot be asked again.
VOUCHED_FOR = timedelta(hours=1)
PAUSE_SECONDS = 10.0
_ANY_MEMBER = exists(ProviderIdentity.user_id)

log = logging.getLogger(__name__)


def name_of(claims: Mapping[str, Any]) -> str:
    given = next(str(claims[key]) for key in ("preferred_username", "email", "sub") if claims.get(key))
    return re.sub(r"[^a-z0-9._@+-]+", "-", given.lower()).lstrip("._@+-")[:90] or "user"


async def _new_user(session: AsyncSession, wanted: str, role: Role) -> User:
    """People can often choose their names at the provider, so a name never leads to an existing user."""
    name, number = wanted, 1
    while name == ADMIN or await find_user(session, name):
        number += 1
        name = f"{wanted}-{number}"
    user = User(name=name, role=role, vouched_until=now())
    session.add(user)
    audit(session, SYSTEM, "user.create", name, message="by single sign-on", after={"role": role})
    await session.flush()
    return user


def _vouch(session: AsyncSession, user: User, role: Role) -> None:
    if role != user.role:
        groups = "by the provider's groups"
        audit(
            session,
            SYSTEM,
            "user.update",
            user.name,
            message=groups,
            before={"role": user.role},
            after={"role": role},
        )
    user.role, user.vouched_until = role, now() + VOUCHED_FOR


async def _dismiss(session: AsyncSession, user: User, reason: str) -> None:
    await session.delete(user)
    audit(session, SYSTEM, "user.delete", user.name, message=reason, before={"role": user.role})


async def admit(
    session: AsyncSession, settings: SignOn, issuer: str, claims: Mapping[str, Any], refresh_token: str | None
) -> User | None:
    """The user who has just signed in at the provider, unless they are in none of the groups."""
    await lock(session, f"identity {claims['sub']}")
    known = select(ProviderIdentity).filter_by(issuer=issuer, subject=claims["sub"]).with_for_update()
    identity, role = await session.scalar(known), settings.role_of(claims)
    user = await session.get_one(User, identity.user_id) if identity else None
    if role is None:
        if user:
            await _dismiss(session, user, "in none of the provider's groups that have a role")
        return None
    user = user or await _new_user(session, name_of(claims), role)
    identity = identity or ProviderIdentity(user_id=user.id, issuer=issuer, subject=claims["sub"])
    # Some providers give a refresh token only at the first consent.
    identity.refresh_token = refresh_token or identity.refresh_token
    identity.check_at = now() + CHECK_EVERY
    session.add(identity)
    _vouch(session, user, role)
    return user


async def _check(runtime: Runtime, session: AsyncSession, identity: ProviderIdentity) -> None:
    settings, user = await SIGN_ON.get(session), await session.get_one(User, identity.user_id)
    identity.check_at = now() + CHECK_EVERY
    if not same_issuer(settings.issuer, identity.issuer):
        await _dismiss(session, user, "single sign-on is off, or has another provider")
    elif identity.refresh_token:
        try:
            async with reach(runtime, settings) as provider:
                tokens = await provider.refresh(identity.refresh_token)
                # The old one may be spent, whatever happens next.
                identity.refresh_token = tokens.refresh_token or identity.refresh_token
                claims = await provider.claims(tokens)
        except Refusal:
            await _dismiss(session, user, "the provider has ended their sign-in")
        except ProviderFailure as error:
            log.warning("cannot ask the provider of single sign-on about %s: %s", user.name, error)
        else:
            if claims["sub"] == identity.subject and (role := settings.role_of(claims)):
                _vouch(session, user, role)
            else:
                await _dismiss(session, user, "in none of the provider's groups that have a role")


async def check_members(runtime: Runtime) -> None:
    """One user a transaction, so that a refresh token which the provider has replaced is stored at once."""
    due = select(ProviderIdentity).where(ProviderIdentity.check_at <= func.now())
    due = due.order_by(ProviderIdentity.check_at).limit(1).with_for_update(skip_locked=True)
    while True:
        await runtime.service(Lookout).until(_ANY_MEMBER)
        async with runtime.transaction() as session:
            if identity := await session.scalar(due):
                await _check(runtime, session, identity)
        if identity is None:
            await asyncio.sleep(PAUSE_SECONDS)
