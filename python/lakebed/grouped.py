"""The groups of a DataFrame, waiting for their aggregates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from . import functions
from ._missing import SaysWhatItLacks
from ._sql import quoted
from .column import Column, as_column
from .errors import InvalidInputError
from .types import NumericType

if TYPE_CHECKING:
    from .dataframe import DataFrame


def _of_numbers(function: str) -> Callable[..., DataFrame]:
    def aggregate(groups: GroupedData, *cols: str) -> DataFrame:
        fields = [] if cols else groups._rows.schema.fields
        numbers = [quoted(own.name) for own in fields if isinstance(own.dataType, NumericType)]
        return groups.agg(*map(getattr(functions, function), cols or numbers))

    return aggregate


class GroupedData(SaysWhatItLacks):
    def __init__(self, rows: DataFrame, grouping: str, keys: list[str]) -> None:
        self._rows, self._grouping, self._keys = rows, grouping, keys

    def agg(self, *exprs: Column | Mapping[str, str]) -> DataFrame:
        """Takes Columns, or a dictionary from a column's name to a function's."""
        if not exprs:
            raise InvalidInputError("agg needs at least one aggregate")
        if isinstance(exprs[0], Mapping):
            exprs = tuple(getattr(functions, name.lower())(col) for col, name in exprs[0].items())
        values = list(map(as_column, exprs))
        items = [value._item for value in values]
        result = self._rows._then(self._rows._frame.aggregate(self._grouping, self._keys, items))
        result._aggregates = {
            value._sql: at - len(values)
            for at, value in enumerate(values)
            if value._sql.endswith(")")
        }
        return result

    def count(self) -> DataFrame:
        return self.agg(functions.count("*").alias("count"))

    sum, min, max = _of_numbers("sum"), _of_numbers("min"), _of_numbers("max")
    avg = mean = _of_numbers("avg")
