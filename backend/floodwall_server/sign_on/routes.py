"""Signing a browser in through the provider. The dashboard's page /sso makes both requests."""

from hmac import compare_digest

from fastapi import Request, Response
from pydantic import Field

from ..accounts.sessions import Session, is_secure, open_session
from ..audit.service import audit
from ..auth.access import Actor, client_address, unauthorized
from ..auth.secrets import new_secret
from ..core.config import API_PREFIX
from ..core.dependencies import CurrentRuntime, Db, PublicUrl
from ..core.problems import HttpProblem
from ..core.runtime import Runtime
from ..core.schemas import Input, Output
from ..routing import api_router
from .members import admit, name_of
from .provider import Attempt, ProviderFailure, Refusal, reach
from .settings import SIGN_ON, SignOn

router = api_router("session", "/session/provider")

_COOKIE, _COOKIE_PATH = "floodwall_sign_on", API_PREFIX + router.prefix
_ATTEMPT_SECONDS = 900


class SignOnOffer(Output):
    enabled: bool
    redirect_uri: str = Field(description="Register this with the provider.")


class SignOnStart(Output):
    url: str = Field(description="Send the browser here.")


class ProviderAnswer(Input):
    code: str = Field(max_length=8192)
    state: str = Field(max_length=256)


def _redirect_uri(public_url: str) -> str:
    return f"{public_url}/sso"


async def _settings(runtime: Runtime) -> SignOn:
    async with runtime.transaction() as session:
        settings = await SIGN_ON.get(session)
    if settings.issuer is None:
        raise HttpProblem(404, "single sign-on is off")
    return settings


def _unusable(error: ProviderFailure) -> HttpProblem:
    return HttpProblem(502, f"the provider cannot be used: {error}. A local user can still sign in")


@router.get("")
async def get_sign_on(db: Db, public_url: PublicUrl) -> SignOnOffer:
    """Whether single sign-on is set up."""
    enabled = (await SIGN_ON.get(db)).issuer is not None
    return SignOnOffer(enabled=enabled, redirect_uri=_redirect_uri(public_url))


@router.post("")
async def start_sign_on(
    runtime: CurrentRuntime, public_url: PublicUrl, request: Request, response: Response
) -> SignOnStart:
    """Begin a sign-in, which a cookie ties to this browser."""
    attempt = Attempt(new_secret("fwo"), _redirect_uri(public_url))
    try:
        async with reach(runtime, await _settings(runtime)) as provider:
            url = provider.authorization_url(attempt)
    except ProviderFailure as error:
        raise _unusable(error) from None
    secure = is_secure(request, runtime)
    response.set_cookie(
        _COOKIE,
        attempt.secret,
        _ATTEMPT_SECONDS,
        path=_COOKIE_PATH,
        httponly=True,
        secure=secure,
        samesite="strict",
    )
    return SignOnStart(url=url)


@router.put("")
async def finish_sign_on(
    body: ProviderAnswer, runtime: CurrentRuntime, public_url: PublicUrl, request: Request, response: Response
) -> Session:
    """Trade the provider's answer for the browser's cookie."""
    attempt = Attempt(request.cookies.get(_COOKIE, ""), _redirect_uri(public_url))
    if not (
        attempt.secret
        and compare_digest(attempt.value("state").encode(), body.state.encode(errors="replace"))
    ):
        raise unauthorized("this sign-in is over, or was not begun in this browser")
    settings = await _settings(runtime)
    try:
        async with reach(runtime, settings) as provider:
            tokens = await provider.redeem(attempt, body.code)
            claims = await provider.claims(tokens, attempt.value("nonce"))
    except Refusal as error:
        raise unauthorized(f"the code was refused: {error}") from None
    except ProviderFailure as error:
        raise _unusable(error) from None
    async with runtime.transaction() as session:
        if user := await admit(session, settings, provider.issuer, claims, tokens.refresh_token):
            response.delete_cookie(_COOKIE, _COOKIE_PATH, httponly=True, samesite="strict")
            return open_session(session, user, request, response, runtime)
        reason = f"in no group that has a role, by the provider's claim {settings.groups_claim!r}"
        actor = Actor("(unknown)", address=client_address(request))
        audit(session, actor, "session.fail", name_of(claims), message=reason)
    raise HttpProblem(403, f"{name_of(claims)} is {reason}: ask an admin")
