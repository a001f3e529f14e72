"""The route class of the whole API: it checks the caller first, and only then reads a bounded body."""

from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from .auth.access import ROLES, Needs
from .core.bodies import BODY_BYTES, bounded, with_parsed_body

F = TypeVar("F", bound=Callable[..., Any])

_body_limits: dict[Callable[..., Any], int] = {}


def body_limit(size: int) -> Callable[[F], F]:
    """Give one route another limit than BODY_BYTES. It goes beneath the router's decorator."""

    def mark(endpoint: F) -> F:
        _body_limits[endpoint] = size
        return endpoint

    return mark


def _needs(dependant: Dependant) -> Iterator[Needs]:
    for dependency in dependant.dependencies:
        if isinstance(dependency.call, Needs):
            yield dependency.call
        yield from _needs(dependency)


class ApiRoute(APIRoute):
    @property
    def needs(self) -> Needs | None:
        return max(_needs(self.dependant), key=lambda needs: ROLES.index(needs.role), default=None)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, needs = super().get_route_handler(), self.needs
        limit = _body_limits.get(self.endpoint, BODY_BYTES)
        takes_document = self.body_field is not None and self.body_field.field_info.annotation is not bytes

        async def guarded(request: Request) -> Response:
            if needs:
                await needs.admit(request)
            request = bounded(request, limit)
            return await handle(await with_parsed_body(request) if takes_document else request)

        return guarded


def api_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=ApiRoute)
