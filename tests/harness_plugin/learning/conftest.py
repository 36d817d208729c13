# ruff: noqa: F401

from tests.moderated import seeded_coins
from tests.review_queue.conftest import (
    _own_folder,
    cluster,
    migrated_file,
    migrated_postgresql,
    postgresql_queue,
    queue,
    sqlite_queue,
)
