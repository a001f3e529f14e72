"""A local user turns their own second factor on and off."""

from typing import Annotated

import pyotp
import segno
from fastapi import Request
from pydantic import Field
from sqlalchemy import delete

from ..audit.service import audit
from ..auth.access import Viewer
from ..auth.tables import Token
from ..core.dependencies import CurrentRuntime, Db
from ..core.problems import invalid
from ..core.schemas import Input, Output, matching
from ..routing import api_router
from .sessions import Typed, check_own_password
from .totp import set_secret, step_of

router = api_router("session", "/session/second-factor")


class SecondFactorOffer(Output):
    secret: str
    qr_code: str = Field(description="A data URL of the picture that an authenticator app reads.")


class SecondFactor(Input):
    current_password: Typed
    secret: Annotated[str, matching(r"[A-Z2-7]{32}", "give the secret that was offered")] | None = Field(
        description="With null, the second factor is turned off."
    )
    code: Typed = Field(default="", description="The app's present code for that secret.")


@router.get("")
async def offer_second_factor(caller: Viewer, request: Request) -> SecondFactorOffer:
    """A new secret for an authenticator app. Nothing is stored, and the one in use is never shown."""
    secret = pyotp.random_base32()
    link = pyotp.TOTP(secret).provisioning_uri(
        f"{caller.name} at {request.url.hostname}", issuer_name="Floodwall"
    )
    return SecondFactorOffer(secret=secret, qr_code=segno.make(link).svg_data_uri(scale=4, light="white"))


@router.put("", status_code=204)
async def set_second_factor(caller: Viewer, body: SecondFactor, db: Db, runtime: CurrentRuntime) -> None:
    """Ask for a code at each sign-in, or stop asking. It signs your other browsers out."""
    await check_own_password(runtime, caller, body.current_password)
    step = step_of(body.secret, body.code) if body.secret else 0
    if step is None:
        raise invalid("code", "this is not the app's code for the new secret: check your device's clock")
    await set_secret(db, caller.user.id, body.secret, step)
    await db.execute(
        delete(Token).filter_by(user_id=caller.user.id, kind="session").where(Token.id != caller.token_id)
    )
    audit(db, caller, "user.second_factor", caller.name, after={"second_factor": bool(body.secret)})
