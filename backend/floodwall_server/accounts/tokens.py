"""API tokens, which are shown once and stored as hashes."""

from datetime import datetime
from typing import Annotated

from fastapi import Request
from pydantic import AliasChoices, Field
from sqlalchemy import Select, select

from ..audit.service import audit
from ..auth.access import Principal, Viewer
from ..auth.secrets import digest_of, new_secret
from ..auth.tables import ROLES, Role, Token, User
from ..core.config import API_PREFIX
from ..core.dependencies import Db, WriteDb
from ..core.paging import Page, Paging
from ..core.problems import invalid, not_found
from ..core.schemas import Duration, IdInPath, Input, Output, from_now, matching
from ..routing import api_router, api_routes
from .users import UserName, find_user

router = api_router("tokens")

# A token that reached these could make itself a wider one.
_NEVER_IN_SCOPE = {"tokens", "users"}

Scope = Annotated[
    str,
    Field(max_length=200),
    matching(
        r"[a-z][a-z-]*(/[a-z0-9][a-z0-9._-]*)*",
        "write a scope as blocks or lists/fail2ban, with no slash at either end",
    ),
]
TokenName = Annotated[
    str,
    Field(max_length=100),
    matching(r"(?s)[^-\s].*", "give a name that starts with neither '-' nor a space"),
]


class NewToken(Input):
    name: TokenName = Field(examples=["fail2ban"])
    role: Role | None = Field(default=None, description="By default your own. It cannot be higher.")
    scopes: Annotated[list[Scope], Field(min_length=1, max_length=32)] | None = Field(
        default=None,
        description="The paths under /api/v1 that it reaches, with all beneath them. By default every path.",
        examples=[["blocks", "lists/fail2ban"]],
    )
    expires_in: Duration | None = Field(default="90d", description="With null it never expires.")
    user: UserName | None = Field(default=None, description="An admin may make a token for another user.")


class TokenInfo(Output):
    id: int
    name: str
    user: str = Field(validation_alias=AliasChoices("user_name", "user"))
    role: Role = Field(
        validation_alias=AliasChoices("present_role", "role"),
        description="What it may do now, which is never more than its user may.",
    )
    scopes: list[str] | None
    created_at: datetime
    expires_at: datetime | None
    used_at: datetime | None


class CreatedToken(TokenInfo):
    token: str = Field(default="", description="It is shown only now.")


def _tokens_of(caller: Principal) -> Select[Token]:
    query = select(Token).filter_by(kind="api")
    if caller.may("admin"):
        return query
    # A token neither sees nor revokes one that can do more than itself.
    roles = [role for role in ROLES if caller.may(role)]
    return query.where(
        Token.user_id == caller.user.id, Token.role.in_(roles) | Token.user.has(User.role.in_(roles))
    )


def _check_scopes(scopes: list[str], request: Request) -> None:
    paths = (path for _, path, route in api_routes(request.app) if route.needs)
    areas = {path.removeprefix(API_PREFIX).split("/")[1] for path in paths} - _NEVER_IN_SCOPE
    for index, scope in enumerate(scopes):
        if scope.partition("/")[0] not in areas:
            raise invalid(f"scopes[{index}]", f"a scope starts with one of {', '.join(sorted(areas))}")


@router.get("/tokens")
async def list_tokens(caller: Viewer, db: Db, paging: Paging) -> Page[TokenInfo]:
    """Your API tokens, newest first. An admin sees everyone's."""
    tokens, cursor = await paging.fetch(db, _tokens_of(caller), Token.id, descending=True)
    return Page(items=[TokenInfo.model_validate(token) for token in tokens], next=cursor)


@router.post("/tokens", status_code=201)
async def create_token(caller: Viewer, db: WriteDb, body: NewToken, request: Request) -> CreatedToken:
    """A token that is made with another token expires no later than that one."""
    if body.role:
        caller.require(body.role, f"make a token with the {body.role} role")
    if body.user not in (None, caller.name):
        caller.require("admin", "make a token for another user")
    if body.scopes:
        _check_scopes(body.scopes, request)
    user = await find_user(db, body.user or caller.name)
    if user is None:
        raise invalid("user", f"there is no user {body.user!r}")
    ends = (body.expires_in and from_now(body.expires_in), None if caller.csrf_token else caller.expires_at)
    secret = new_secret("fw")
    token = Token(
        kind="api",
        digest=digest_of(secret),
        user=user,
        name=body.name,
        role=min(body.role or caller.role, user.role, key=ROLES.index),
        scopes=body.scopes,
        expires_at=min((end for end in ends if end), default=None),
        used_at=None,
    )
    db.add(token)
    await db.flush()
    audit(db, caller, "token.create", token.name, after=TokenInfo.model_validate(token))
    return CreatedToken.model_validate(token).model_copy(update={"token": secret})


@router.delete("/tokens/{id}", status_code=204)
async def revoke_token(caller: Viewer, db: WriteDb, id: IdInPath) -> None:
    """Revoke one of your tokens. An admin may revoke anyone's."""
    token = await db.scalar(_tokens_of(caller).where(Token.id == id).with_for_update(of=Token))
    if token is None:
        raise not_found("token", id)
    await db.delete(token)
    audit(db, caller, "token.delete", token.name, before=TokenInfo.model_validate(token))
