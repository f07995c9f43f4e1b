"""A handle on one Delta table."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._changes import Assignments, Condition, Txn, assignments_of, native_rows, optional_sql
from ._results import batches_of, row_count
from ._sql import Path, When, listed, literal, option_pairs, parts_of, quoted, version_or_time
from ._upkeep import Upkeep
from .dataframe import DataFrame
from .errors import InvalidInputError
from .merge import MergeBuilder
from .session import Session
from .transaction import Transaction
from .types import StructType, as_schema
from .writer import Report

if TYPE_CHECKING:
    import pyarrow

Names = str | Sequence[str] | None


def _writing(
    mode: str,
    *,
    partition_by: Names = None,
    cluster_by: Names = None,
    sort_by: Names = None,
    bucket_by: tuple[int, Names] | None = None,
    properties: Mapping[str, Any] | None = None,
    description: str | None = None,
    txn: Txn | None = None,
    dry_run: bool = False,
    **options: Any,
) -> dict[str, Any]:
    options = {key.replace("_", ""): value for key, value in options.items()}
    if txn:
        options["txnAppId"], options["txnVersion"] = txn
    return {
        "mode": mode,
        "partition_by": None if partition_by is None else listed(partition_by),
        "cluster_by": None if cluster_by is None else list(map(parts_of, listed(cluster_by))),
        "sort_by": listed(sort_by),
        "buckets": bucket_by and (bucket_by[0], listed(bucket_by[1])),
        "properties": option_pairs(properties or {}),
        "description": description,
        "dry_run": dry_run,
        "options": option_pairs(options),
    }


def _reading(
    where: Condition | None, columns: Names, as_of: When | None, splits: Any = None
) -> dict[str, Any]:
    columns = None if columns is None else listed(columns)
    return {
        "filter": optional_sql(where),
        "columns": columns,
        "as_of": version_or_time(as_of),
        "splits": splits,
    }


class Table(Upkeep):
    """A location, where the first write may create the table. Each operation starts from the latest
    version, and each that commits gives a report with that version and its counts."""

    def __init__(self, location: Path, *, session: Session | None = None, **settings: Any) -> None:
        """`settings` are those of a `Session`, in place of one."""
        if session and settings:
            raise InvalidInputError("a table takes a session or settings, but not both")
        location = os.fspath(location)
        is_relative = bool(location) and "://" not in location and not location.startswith("file:")
        self.location = os.path.join(os.getcwd(), location) if is_relative else location
        self._session, self._alias = session or Session(**settings), "target"
        self._native = self._session._native.table(self.location)

    @classmethod
    def forPath(cls, sparkSession: Session, path: Path) -> Table:
        """Fails if there is no table."""
        table = cls(path, session=sparkSession)
        table.version()
        return table

    @classmethod
    def forName(cls, sparkSession: Session, tableOrViewName: str) -> Table:
        return cls.forPath(sparkSession, sparkSession._native.location_of(tableOrViewName))

    @classmethod
    def isDeltaTable(cls, sparkSession: Session, identifier: Path) -> bool:
        return cls(identifier, session=sparkSession).exists()

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            functools.partial(Table, **self._session._settings),
            (self.location,),
            {"_alias": self._alias},
        )

    def __copy__(self) -> Table:
        return Table(self.location, session=self._session)

    def __repr__(self) -> str:
        return f"Table({self.location!r})"

    def _sql(self, statement: str, rest: str = "") -> DataFrame:
        return self._session.sql(f"{statement}delta.{quoted(self.location)} {rest}")

    # What it is

    def exists(self) -> bool:
        return self._native.exists()

    def version(self) -> int:
        return int(self._native.snapshot(None, False)["version"])

    def schema(self, as_of: When | None = None) -> StructType:
        return StructType.fromJson(self._native.snapshot(version_or_time(as_of), False)["schema"])

    def describe(self, as_of: When | None = None) -> Report:
        return self._native.snapshot(version_or_time(as_of), True)

    def detail(self) -> DataFrame:
        return self._sql("DESCRIBE DETAIL ")

    def history(self, limit: int | None = None) -> DataFrame:
        return self._sql(
            "DESCRIBE HISTORY ", "" if limit is None else f"LIMIT {row_count(limit):d}"
        )

    def app_version(self, app_id: str) -> int | None:
        return self._native.app_version(app_id)

    def domain(self, name: str) -> str | None:
        return self._native.domain(name)

    # Reading

    def read(
        self,
        where: Condition | None = None,
        columns: Names = None,
        *,
        as_of: When | None = None,
        splits: Sequence[str] | None = None,
    ) -> DataFrame:
        """`as_of` is a version or a time. `splits` are some of those in a `plan` of that version."""
        return DataFrame(self._session, self._native.read(_reading(where, columns, as_of, splits)))

    def toDF(self) -> DataFrame:
        return self.read() if self._alias == "target" else self.read().alias(self._alias)

    def plan(self, where: Condition | None = None, *, as_of: When | None = None) -> Report:
        """The version, the files that a read would open, and the steps that skipped the others."""
        return self._native.plan(_reading(where, None, as_of))

    def changes(self, start: When, end: When | None = None) -> DataFrame:
        """The change data feed between two versions or times, both included."""
        ends = [literal(version_or_time(when)) for when in (start, end) if when is not None]
        return self._sql("SELECT * FROM table_changes(", f", {', '.join(ends)})")

    def follow_changes(
        self, start: When | None = None, *, interval: float = 1.0
    ) -> Iterator[pyarrow.RecordBatch]:
        """The feed without end, from `start` or from the next commit. No batch spans two commits."""
        return batches_of(self._native.follow_changes(version_or_time(start), interval))

    # Writing

    def create(self, schema: Any, *, if_not_exists: bool = False, **settings: Any) -> Report:
        """Creates it with no rows. `settings` are those of `write`."""
        return self._native.create(
            as_schema(schema).json(), _writing("ignore" if if_not_exists else "error", **settings)
        )

    def write(self, rows: Any, mode: str = "error", **settings: Any) -> Report:
        """`rows` are a DataFrame or any Arrow stream. `settings` are `partition_by`, `cluster_by`,
        `sort_by`, `bucket_by`, `properties`, `description`, `txn`, `dry_run`, and the writer's
        options, such as `merge_schema` or `replaceWhere`."""
        return self._native.write(native_rows(rows), _writing(mode, **settings))

    def append(self, rows: Any, **settings: Any) -> Report:
        return self.write(rows, "append", **settings)

    def overwrite(self, rows: Any, **settings: Any) -> Report:
        return self.write(rows, "overwrite", **settings)

    def write_files(self, rows: Any) -> list[str]:
        """Writes data files and commits nothing, so that one `transaction` can add those of many."""
        return self._native.write_files(native_rows(rows))

    def transaction(self) -> Transaction:
        return Transaction(self._native.transaction())

    # Changing

    def alias(self, aliasName: str) -> Table:
        """The table under this name in a merge."""
        named = copy.copy(self)
        named._alias = aliasName
        return named

    def merge(
        self,
        source: Any,
        condition: Condition | None = None,
        *,
        on: Names = None,
        source_alias: str | None = None,
    ) -> MergeBuilder:
        """Rows match by a condition, or `on` key columns. Without aliases the two are `target` and `source`."""
        if (condition is None) == (on is None):
            raise InvalidInputError("a merge takes either a condition or on=[columns]")
        own_alias = source._alias if isinstance(source, DataFrame) else None
        settings = {
            "aliases": (self._alias, source_alias or own_alias or "source"),
            "keys": None if on is None else listed(on),
            "condition": optional_sql(condition),
            "clauses": [],
            "ignore_columns": [],
            **dict.fromkeys(["merge_schema", "scd2"], False),
            **dict.fromkeys(["sequence_by", "delete_when"]),
        }
        return MergeBuilder(self._native, source, settings)

    def delete(
        self, condition: Condition | None = None, *, dry_run: bool = False, txn: Txn | None = None
    ) -> Report:
        """As in Delta's Python, no condition means every row."""
        return self._native.delete(optional_sql(condition), dry_run, txn)

    def update(
        self,
        condition: Condition | None = None,
        set: Assignments | None = None,
        *,
        dry_run: bool = False,
        txn: Txn | None = None,
    ) -> Report:
        """Text among the values of `set` is SQL."""
        where = optional_sql(condition)
        return self._native.update(
            "true" if where is None else where, assignments_of(set), dry_run, txn
        )

    def alter(self, change: str) -> Report:
        """`change` is what follows ALTER TABLE and a name, such as "ADD COLUMNS (note STRING)"."""
        return self._sql("ALTER TABLE ", change).collect()[0].asDict()

    def set_properties(self, properties: Mapping[str, Any]) -> Report:
        pairs = ", ".join(
            f"{literal(key)} = {literal(value)}" for key, value in option_pairs(properties)
        )
        return self.alter(f"SET TBLPROPERTIES ({pairs})")
