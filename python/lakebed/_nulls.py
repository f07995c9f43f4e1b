"""`DataFrame.na`. As in PySpark, NaN counts as missing too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import functions as F
from . import types as T
from ._missing import SaysWhatItLacks
from ._sql import listed, quoted
from .column import Column
from .errors import InvalidInputError

if TYPE_CHECKING:
    from .dataframe import DataFrame


def _is_present(field: T.StructField) -> Column:
    column = F.col(quoted(field.name))
    has_nan = isinstance(field.dataType, T.FloatType | T.DoubleType)
    return column.isNotNull() & ~F.isnan(column) if has_nan else column.isNotNull()


def _suits(value: Any, kind: T.DataType) -> bool:
    if isinstance(value, bool | str):
        return isinstance(kind, T.BooleanType if isinstance(value, bool) else T.StringType)
    return isinstance(kind, T.NumericType)


class Nulls(SaysWhatItLacks):
    def __init__(self, rows: DataFrame) -> None:
        self._rows = rows

    def _fields(self, subset: Any) -> list[T.StructField]:
        return (self._rows if subset is None else self._rows.select(listed(subset))).schema.fields

    def drop(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> DataFrame:
        if how not in ("any", "all"):
            raise InvalidInputError(f"how is 'any' or 'all', not {how!r}")
        fields = self._fields(subset)
        least = thresh if thresh is not None else len(fields) if how == "any" else 1
        return self._rows.filter(
            sum((_is_present(own).cast("int") for own in fields), F.lit(0)) >= least
        )

    def fill(self, value: Any, subset: Any = None) -> DataFrame:
        if isinstance(value, dict):
            fills = list(zip(self._fields(list(value)), value.values()))
        else:
            fills = [(own, value) for own in self._fields(subset) if _suits(value, own.dataType)]
        return self._rows.withColumns(
            {
                own.name: F.when(_is_present(own), F.col(quoted(own.name))).otherwise(
                    F.lit(fill).cast(own.dataType)
                )
                for own, fill in fills
            }
        )
