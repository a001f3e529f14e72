"""Signing a browser in and out."""

from typing import Annotated

from fastapi import Request, Response
from pydantic import Field
from sqlalchemy import delete, func, select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.values import parse_duration

from ..audit.service import audit
from ..auth.access import (
    COOKIE,
    CSRF_HEADER,
    Actor,
    Principal,
    Viewer,
    authenticate,
    bearer_token,
    client_address,
    unauthorized,
    unexpired,
)
from ..auth.secrets import csrf_token_of, digest_of, new_secret
from ..auth.tables import Role, SignInAttempt, Token, User
from ..core.dependencies import CurrentRuntime, Db
from ..core.jobs import once_every
from ..core.problems import HttpProblem, invalid
from ..core.runtime import Runtime
from ..core.schemas import Input, Output, from_now
from ..routing import api_router
from .passwords import WINDOW, NewPassword, check_password
from .totp import set_secret
from .users import set_password

router = api_router("session")

SESSION_LIFETIME = "7d"

Typed = Annotated[str, Field(max_length=256)]


class SignIn(Input):
    name: Typed = Field(examples=["admin"])
    password: Typed
    code: Typed = Field(default="", description="From the app, for a user with a second factor.")


class FirstPassword(Input):
    token: Typed = Field(description="What follows `#` in the link that the server printed.")
    password: NewPassword


class PasswordChange(Input):
    current_password: Typed
    password: NewPassword


class Session(Output):
    user: str | None = Field(default=None, examples=["admin"])
    role: Role | None = None
    csrf_token: str | None = Field(default=None, description=f"Send it as {CSRF_HEADER} with each change.")
    single_sign_on: bool = Field(default=False, description="The user comes from the provider.")
    second_factor: bool = False
    setup_needed: bool = Field(default=False, description="Nobody is signed in, and no admin has a password.")


def is_secure(request: Request, runtime: Runtime) -> bool:
    return request.url.scheme == "https" or (runtime.config.public_url or "").startswith("https:")


def _session_of(user: User, role: Role, csrf_token: str | None) -> Session:
    return Session.taken_from(user, user=user.name, role=role, csrf_token=csrf_token, setup_needed=False)


async def check_own_password(runtime: Runtime, caller: Principal, password: str) -> None:
    if await check_password(runtime, caller.name, password, caller.address) is None:
        raise invalid("current_password", "this is not your current password")


def open_session(
    db: AsyncSession, user: User, request: Request, response: Response, runtime: Runtime
) -> Session:
    secret = new_secret("fwc")
    db.add(
        Token(
            kind="session", digest=digest_of(secret), user_id=user.id, expires_at=from_now(SESSION_LIFETIME)
        )
    )
    audit(db, Actor(user.name, address=client_address(request)), "session.create", user.name)
    secure, lifetime = is_secure(request, runtime), parse_duration(SESSION_LIFETIME)
    response.set_cookie(COOKIE, secret, lifetime, httponly=True, secure=secure, samesite="strict")
    return _session_of(user, user.role, csrf_token_of(secret))


@router.get("/session")
async def get_session(db: Db, request: Request) -> Session:
    """Who the cookie or the token stands for. A browser that is signed out gets a null `user`, not a 401."""
    try:
        caller = await authenticate(request)
    except HttpProblem:
        if bearer_token(request):
            raise
        return Session(setup_needed=not await db.scalar(select(User.some_admin_can_sign_in())))
    return _session_of(caller.user, caller.role, caller.csrf_token)


@router.post("/session")
async def sign_in(
    body: SignIn, db: Db, runtime: CurrentRuntime, request: Request, response: Response
) -> Session:
    """Set the browser's cookie. Repeated failures give 429. A 401 names `code` when one is needed."""
    name = body.name.strip().lower()
    user = await check_password(runtime, name, body.password, client_address(request), body.code)
    if user is None:
        raise unauthorized("the name or the password is wrong")
    return open_session(db, user, request, response, runtime)


@router.delete("/session", status_code=204)
async def sign_out(caller: Viewer, db: Db, response: Response) -> None:
    """End the browser's session. An API token stays valid."""
    if await db.scalar(delete(Token).filter_by(id=caller.token_id, kind="session").returning(Token.id)):
        audit(db, caller, "session.delete", caller.name)
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")


@router.put("/session/password", status_code=204)
async def change_password(caller: Viewer, body: PasswordChange, db: Db, runtime: CurrentRuntime) -> None:
    """Change your own password, and sign your other browsers out."""
    await check_own_password(runtime, caller, body.current_password)
    await set_password(db, caller, caller.user.id, caller.name, body.password, keep_token=caller.token_id)


@router.post("/setup")
async def set_first_password(
    body: FirstPassword, db: Db, runtime: CurrentRuntime, request: Request, response: Response
) -> Session:
    """Set the admin's password with the one-time link that `floodwall serve` printed, and sign in.

    It also turns the admin's second factor off.
    """
    spend = delete(Token).filter_by(kind="setup", digest=digest_of(body.token.strip())).where(unexpired())
    user_id = await db.scalar(spend.returning(Token.user_id))
    if user_id is None:
        raise unauthorized("this link is used or expired: `floodwall serve --reset-admin` prints a new one")
    user = await db.get_one(User, user_id)
    await set_password(
        db, Actor(user.name, address=client_address(request)), user.id, user.name, body.password
    )
    await set_secret(db, user.id, None)
    return open_session(db, user, request, response, runtime)


async def forget_expired_sessions(runtime: Runtime) -> None:
    async def forget(session: AsyncSession) -> None:
        await session.execute(delete(Token).where(Token.kind != "api", Token.expires_at < func.now()))
        await session.execute(delete(SignInAttempt).where(SignInAttempt.time < func.now() - WINDOW))

    await once_every(runtime, "forget expired sessions", 600, forget)
