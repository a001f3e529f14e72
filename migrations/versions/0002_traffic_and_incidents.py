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
        "baselines",
        sa.Column("host_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("lessons", sa.BigInteger(), nullable=False),
        sa.Column("usual", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("host_id"),
    )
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
        "incidents",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_attack_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("record", sa.JSON()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("incidents_ended_at_idx", "incidents", ["ended_at"])
    op.create_table(
        "notification_channels",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("shown_url", sa.Text(), nullable=False),
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("tried_at", sa.DateTime(timezone=True)),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("name"),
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
        "sample_replies",
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("host_id", sa.BigInteger(), nullable=False),
        sa.Column(
            "time", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.Column("message", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("request_id", "host_id"),
        prefixes=["UNLOGGED"],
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
    op.create_table(
        "automatic_attempts",
        sa.Column("incident_id", sa.BigInteger(), nullable=False),
        sa.Column("host_id", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("vectors", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("refusal", sa.Text()),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("incident_id", "host_id"),
    )
    op.create_table(
        "incident_events",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("incident_id", sa.BigInteger(), nullable=False),
        sa.Column(
            "time", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("author", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("incident_events_incident_id_idx", "incident_events", ["incident_id"])
    op.create_table(
        "incident_samples",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("incident_id", sa.BigInteger(), nullable=False),
        sa.Column("host_id", sa.BigInteger(), nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("during", sa.Boolean(), nullable=False),
        sa.Column("vectors", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("batch", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["incident_id"], ["incidents.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("incident_samples_incident_id_idx", "incident_samples", ["incident_id"])
    op.create_table(
        "notification_deliveries",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.ForeignKeyConstraint(["channel"], ["notification_channels.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    # Each row is rewritten every second. Kept whole, with room beside it, it is replaced within its page,
    # which needs no compression, no new index entry and no vacuum.
    op.execute("ALTER TABLE host_traffic SET (fillfactor = 10, toast_tuple_target = 4000)")
    op.execute("ALTER TABLE rule_totals SET (fillfactor = 50)")
