import pytest
from verdict_support.nft_host import NftHost

from floodwall_agent.layers.nft import NftIngressLayer, RawLayer


@pytest.fixture(params=[NftIngressLayer, RawLayer], ids=lambda kind: kind.name)
def host(request):
    with NftHost(request.param) as host, host.inside():
        yield host
