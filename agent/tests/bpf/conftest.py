import pytest
from bpf_support.bench import LAYERS, Bench


@pytest.fixture(params=LAYERS)
def bench(request):
    return Bench(request.param)


@pytest.fixture
def xdp():
    """For what lies behind the parser, which is the same code on both hooks."""
    return Bench("xdp")
