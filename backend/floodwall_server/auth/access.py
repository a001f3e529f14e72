"""Who is calling, and what they may do. A route names the least role that it needs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from hmac import compare_digest
from typing import Annotated, cast

from fastapi import Depends, Request
from fastapi.security.utils import get_authorization_scheme_param
from sqlalchemy import ColumnElement, func, or_, select, update
from starlette.requests import HTTPConnection

from ..core.batching import RequestBatcher
from ..core.config import API_PREFIX
from ..core.database import now
from ..core.dependencies import runtime_of
from ..core.problems import HttpProblem
from ..core.runtime import Runtime
from .secrets import csrf_token_of, digest_of
from .tables import ROLES, Role, Token, User

COOKIE = "floodwall_session"
CSRF_HEADER = "X-CSRF-Token"

_USE_IS_NOTED_EVERY = timedelta(minutes=1)
_GATHER_SECONDS = 0.025


@dataclass(frozen=True)
class Actor:
    """Who made a change, as the audit log and a policy's history give it."""

    name: str
    token: str | None = None
    address: str | None = None


# The server itself. No user can have this name.
SYSTEM = Actor("(floodwall)")


@dataclass(frozen=True, kw_only=True)
class Principal(Actor):
    role: Role
    user: User
    token_id: int
    scopes: list[str] | None
    expires_at: datetime | None
    # It is None for an API token.
    csrf_token: str | None

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role, to: str = "do this") -> None:
        if not self.may(role):
            raise HttpProblem(403, f"it takes the {role} role to {to}, and yours is {self.role}")


def bearer_token(connection: HTTPConnection) -> str | None:
    scheme, token = get_authorization_scheme_param(connection.headers.get("authorization"))
    return token.strip() if scheme.lower() == "bearer" else None


def client_address(connection: HTTPConnection) -> str | None:
    return connection.client.host if connection.client else None


def unauthorized(detail: str) -> HttpProblem:
    return HttpProblem(401, detail, headers={"WWW-Authenticate": "Bearer"})


def unexpired() -> ColumnElement[bool]:
    return or_(Token.expires_at.is_(None), Token.expires_at > func.now())


def _token_finder(runtime: Runtime) -> RequestBatcher[str, Token | None]:
    async def find(digests: list[str]) -> list[Token | None]:
        async with runtime.transaction() as session:
            tokens = list(
                await session.scalars(select(Token).where(Token.digest.in_(set(digests)), unexpired()))
            )
            for token in tokens:
                if token.used_at is None or now() - token.used_at > _USE_IS_NOTED_EVERY:
                    # A transaction that has locked one token must not hold up the callers of all the others.
                    free = select(Token.id).filter_by(id=token.id).with_for_update(skip_locked=True)
                    await session.execute(update(Token).where(Token.id.in_(free)).values(used_at=func.now()))
        by_digest = {token.digest: token for token in tokens}
        return [by_digest.get(digest) for digest in digests]

    return RequestBatcher(find, _GATHER_SECONDS)


async def authenticate(request: Request) -> Principal:
    """A stream that stays open calls this again now and then, so that revoking a token ends it."""
    bearer = bearer_token(request)
    secret = bearer or request.cookies.get(COOKIE)
    if not secret:
        raise unauthorized("sign in, or send Authorization: Bearer TOKEN")
    kind = "api" if bearer else "session"
    token = await (await runtime_of(request)).service(_token_finder).ask(digest_of(secret))
    if token is None or token.kind != kind:
        raise unauthorized("the token is unknown, expired or revoked" if bearer else "sign in again")
    if token.user.vouched_until and token.user.vouched_until <= now():
        raise unauthorized(f"the provider of single sign-on no longer vouches for {token.user.name}: sign in")
    return Principal(
        name=token.user.name,
        token=token.name or None,
        address=client_address(request),
        role=token.present_role,
        user=token.user,
        token_id=token.id,
        scopes=token.scopes,
        expires_at=token.expires_at,
        csrf_token=None if bearer else csrf_token_of(secret),
    )


class RequiredRole:
    """A route's least role. `ApiRoute` enforces it before the request's body is read."""

    def __init__(self, role: Role) -> None:
        self.role = role

    async def admit(self, request: Request) -> None:
        principal = await authenticate(request)
        if principal.csrf_token and request.method not in ("GET", "HEAD"):
            sent = request.headers.get(CSRF_HEADER, "")
            if not compare_digest(sent.encode(), principal.csrf_token.encode()):
                raise HttpProblem(
                    403, f"a change made with the cookie needs the session's {CSRF_HEADER} header"
                )
        principal.require(self.role)
        path = request.scope["path"].removeprefix(API_PREFIX)
        if principal.scopes and not any(f"{path}/".startswith(f"/{scope}/") for scope in principal.scopes):
            raise HttpProblem(403, f"this token reaches only {', '.join(principal.scopes)}")
        request.state.principal = principal

    async def __call__(self, request: Request) -> Principal:
        return cast(Principal, request.state.principal)


Viewer = Annotated[Principal, Depends(RequiredRole("viewer"))]
Operator = Annotated[Principal, Depends(RequiredRole("operator"))]
Admin = Annotated[Principal, Depends(RequiredRole("admin"))]
