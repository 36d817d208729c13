"""The schema's version, and Alembic, which is imported only when there is work for it."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from review_queue.errors import QueueError
from review_queue.folders import folder

if TYPE_CHECKING:
    from alembic.config import Config

REVISION = "0008"
"""The newest migration. Revisions are numbered, so they compare as text."""
VERSION_TABLE = "secondlook_version"


def revision(connection: Connection) -> str | None:
    """The database's revision; None if it holds no queue."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))


def require_current(found: str, where: str) -> None:
    if found > REVISION:
        raise QueueError(f"The queue at {where} is from a newer release. Upgrade secondlook.")
    if found < REVISION:
        raise QueueError(
            f"The queue at {where} is from an older release. "
            "Run `secondlook db backup`, then `secondlook db upgrade`."
        )


def configuration(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(folder("migrations")).replace("%", "%%"))
    return config


def upgrade(connection: Connection, where: str, to: str) -> None:
    """Run the missing migrations in the caller's transaction."""
    found = revision(connection)
    if found and found >= REVISION:
        require_current(found, where)
        return
    if found is None and (tables := inspect(connection).get_table_names()):
        raise QueueError(
            f"The database at {where} is not a queue, and has other tables ({tables[0]}). "
            "Name an empty database."
        )

    from alembic import command

    command.upgrade(configuration(connection), to)
    if connection.dialect.name == "sqlite" and (
        broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first()
    ):
        raise QueueError(f"The upgrade would break rows of {broken[0]}, so nothing was changed.")
