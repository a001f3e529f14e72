from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

from fastapi import FastAPI

from .core.config import API_PREFIX, VERSION, Config
from .core.problems import answer_errors_with_problems
from .core.runtime import Runtime
from .domains import API_ROUTERS, ROOT_ROUTERS, TASKS
from .web.description import describe
from .web.headers import SecurityHeaders
from .web.pages import STATIC, Dashboard
from .web.roles import OnlyOwnRoles


def create_app(config: Config, static: Path = STATIC) -> FastAPI:
    """One replica. It touches the database only once it is started."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.runtime = runtime = Runtime(app.state.config)
        async with runtime.running(task for role in runtime.config.roles for task in TASKS[role]):
            yield

    app = FastAPI(
        title="Floodwall",
        version=VERSION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.config = config
    answer_errors_with_problems(app)
    # Routes are tried in turn, and a whole fleet may ask for its links at once.
    for router in ROOT_ROUTERS:
        app.include_router(router)
    for router in API_ROUTERS:
        app.include_router(router, prefix=API_PREFIX)
    app.router.default = Dashboard(static)
    app.add_middleware(OnlyOwnRoles)
    app.add_middleware(SecurityHeaders)
    app.openapi = cache(lambda: describe(app))  # type: ignore[method-assign]
    return app
