import asyncio
from dataclasses import dataclass

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest

from ..auth.access import Viewer
from ..core.dependencies import Db
from ..routing import api_router
from .collect import all_metrics

router = api_router("metrics")


@dataclass
class _Scrape:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(_: Viewer, db: Db) -> Response:
    """Hosts, layers, rules, incidents and feeds, in Prometheus's text format. Any replica will do."""
    text = await asyncio.to_thread(generate_latest, _Scrape(await all_metrics(db)))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
