"""spectune's own tables. They share a database with Optuna's, under a prefix."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, DateTime, ForeignKey, Text, UniqueConstraint, func
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

VERSION_TABLE = "spectune_alembic_version"
#: Stands for the load level of replies that were made in a burst.
BURST_LEVEL = -1


class Base(DeclarativeBase):
    pass


class ExperimentRow(Base):
    """Launches that may be compared: one model revision, profile, deployment, vLLM version and GPU type."""

    __tablename__ = "spectune_experiments"

    id: Mapped[int] = mapped_column(primary_key=True)
    #: In a shared database, the host and folder of the run. Empty in a folder's own database.
    owner: Mapped[str] = mapped_column(Text)
    conditions: Mapped[dict[str, Any]] = mapped_column(JSON)
    created_at: Mapped[datetime] = mapped_column(DateTime(timezone=True), server_default=func.now())


class LaunchRow(Base):
    __tablename__ = "spectune_launches"
    __table_args__ = (UniqueConstraint("experiment_id", "number", name="spectune_launch_number"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    experiment_id: Mapped[int] = mapped_column(ForeignKey("spectune_experiments.id"))
    number: Mapped[int]
    stage: Mapped[str] = mapped_column(Text)
    candidate: Mapped[dict[str, Any]] = mapped_column(JSON)
    #: Names the GPUs that it ran on.
    place: Mapped[str] = mapped_column(Text, server_default="")
    #: Everything measured but the samples and the acceptance of each reply.
    measurement: Mapped[dict[str, Any]] = mapped_column(JSON)
    #: Kept on record, but no longer held against its candidate.
    forgotten: Mapped[bool]
    finished_at: Mapped[datetime] = mapped_column(DateTime(timezone=True), server_default=func.now())


class SampleRow(Base):
    """One request."""

    __tablename__ = "spectune_samples"

    launch_id: Mapped[int] = mapped_column(ForeignKey("spectune_launches.id"), primary_key=True)
    load_level: Mapped[int] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    conversation: Mapped[int]
    turn: Mapped[int]
    due_s: Mapped[float]
    ttft_ms: Mapped[float]
    e2e_ms: Mapped[float]
    longest_gap_ms: Mapped[float]
    prompt_tokens: Mapped[int]
    output_tokens: Mapped[int]
    cut_short: Mapped[bool]
    looping: Mapped[bool | None]
    well_formed: Mapped[bool | None]


class AcceptanceRow(Base):
    """The tokens of one reply after its first, and the steps that they took."""

    __tablename__ = "spectune_acceptance"

    launch_id: Mapped[int] = mapped_column(ForeignKey("spectune_launches.id"), primary_key=True)
    load_level: Mapped[int] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    conversation: Mapped[int]
    turn: Mapped[int]
    tokens: Mapped[int]
    steps: Mapped[int]
