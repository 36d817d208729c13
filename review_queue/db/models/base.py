"""What all tables share."""

from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import (
    CheckConstraint,
    Double,
    Index,
    MetaData,
    text,
)
from sqlalchemy.orm import DeclarativeBase

from review_queue.db.columns import AnyText, Id, Json, UtcTime


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pk",
            "fk": "%(table_name)s_%(column_0_name)s_fk",
            "uq": "%(table_name)s_%(column_0_name)s_uq",
            "ck": "%(table_name)s_%(constraint_name)s_ck",
            "ix": "%(table_name)s_%(column_0_name)s_ix",
        }
    )
    type_annotation_map: ClassVar = {
        int: Id,
        str: AnyText,
        float: Double,
        datetime: UtcTime,
        list[str]: Json,
        dict[str, str]: Json,
        dict[str, Any]: Json,
    }


def partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def one_of(column: str, *values: str) -> CheckConstraint:
    return CheckConstraint(f"{column} IN ({', '.join(map(repr, values))})", name=column)
