"""Traffic, incidents and notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_SERIES = (
    "received",
    "passed",
    "dropped",
    "answered",
    "dropped_xdp",
    "dropped_tc",
    "dropped_nft_ingress",
    "dropped_raw",
    "observed",
)
_RATES = [f"{series}_{unit}" for series in _SERIES for unit in ("pps", "bps")]
_PEAKS = [f"peak_{rate}" for rate in _RATES]


def _create_history(name: str, values: list[str]) -> None:
    op.create_table(
        name,
        sa.Column("time", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("host_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("hosts", sa.Integer(), nullable=False),
        *(sa.Column(value, sa.REAL(), nullable=False) for value in values),
        sa.PrimaryKeyConstraint("time", "host_id"),
    )


def upgrade() -> None:
    _create_history("traffic_seconds", _RATES)
    _create_history("traffic_minutes", _RATES + _PEAKS)
    _create_history("traffic_hours", _RATES + _PEAKS)
    op.create_table(
        "host_traffic",
        sa.Column("host_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("progress", sa.LargeBinary()),
        sa.Column("measured_at", sa.Double()),
        sa.Column("received_pps", sa.Double()),
        sa.Column("reading", sa.LargeBinary()),
        sa.Column("rule_rates", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("host_id"),
    )
    op.create_table(
        "pending_minutes",
        sa.Column("time", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("time"),
    )
    op.create_table(
        "rule_totals",
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("matched_packets", sa.Double(), nullable=False),
        sa.Column("matched_bytes", sa.Double(), nullable=False),
        sa.Column("dropped_packets", sa.Double(), nullable=False),
        sa.Column("dropped_bytes", sa.Double(), nullable=False),
        sa.Column("would_drop_packets", sa.Double(), nullable=False),
        sa.Column("would_drop_bytes", sa.Double(), nullable=False),
        sa.Column("answered_packets", sa.Double(), nullable=False),
        sa.Column("answered_bytes", sa.Double(), nullable=False),
        sa.Column("moved_at", sa.Double(), nullable=False),
        sa.Column("busy_at", sa.Double()),
        sa.PrimaryKeyConstraint("policy", "name"),
    )
    op.create_table(
        "tops_digests",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("replica", sa.Text(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("scope", "replica"),
        prefixes=["UNLOGGED"],
    )
    op.create_table(
        "tops_watches",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("replica", sa.Text(), nullable=False),
        sa.Column("selector", sa.LargeBinary(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("scope", "replica"),
        prefixes=["UNLOGGED"],
    )
    # Each row is rewritten every second. Kept whole, with room beside it, it is replaced within its page,
    # which needs no compression, no new index entry and no vacuum.
    op.execute("ALTER TABLE host_traffic SET (fillfactor = 10, toast_tuple_target = 4000)")
    op.execute("ALTER TABLE rule_totals SET (fillfactor = 50)")
