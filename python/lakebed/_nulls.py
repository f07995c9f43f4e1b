"""`DataFrame.na`. As in PySpark, NaN counts as missing too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import functions as F
from . import types as T
from ._missing import SaysWhatItLacks
from ._sql import listed
from .column import Column
from .errors import InvalidInputError

if TYPE_CHECKING:
    from .dataframe import DataFrame


def _is_present(column: Column, kind: T.DataType) -> Column:
    has_nan = isinstance(kind, T.FloatType | T.DoubleType)
    return column.isNotNull() & ~F.isnan(column) if has_nan else column.isNotNull()


def _suits(value: Any, kind: T.DataType) -> bool:
    if isinstance(value, bool | str):
        return isinstance(kind, T.BooleanType if isinstance(value, bool) else T.StringType)
    return isinstance(kind, T.NumericType)


class Nulls(SaysWhatItLacks):
    def __init__(self, rows: DataFrame) -> None:
        self._rows = rows

    def _columns(self, subset: Any) -> list[tuple[Column, T.DataType]]:
        rows = self._rows
        columns = [
            rows[key] for key in (range(len(rows.columns)) if subset is None else listed(subset))
        ]
        return list(zip(columns, (field.dataType for field in rows.select(columns).schema)))

    def drop(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> DataFrame:
        if how not in ("any", "all"):
            raise InvalidInputError(f"how is 'any' or 'all', not {how!r}")
        present = [_is_present(*column).cast("int") for column in self._columns(subset)]
        least = thresh if thresh is not None else len(present) if how == "any" else 1
        return self._rows.filter(sum(present, F.lit(0)) >= least)

    def fill(self, value: Any, subset: Any = None) -> DataFrame:
        if isinstance(value, dict):
            fills = list(zip(self._columns(list(value)), value.values()))
        else:
            fills = [(own, value) for own in self._columns(subset) if _suits(value, own[1])]
        items = {column._sql: column for column, _ in self._columns(None)}
        for (column, kind), fill in fills:
            if column._sql not in items:
                raise InvalidInputError(
                    f"'{column._label}' is a field, and only columns can be filled"
                )
            filled = F.when(_is_present(column, kind), column).otherwise(F.lit(fill).cast(kind))
            items[column._sql] = filled.alias(items[column._sql]._label)
        return self._rows.select(*items.values())
