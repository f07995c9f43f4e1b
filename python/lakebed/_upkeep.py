"""What an operator does to a table."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from . import _native
from ._changes import Condition, optional_sql
from ._missing import SaysWhatItLacks, missing
from ._sql import Path, When, flat, listed, option_pairs, parts_of, version_or_time
from .dataframe import DataFrame
from .types import StructType, as_schema
from .writer import Report

if TYPE_CHECKING:
    from .session import Session


class Optimized(dict[str, Any], SaysWhatItLacks):
    """The report of an optimize. It takes the last calls of Delta's builder, so that those still work."""

    def __init__(self, report: Report, table: Upkeep) -> None:
        super().__init__(report)
        self._table = table

    def executeCompaction(self) -> Report:
        return self

    def executeZOrderBy(self, *cols: Any) -> Report:
        return self._table.optimize(zorder_by=flat(cols))

    def where(self, partitionFilter: str) -> NoReturn:
        raise missing("optimize()", "where", "it has compacted the table; use optimize(where=...)")


class Upkeep(SaysWhatItLacks):
    _session: Session
    _native: _native.Table

    def checkpoint(self) -> int:
        return self._native.checkpoint()

    def optimize(
        self,
        where: Condition | None = None,
        *,
        zorder_by: str | list[str] | None = None,
        purge: bool = False,
        full: bool = False,
        unpartition: bool = False,
        target_size: int | str | None = None,
        dry_run: bool = False,
    ) -> Optimized:
        """Runs at once, where Delta's Python gives a builder."""
        report = self._native.optimize(
            {
                "filters": listed(optional_sql(where)),
                "zorder_by": list(map(parts_of, listed(zorder_by))),
                "purge": purge,
                "full": full,
                "unpartition": unpartition,
                "target_size": None if target_size is None else str(target_size),
                "dry_run": dry_run,
            }
        )
        return Optimized(report, self)

    def vacuum(
        self, retain_hours: float | None = None, *, force: bool = False, dry_run: bool = False
    ) -> Report:
        return self._native.vacuum(retain_hours, force, dry_run)

    def restore(self, to: When) -> Report:
        """`to` is a version or a time."""
        return self._native.restore(version_or_time(to))

    restoreToVersion = restoreToTimestamp = restore

    def clone(
        self,
        target: Path,
        *,
        shallow: bool = False,
        replace: bool = False,
        as_of: When | None = None,
        properties: Mapping[str, Any] | None = None,
    ) -> Report:
        other = self._session._native.table(os.fspath(target))
        return self._native.clone_to(
            other, version_or_time(as_of), shallow, replace, option_pairs(properties or {})
        )

    def convert(self, partitioned_by: StructType | str | None = None) -> Report:
        """Makes the Parquet files at this location a table."""
        return self._native.convert(
            None if partitioned_by is None else as_schema(partitioned_by).json()
        )

    def diff(self, before: When, after: When) -> DataFrame:
        """The rows that differ, with `_change_type` insert or delete."""
        ends = version_or_time(before), version_or_time(after)
        return DataFrame(
            self._session,
            self._session._native.read_stream(lambda: self._native.diff(*ends)[1], None),
        )

    def diff_columns(self, before: When, after: When) -> list[Report]:
        return self._native.diff(version_or_time(before), version_or_time(after))[0]

    def verify(self, *, deep: bool = False) -> list[Report]:
        """Each damaged file, with its problem and its remedy."""
        return self._native.verify(deep)

    def repair(self, *, dry_run: bool = False) -> Report:
        """Drops the files that are missing, and so their rows."""
        return self._native.repair(dry_run)

    def doctor(self) -> list[Report]:
        return self._native.doctor()
