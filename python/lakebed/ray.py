"""A source and a sink for Ray Data. They need the extra `lakebed[ray]`."""

import functools
import heapq
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockAccessor, BlockMetadata

from ._changes import Condition, Txn, optional_sql
from ._results import batches_of
from ._sql import Path, When
from .errors import AlreadyExistsError, ConflictError, InvalidInputError
from .table import Names, Table
from .transaction import Transaction
from .writer import Report

# About how much larger rows are in Arrow than in Parquet.
_EXPANSION = 4


def _as_table(table: Table | Path) -> Table:
    return table if isinstance(table, Table) else Table(table)


def _read_splits(
    table: Table, where: str | None, columns: Names, version: int, splits: list[str]
) -> Iterator[pa.Table]:
    rows = table.read(where, columns, as_of=version, splits=splits)
    return (pa.Table.from_batches([batch]) for batch in batches_of(rows._frame.stream()))


def _balanced(files: list[Report], count: int) -> list[list[Report]]:
    groups: list[tuple[int, int, list[Report]]] = [(0, at, []) for at in range(count)]
    for file in sorted(files, key=lambda file: -file["sizeInBytes"]):
        size, at, group = groups[0]
        group.append(file)
        heapq.heapreplace(groups, (size + file["sizeInBytes"], at, group))
    return [group for _, _, group in groups]


class DeltaSource(ray.data.Datasource):  # type: ignore[misc, unused-ignore]
    """The driver plans one version, and each worker reads some of its files."""

    def __init__(
        self,
        table: Table | Path,
        where: Condition | None = None,
        columns: Names = None,
        *,
        as_of: When | None = None,
    ) -> None:
        super().__init__()
        table, where = _as_table(table), optional_sql(where)
        plan = table.plan(where, as_of=as_of)
        self._files: list[Report] = plan["files"]
        self._read = functools.partial(_read_splits, table, where, columns, plan["version"])
        self._schema = table.read(where, columns, as_of=plan["version"], splits=[]).toArrow().schema

    def estimate_inmemory_data_size(self) -> int:
        return _EXPANSION * sum(int(file["sizeInBytes"]) for file in self._files)

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ray.data.ReadTask]:
        read, schema = self._read, self._schema

        def task(files: list[Report]) -> ray.data.ReadTask:
            splits, size = [file["split"] for file in files], sum(f["sizeInBytes"] for f in files)

            def blocks() -> Iterator[pa.Table]:
                rows = read(splits)
                # Ray learns the columns from a block, even an empty one.
                yield next(rows, schema.empty_table())
                yield from rows

            facts = BlockMetadata(num_rows=None, size_bytes=_EXPANSION * size, exec_stats=None)
            return ray.data.ReadTask(blocks, facts, schema, per_task_row_limit)

        return list(map(task, _balanced(self._files, max(1, min(parallelism, len(self._files))))))


class DeltaSink(ray.data.Datasink[list[str]]):  # type: ignore[misc, unused-ignore]
    """Workers write files, and the driver commits those of each task's one successful attempt. The
    files of other attempts are in no version, and a vacuum deletes them."""

    def __init__(
        self, table: Table | Path, mode: str = "append", *, txn: Txn | None = None, **creation: Any
    ) -> None:
        """If there is no table, it is created with `creation`, as by `Table.create`."""
        if mode not in ("append", "overwrite", "error"):
            raise InvalidInputError(f"the mode is append, overwrite or error, not {mode!r}")
        self._table, self._mode, self._txn, self._creation = _as_table(table), mode, txn, creation
        self._transaction: Transaction | None = None
        self.report: Report | None = None
        if mode == "error" and self._table.exists():
            raise AlreadyExistsError(f"table '{self._table.location}' exists; append or overwrite")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_transaction": None}

    def _begin(self) -> Transaction:
        transaction = self._table.transaction()
        if self._mode == "overwrite":
            transaction.remove_files(transaction.files())
        if self._txn:
            transaction.set_app_transaction(*self._txn)
        return transaction

    def on_write_start(self, schema: pa.Schema | None = None) -> None:
        # Before any file is written, so that a later change of the table's rules is a conflict.
        self._transaction = self._begin() if self._table.exists() else None

    def write(self, blocks: Iterable[Any], ctx: Any) -> list[str]:
        parts = [BlockAccessor.for_block(block).to_arrow() for block in blocks]
        if not any(map(len, parts)):
            return []
        rows = pa.concat_tables(filter(len, parts), promote_options="default")
        # Ray often knows the columns only here.
        if not self._table.exists():
            self._table.create(rows.schema, if_not_exists=True, **self._creation)
        return self._table.write_files(rows)

    def on_write_complete(self, write_result: Any) -> None:
        files = [file for task in write_result.write_returns for file in task]
        transaction, self._transaction = self._transaction, None
        if transaction is None:
            if not self._table.exists():
                raise InvalidInputError(
                    "there are no rows to tell the columns by; create the table first"
                )
            transaction = self._begin()
            if files and self._table.version() > 0:
                raise ConflictError(
                    f"another writer got into the new table '{self._table.location}'; run the job again"
                )
        transaction.add_files(files)
        self.report = transaction.commit("WRITE")


def read(
    table: Table | Path,
    where: Condition | None = None,
    columns: Names = None,
    *,
    as_of: When | None = None,
    **ray_options: Any,
) -> ray.data.Dataset:
    dataset: ray.data.Dataset = ray.data.read_datasource(
        DeltaSource(table, where, columns, as_of=as_of), **ray_options
    )
    return dataset


def write(
    dataset: ray.data.Dataset, table: Table | Path, mode: str = "append", **settings: Any
) -> Report:
    sink = DeltaSink(table, mode, **settings)
    dataset.write_datasink(sink)
    assert sink.report is not None
    return sink.report
