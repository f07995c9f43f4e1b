"""`Session.read`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._options import Configured
from ._sql import Path, listed
from .dataframe import DataFrame
from .errors import InvalidInputError
from .table import Table
from .types import StructType, as_schema

if TYPE_CHECKING:
    from .session import Session

# Where PySpark's differ from the shared reader's.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "csv": {"header": False, "inferSchema": False},
    "tsv": {"header": False, "inferSchema": False},
    "json": {"sortColumns": True, "ignoreOtherColumns": True},
    "parquet": {"ignoreOtherColumns": True},
}


class DataFrameReader(Configured):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._schema: str | None = None

    def schema(self, schema: StructType | str) -> DataFrameReader:
        self._schema = as_schema(schema).json()
        return self

    def load(
        self,
        path: Path | Sequence[Path] | None = None,
        format: str | None = None,
        schema: StructType | str | None = None,
        **options: Any,
    ) -> DataFrame:
        self.format(format or self._format).options(**options)
        if schema is not None:
            self.schema(schema)
        paths = list(map(os.fspath, listed(self._get("path") if path is None else path)))
        if not paths:
            raise InvalidInputError("there is no path to load")
        if self._format == "delta" and len(paths) == 1 and self._wants_changes():
            return self._changes(Table(paths[0], session=self._session))
        pairs = self._pairs(_DEFAULTS.get(self._format, {}))
        pairs = [
            pair for pair in pairs if pair[0].lower() != "readchangefeed" or self._format != "delta"
        ]
        return DataFrame(
            self._session, self._session._native.read(paths, self._format, pairs, self._schema)
        )

    def _wants_changes(self) -> bool:
        return str(self._get("readChangeFeed")).lower() == "true"

    def _changes(self, table: Table) -> DataFrame:
        def bound(end: str) -> Any:
            version = self._get(f"{end}Version")
            return self._get(f"{end}Timestamp") if version is None else int(version)

        if bound("starting") is None:
            raise InvalidInputError("readChangeFeed needs startingVersion or startingTimestamp")
        return table.changes(bound("starting"), bound("ending"))

    def table(self, tableName: str) -> DataFrame:
        if not self._options:
            return self._session.table(tableName)
        return self.load(self._session._native.location_of(tableName), "delta")

    def csv(
        self,
        path: Path | Sequence[Path],
        schema: StructType | str | None = None,
        sep: str | None = None,
        **options: Any,
    ) -> DataFrame:
        return self.load(path, "csv", schema, sep=sep, **options)

    def json(
        self, path: Path | Sequence[Path], schema: StructType | str | None = None, **options: Any
    ) -> DataFrame:
        return self.load(path, "json", schema, **options)

    def parquet(self, *paths: Path, **options: Any) -> DataFrame:
        return self.load(paths, "parquet", **options)

    def text(self, paths: Path | Sequence[Path], **options: Any) -> DataFrame:
        return self.load(paths, "text", **options)
