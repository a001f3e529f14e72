"""Alembic's entry point. `floodwall serve` runs it, inside a transaction that holds the migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
