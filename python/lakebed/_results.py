"""A DataFrame's actions: all that runs its plan and gives the rows to Python."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, overload

from . import _display, _native, _rows
from .errors import InvalidInputError
from .row import Row
from .types import BinaryType, StructType

if TYPE_CHECKING:
    import pandas
    import pyarrow

_NOTEBOOK_ROWS = 20
_NOTEBOOK_CHARACTERS = 200


def row_count(number: int) -> int:
    if number < 0:
        raise InvalidInputError(f"a number of rows cannot be {number}")
    return min(number, 2**62)


class Results:
    _frame: _native.Frame

    @property
    def columns(self) -> list[str]:
        return self._frame.columns()

    @property
    def schema(self) -> StructType:
        return StructType.fromJson(json.loads(self._frame.schema()))

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    def printSchema(self) -> None:
        print("\n".join(map(_display.escaped, self.schema.treeString().split("\n"))))

    def explain(self, extended: bool | str = False, mode: str | None = None) -> None:
        is_extended = extended is True or "extended" in (extended, mode)
        for part in self._frame.explain():
            if is_extended or part["plan_type"] in ("physical_plan", "files_read"):
                print(f"== {part['plan_type'].replace('_', ' ').title()} ==")
                print("\n".join(map(_display.escaped, part["plan"].split("\n"))), end="\n\n")

    def count(self) -> int:
        return self._frame.count()

    def isEmpty(self) -> bool:
        return self._frame.limit(0, 1).count() == 0

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.stream().__arrow_c_stream__(requested_schema)

    def toArrow(self) -> pyarrow.Table:
        return _collected(self._frame)

    def toPandas(self) -> pandas.DataFrame:
        """As in `collect`, times are in UTC and have no zone."""
        import pyarrow as pa

        rows = self.toArrow()
        for at, field in enumerate(rows.schema):
            if pa.types.is_timestamp(field.type):
                rows = rows.set_column(at, field.name, rows[at].cast(pa.timestamp(field.type.unit)))
        return rows.to_pandas(maps_as_pydicts="strict")

    def collect(self) -> list[Row]:
        return list(_rows.of_arrow(self.toArrow()))

    def toLocalIterator(self) -> Iterator[Row]:
        return (row for batch in batches_of(self._frame.stream()) for row in _rows.of_arrow(batch))

    def take(self, num: int) -> list[Row]:
        return list(_rows.of_arrow(_collected(self._frame.limit(0, row_count(num)))))

    def first(self) -> Row | None:
        return next(iter(self.take(1)), None)

    @overload
    def head(self) -> Row | None: ...
    @overload
    def head(self, n: int) -> list[Row]: ...
    def head(self, n: int | None = None) -> Row | list[Row] | None:
        return self.first() if n is None else self.take(n)

    def _cells(self, rows: int, limit: int) -> tuple[list[str], list[list[str]], bool]:
        """The names, the first rows as Spark spells them, and whether there are more."""
        schema, frame = self.schema, self._frame.limit(0, row_count(rows) + 1)
        texts = [
            f"concat('[', regexp_replace(hex(c{at}), '(..)\\\\B', '$1 '), ']')"
            if isinstance(field.dataType, BinaryType)
            else f"CAST(c{at} AS STRING)"
            for at, field in enumerate(schema)
        ]
        frame = frame.rename_all([f"c{at}" for at in range(len(schema))]).select(texts)
        cells = [
            [_display.cell(text, limit) for text in row]
            for row in _rows.of_arrow(_collected(frame))
        ]
        return list(map(_display.escaped, schema.names)), cells[:rows], len(cells) > rows

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        limit = 20 if truncate is True else int(truncate)
        names, rows, has_more = self._cells(n, limit)
        lines = _display.records(names, rows) if vertical else _display.grid(names, rows, limit > 0)
        print("\n".join([*lines, _display.footer(n) if has_more else ""]))

    def _repr_html_(self) -> str:
        names, rows, has_more = self._cells(_NOTEBOOK_ROWS, _NOTEBOOK_CHARACTERS)
        return _display.html_table(names, rows) + (_display.footer(len(rows)) if has_more else "")

    def __repr__(self) -> str:
        return _display.escaped(
            f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"
        )


def _collected(frame: _native.Frame) -> Any:
    import pyarrow

    return pyarrow.RecordBatchReader.from_stream(frame.collect()).read_all()


def batches_of(rows: _native.Stream) -> Iterator[pyarrow.RecordBatch]:
    """Unlike those that another library pulls, these end in lakebed's own exceptions."""
    import pyarrow

    while (part := rows.next_batch()) is not None:
        yield from pyarrow.RecordBatchReader.from_stream(part)
