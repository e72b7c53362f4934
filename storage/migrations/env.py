from alembic import context

from spectune.storage.tables import VERSION_TABLE, Base

# Optuna keeps its own revision in `alembic_version`, in the same database.
context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    version_table=VERSION_TABLE,
)
with context.begin_transaction():
    context.run_migrations()
