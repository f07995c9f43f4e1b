"""The arguments that a table's changes share."""

from collections.abc import Mapping
from typing import Any

from . import _arrow
from ._sql import dotted
from .column import POSITION, Column, as_value
from .dataframe import DataFrame
from .errors import InvalidInputError

Condition = Column | str
Assignments = Mapping[str, Any]
# An application's name, and the number of one of its writes.
Txn = tuple[str, int]


def sql_of(expression: Any) -> str:
    """As in Delta's Python, text is SQL."""
    sql = expression if isinstance(expression, str) else as_value(expression)._sql
    if isinstance(expression, Column) and "`__lakebed_column_" in sql:
        raise InvalidInputError(
            f"{expression._label} uses a DataFrame's own column; here use functions.col, with the alias"
        )
    if isinstance(expression, Column) and POSITION in sql:
        raise InvalidInputError(
            f"{expression._label} numbers a DataFrame's rows; here write it as SQL"
        )
    return sql


def optional_sql(condition: Condition | None) -> str | None:
    return None if condition is None else sql_of(condition)


def assignments_of(values: Assignments | None) -> str:
    if not values:
        raise InvalidInputError("there are no columns to set")
    # The line break ends any comment in the SQL.
    return ", ".join(f"{dotted(name)} = {sql_of(value)}\n" for name, value in values.items())


def native_rows(rows: Any) -> Any:
    if isinstance(rows, DataFrame):
        return rows._frame
    if not _arrow.is_arrow(rows):
        raise InvalidInputError(
            f"a {type(rows).__name__} is not a DataFrame or an Arrow stream; see Session.createDataFrame"
        )
    whole = _arrow.in_memory(rows)
    return (rows, False) if whole is None else (whole, True)
