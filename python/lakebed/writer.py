"""`DataFrame.write`."""

import os
from typing import Any

from . import _native
from ._options import Configured
from ._sql import Path, flat
from .errors import InvalidInputError

Report = dict[str, Any]

# Where PySpark's differ from the shared writer's.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "csv": {"header": False},
    "tsv": {"header": False},
    "json": {"ignoreNullFields": True},
}


class DataFrameWriter(Configured):
    """Unlike PySpark's, each way to save gives a report with its counts."""

    def __init__(self, frame: _native.Frame) -> None:
        super().__init__()
        self._frame, self._format, self._mode = frame, "", "error"
        self._partitions: list[str] = []
        self._sort: list[str] = []
        self._buckets: tuple[int, list[str]] | None = None

    def mode(self, saveMode: str | None) -> DataFrameWriter:
        self._mode = saveMode or self._mode
        return self

    def partitionBy(self, *cols: Any) -> DataFrameWriter:
        self._partitions = flat(cols)
        return self

    def bucketBy(self, numBuckets: int, col: Any, *cols: str) -> DataFrameWriter:
        if numBuckets < 1:
            raise InvalidInputError(f"there cannot be {numBuckets} buckets")
        self._buckets = (numBuckets, flat([col, *cols]))
        return self

    def sortBy(self, col: Any, *cols: str) -> DataFrameWriter:
        self._sort = flat([col, *cols])
        return self

    def _settings(
        self, format: str, mode: str | None, partitionBy: Any, options: dict[str, Any]
    ) -> dict[str, Any]:
        self.format(format).mode(mode).options(**options)
        if partitionBy is not None:
            self.partitionBy(partitionBy)
        return {
            "format": self._format,
            "mode": self._mode,
            "options": self._pairs(_DEFAULTS.get(self._format, {})),
            "partition_by": self._partitions,
            "buckets": self._buckets,
            "sort_by": self._sort,
        }

    def save(
        self,
        path: Path | None = None,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Any = None,
        **options: Any,
    ) -> Report:
        settings = self._settings(format or self._format or "parquet", mode, partitionBy, options)
        if (path := path or self._get("path")) is None:
            raise InvalidInputError("there is no path to save to")
        return self._frame.save(os.fspath(path), settings)

    def saveAsTable(
        self,
        name: str,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Any = None,
        **options: Any,
    ) -> Report:
        settings = self._settings(format or self._format or "delta", mode, partitionBy, options)
        path = self._get("path")
        return self._frame.save_as_table(name, path and os.fspath(path), settings)

    def insertInto(self, tableName: str, overwrite: bool | None = None) -> Report:
        if self._options or self._partitions or self._buckets or self._sort:
            raise InvalidInputError(
                "insertInto takes no options, partitions or buckets; use saveAsTable"
            )
        overwrite = self._mode.lower() == "overwrite" if overwrite is None else overwrite
        return self._frame.insert_into(tableName, overwrite)

    def csv(self, path: Path, mode: str | None = None, **options: Any) -> Report:
        return self.save(path, "csv", mode, **options)

    def json(self, path: Path, mode: str | None = None, **options: Any) -> Report:
        return self.save(path, "json", mode, **options)

    def parquet(
        self, path: Path, mode: str | None = None, partitionBy: Any = None, **options: Any
    ) -> Report:
        return self.save(path, "parquet", mode, partitionBy, **options)

    def text(self, path: Path, **options: Any) -> Report:
        return self.save(path, "text", **options)
