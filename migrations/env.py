"""Runs migrations on the connection that review_queue.db.schema hands over."""

from alembic import context

from review_queue.db.models import Base
from review_queue.db.schema import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    version_table=VERSION_TABLE,
    transactional_ddl=True,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
