"""The entry point: SQL, the warehouse, and the first DataFrame of each chain."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from . import _arrow, _native, _rows
from ._missing import SaysWhatItLacks, missing
from ._sql import Path, dotted, literal, option_pairs, parts_of, plain
from .dataframe import DataFrame
from .errors import InvalidInputError, NotFoundError
from .row import Row
from .types import DataType, StructField, StructType, as_schema, as_type

if TYPE_CHECKING:
    from .reader import DataFrameReader


_TUNING = (
    "spark.sql.shuffle.",
    "spark.sql.adaptive.",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.execution.arrow.",
    "spark.sql.files.maxPartitionBytes",
)


class _NoBuilder:
    def __get__(self, session: object, kind: object) -> NoReturn:
        raise missing("Session", "builder", "make one with lakebed.Session(warehouse=...)")


def _schema_or_lone_type(given: Any) -> tuple[StructType, bool]:
    """Also whether each row is one bare value, as for the schema "int"."""
    if isinstance(given, str):
        try:
            given = as_type(given)
        except InvalidInputError:
            given = as_schema(given)
    if isinstance(given, DataType) and not isinstance(given, StructType):
        return StructType([StructField("value", given)]), True
    return as_schema(given), False


class Session(SaysWhatItLacks):
    """Stands where PySpark has a SparkSession. Threads may share one."""

    builder = _NoBuilder()

    def __init__(
        self,
        warehouse: Path | None = None,
        *,
        storage_options: Mapping[str, Any] | None = None,
        memory_limit: int | str | None = None,
        commit_deadline: float | None = None,
    ) -> None:
        """`memory_limit` is in bytes, or as "512MB", and `commit_deadline` in seconds."""
        self._settings: dict[str, Any] = {
            "storage_options": dict(option_pairs(storage_options or {})),
            "memory_limit": None if memory_limit is None else str(memory_limit),
            "commit_deadline": commit_deadline,
        }
        self._native = _native.Session(
            None if warehouse is None else os.fspath(warehouse), **self._settings
        )

    @property
    def read(self) -> DataFrameReader:
        from .reader import DataFrameReader

        return DataFrameReader(self)

    @property
    def catalog(self) -> Catalog:
        return Catalog(self)

    @property
    def conf(self) -> Settings:
        return Settings(self)

    def sql(
        self, sqlQuery: str, args: Mapping[str, Any] | Sequence[Any] | None = None
    ) -> DataFrame:
        """A query is only planned, and any other statement runs now. `args` fill `:name` or `?`."""
        named = (
            {key: plain(value) for key, value in args.items()} if isinstance(args, Mapping) else {}
        )
        positional = [] if isinstance(args, Mapping) else list(map(plain, args or []))
        return DataFrame(self, self._native.sql(sqlQuery, positional, named))

    def table(self, tableName: str) -> DataFrame:
        return DataFrame(self, self._native.read_named(tableName), parts_of(tableName)[-1])

    def range(
        self, start: int, end: int | None = None, step: int = 1, numPartitions: int | None = None
    ) -> DataFrame:
        return self.sql(
            "SELECT id FROM range(?, ?, ?)", [0, start, step] if end is None else [start, end, step]
        )

    def createDataFrame(
        self,
        data: Any,
        schema: Any = None,
        samplingRatio: float | None = None,
        verifySchema: bool = True,
    ) -> DataFrame:
        """`data` is Python's rows, or any Arrow stream, which is not copied or collected. Every row is
        always looked at and checked."""
        if isinstance(schema, list | tuple):
            frame = (
                self.createDataFrame(data)
                if _arrow.is_arrow(data)
                else self._of_rows(list(data), None)
            )
            return frame.toDF(*schema, *frame.columns[len(schema) :])
        given, is_bare = (None, False) if schema is None else _schema_or_lone_type(schema)
        if not _arrow.is_arrow(data):
            return self._of_rows([(row,) for row in data] if is_bare else list(data), given)
        if hasattr(type(data), "iloc"):
            data = _arrow.like_pyspark(data, given is not None)
        text, whole = None if given is None else given.json(), _arrow.in_memory(data)
        if whole is None:
            return DataFrame(self, self._native.read_stream(_arrow.opener(data), text))
        return DataFrame(self, self._native.read_batches(whole, text))

    def _of_rows(self, rows: list[Any], schema: StructType | None) -> DataFrame:
        schema = _rows.infer_schema(rows) if schema is None else schema
        return DataFrame(
            self, self._native.read_batches(_rows.to_arrow(rows, schema), schema.json())
        )

    def stop(self) -> None:
        """Waits for background work, as the end of the process does."""
        _native.finish_background_work()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.stop()


class Catalog(SaysWhatItLacks):
    def __init__(self, session: Session) -> None:
        self._session = session

    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        try:
            self._session.table(f"{dbName}.{tableName}" if dbName else tableName)
        except NotFoundError:
            return False
        return True

    def listTables(self, dbName: str | None = None) -> list[Row]:
        tables = self._session.sql("SHOW TABLES" + (f" IN {dotted(dbName)}" if dbName else ""))
        return tables.selectExpr(
            "tableName AS name", "namespace AS database", "isTemporary"
        ).collect()

    def dropTempView(self, viewName: str) -> bool:
        exists = any(own.isTemporary and own.name == viewName.lower() for own in self.listTables())
        if exists:
            self._session.sql(f"DROP VIEW {dotted(viewName)}")
        return exists


class Settings(SaysWhatItLacks):
    def __init__(self, session: Session) -> None:
        self._session = session

    def set(self, key: str, value: Any) -> None:
        """As SQL's SET, but settings that only tune Spark's cluster are passed over."""
        if key.startswith(_TUNING) or (key, str(value)) == ("spark.sql.session.timeZone", "UTC"):
            return
        self._session.sql(f"SET {dotted(key)} = {literal(option_pairs({key: value})[0][1])}")
