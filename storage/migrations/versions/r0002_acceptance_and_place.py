"""The acceptance of each reply, and the GPUs of each launch."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("spectune_launches", sa.Column("place", sa.Text, server_default="", nullable=False))
    op.create_table(
        "spectune_acceptance",
        sa.Column("launch_id", sa.Integer, sa.ForeignKey("spectune_launches.id"), primary_key=True),
        sa.Column("load_level", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("conversation", sa.Integer, nullable=False),
        sa.Column("turn", sa.Integer, nullable=False),
        sa.Column("tokens", sa.Integer, nullable=False),
        sa.Column("steps", sa.Integer, nullable=False),
    )
