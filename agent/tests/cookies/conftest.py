from contextlib import ExitStack

import pytest
from cookie_support.site import ENGINES, Site


@pytest.fixture(scope="module", params=ENGINES, ids=str)
def site(request):
    """Each engine in turn, protecting ports 8000-8099. A module's tests share it."""
    with Site(request.param) as shared:
        yield shared.protect()


@pytest.fixture
def make_site():
    with ExitStack() as stack:
        yield lambda engine, **link: stack.enter_context(Site(engine, **link))


@pytest.fixture(params=ENGINES, ids=str)
def unprotected(request, make_site):
    return make_site(request.param)
