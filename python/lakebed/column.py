"""An expression, held as SQL."""

from __future__ import annotations

import copy
import datetime as dt
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._missing import missing
from ._sql import dotted, flat, literal, parts_of, quoted
from .errors import InvalidInputError
from .types import DataType, sql_of

if TYPE_CHECKING:
    from .window import WindowSpec

# The start of a lambda's variable, and the engine's number for each row.
ELEMENT, POSITION = "__lakebed_element_", "`__lakebed_position`"
_ALIASED = re.compile(r"(.*\S)\s+AS\s+(\w+|`(?:[^`]|``)+`)\s*", re.IGNORECASE | re.DOTALL)
# SQL nests only so deep, so a chain of these gets no parentheses at each link.
_CHAINS = {"+": "+", "-": "+", "*": "*", "/": "*", "%": "*", "AND": "AND", "OR": "OR"}


def _operator(symbol: str, reflected: bool = False) -> Callable[[Column, Any], Column]:
    def apply(own: Column, other: Any) -> Column:
        left, right = (as_value(other), own) if reflected else (own, as_value(other))
        chain = _CHAINS.get(symbol)
        first = left._sql[1:-1] if chain and left._chain == chain else left._sql
        result = Column(
            f"({first} {symbol} {right._sql})", f"({left._label} {symbol} {right._label})"
        )
        result._chain = chain
        return result

    return apply


def _method(function: str) -> Callable[[Column, Any], Column]:
    return lambda own, other: call(function, own, as_value(other))


def _ordering(order: str) -> Callable[[Column], Column]:
    return lambda own: own._with(_order=order)


class Column:
    """Made by `functions.col`, `df["name"]` and the other functions."""

    def __init__(self, sql: str, label: str, item: str | None = None) -> None:
        self._sql = sql
        # What PySpark would call it.
        self._label = label
        # How it stands in a SELECT list.
        self._item = f"{sql} AS {quoted(label)}" if item is None else item
        self._more_items: list[str] = []
        self._order = ""
        self._chain: str | None = None
        # Set while it is the name of a column or of a field of one.
        self._is_name = False

    def _with(self, **changes: Any) -> Column:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def _has_own_name(self) -> bool:
        return self._is_name or self._item.startswith(f"{self._sql} AS (")

    def _around(self, template: str, *others: Any) -> Column:
        parts = [self, *map(as_value, others)]
        return Column(
            template.format(*(part._sql for part in parts)),
            template.format(*(part._label for part in parts)),
        )

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __and__, __rand__ = _operator("AND"), _operator("AND")
    __or__, __ror__ = _operator("OR"), _operator("OR")
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    eqNullSafe = _operator("<=>")
    bitwiseAND, bitwiseOR, bitwiseXOR = _operator("&"), _operator("|"), _operator("^")
    contains, rlike = _method("contains"), _method("regexp_like")
    startswith, endswith = _method("startswith"), _method("endswith")
    asc, desc = _ordering("ASC NULLS FIRST"), _ordering("DESC NULLS LAST")
    asc_nulls_first, asc_nulls_last = asc, _ordering("ASC NULLS LAST")
    desc_nulls_first, desc_nulls_last = _ordering("DESC NULLS FIRST"), desc

    def __eq__(self, other: object) -> Column:  # type: ignore[override]
        return self._around("({} = {})", other)

    def __ne__(self, other: object) -> Column:  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> Column:
        return self._around("(NOT {})")

    def __neg__(self) -> Column:
        return Column(f"(- {self._sql})", f"negative({self._label})")

    def __pow__(self, other: Any) -> Column:
        return self._around("POWER({}, {})", other)

    def __rpow__(self, other: Any) -> Column:
        return as_value(other)._around("POWER({}, {})", self)

    def isNull(self) -> Column:
        return self._around("({} IS NULL)")

    def isNotNull(self) -> Column:
        return self._around("({} IS NOT NULL)")

    def isNaN(self) -> Column:
        return call("isnan", self)

    def like(self, other: str) -> Column:
        return self._around("({} LIKE {})", other)

    def ilike(self, other: str) -> Column:
        return self._around("({} ILIKE {})", other)

    def between(self, lowerBound: Any, upperBound: Any) -> Column:
        return self._around("(({0} >= {1}) AND ({0} <= {2}))", lowerBound, upperBound)

    def isin(self, *cols: Any) -> Column:
        values = flat(cols)
        if not values:
            return Column("false", f"({self._label} IN ())")
        return self._around(f"({{}} IN ({', '.join(['{}'] * len(values))}))", *values)

    def substr(self, startPos: int | Column, length: int | Column) -> Column:
        return call("substr", self, as_value(startPos), as_value(length))

    def getField(self, name: str) -> Column:
        if self._sql.startswith(f"`{ELEMENT}"):
            return self.getItem(name)
        field = Column(f"{self._sql}.{quoted(name)}", f"{self._label}.{name}")
        return field._with(_is_name=self._is_name)

    def getItem(self, key: Any) -> Column:
        return self._around("{}[{}]", key)

    def __getitem__(self, key: Any) -> Column:
        return self.substr(key.start, key.stop) if isinstance(key, slice) else self.getItem(key)

    def __getattr__(self, name: str) -> Column:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.getField(name)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        raise missing("Column", self._label.rpartition(".")[2])

    def alias(self, *alias: str) -> Column:
        names = ", ".join(map(quoted, alias))
        return self._with(
            _item=f"{self._sql} AS ({names})", _label=", ".join(alias), _is_name=False
        )

    name = alias

    def _converted(self, function: str, dataType: str | DataType) -> Column:
        kind = sql_of(dataType)
        label = f"{function}({self._label} AS {kind.upper()})"
        cast = Column(f"{function}({self._sql} AS {kind})", label)
        keeps_name = self._has_own_name()
        return cast._with(_item=f"{cast._sql} AS {quoted(self._label)}") if keeps_name else cast

    def cast(self, dataType: str | DataType) -> Column:
        return self._converted("CAST", dataType)

    astype = cast

    def try_cast(self, dataType: str | DataType) -> Column:
        return self._converted("TRY_CAST", dataType)

    def _extended_case(self, branch: str, *parts: Any) -> Column:
        if self._chain != "CASE":
            raise InvalidInputError("when and otherwise can only follow functions.when or when")
        return Column(self._sql[:-4], self._label[:-4])._around(f"{{}} {branch} END", *parts)

    def when(self, condition: Column, value: Any) -> Column:
        return self._extended_case("WHEN {} THEN {}", condition, value)._with(_chain="CASE")

    def otherwise(self, value: Any) -> Column:
        if (
            self._chain != "CASE"
            or not isinstance(value, Column)
            or value._chain not in ("CASE", "ELSE")
        ):
            return self._extended_case("ELSE {}", value)._with(_chain="ELSE")
        # SQL nests only so deep, so a CASE within takes the place of the ELSE.
        label = self._extended_case("ELSE {}", value)._label
        return Column(self._sql[:-4] + value._sql[4:], label)._with(_chain="ELSE")

    def over(self, window: WindowSpec) -> Column:
        call = Column(self._sql[1:-1], self._label) if self._chain == "TEXT" else self
        return call._around("{} OVER ({})", window._column())

    def __bool__(self) -> bool:
        raise InvalidInputError("a Column is not true or false; use &, | and ~ for and, or and not")

    def __iter__(self) -> Any:
        raise TypeError("a Column is not iterable")

    def __repr__(self) -> str:
        return f"Column<'{self._label}'>"


def of_name(name: str, sql: str | None = None) -> Column:
    sql = sql or dotted(name)
    return Column(sql, parts_of(name)[-1], sql)._with(_is_name=True)


def of_text(text: str) -> Column:
    aliased = None if "--" in text else _ALIASED.fullmatch(text)
    # The text may end in a comment.
    column = Column(f"({aliased[1] if aliased else text}\n)", text, text)
    return column.alias(parts_of(aliased[2])[0]) if aliased else column._with(_chain="TEXT")


def as_column(given: Any) -> Column:
    """Text is the name of a column."""
    if isinstance(given, Column | str):
        return of_name(given) if isinstance(given, str) else given
    raise InvalidInputError(f"{given!r} is not a column or its name; for a value use functions.lit")


def as_value(given: Any) -> Column:
    """Text is a value."""
    if isinstance(given, Column):
        return given
    if isinstance(given, list):
        return call("array", *map(as_value, given))
    if isinstance(given, dt.timedelta):
        sql = f"(INTERVAL '{given // dt.timedelta(microseconds=1)} microseconds')"
        return Column(sql, str(given))
    sql = literal(given)
    return Column(sql, sql if given is None or isinstance(given, bool) else str(given))


def as_condition(given: Column | str) -> str:
    """Text is SQL."""
    return given if isinstance(given, str) else as_column(given)._sql


def call(function: str, *arguments: Column, label: str | None = None) -> Column:
    return Column(
        f"{function}({', '.join(argument._sql for argument in arguments)})",
        f"{label or function}({', '.join(argument._label for argument in arguments)})",
    )


def sort_key(given: Any) -> str:
    column = as_column(given)
    return f"{column._sql} {column._order}"
