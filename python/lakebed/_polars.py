"""A table as a Polars LazyFrame."""

from __future__ import annotations

import datetime as dt
import io
import json
from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from ._results import batches_of
from ._sql import Path, When, literal, quoted
from .table import Table

if TYPE_CHECKING:
    import polars

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MAX_LISTED = 10_000


class _Translator:
    """Gives SQL that keeps at least the rows that a Polars predicate keeps."""

    def __init__(self, schema: polars.Schema) -> None:
        self.schema = schema

    def values(self, column: str, node: Any) -> list[str] | None:
        """The constant, or its elements, if both engines compare those with the column alike."""
        import polars as pl

        if "Literal" not in node:
            return None
        given = pl.select(
            pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")
        ).to_series()
        given = given.explode() if given.dtype == pl.List else given
        own = self.schema[column]
        is_alike = given.dtype == own or (given.dtype.is_integer() and own.is_integer())
        if not is_alike or own.is_float() or not 0 < len(given) <= _MAX_LISTED:
            is_plain_double = is_alike and own == pl.Float64 and len(given) == 1
            if not (is_plain_double and given.is_finite().all() and given[0]):
                return None
        values = given.to_list()
        if not all(isinstance(value, int | float | str | Decimal | dt.date) for value in values):
            return None
        is_wall_time = isinstance(own, pl.Datetime) and own.time_zone is None
        return [
            f"CAST({literal(str(v))} AS TIMESTAMP_NTZ)" if is_wall_time else literal(v)
            for v in values
        ]

    def comparison(self, left: Any, symbol: str, right: Any) -> str:
        if "Column" in right:
            left, symbol, right = right, _MIRRORED.get(symbol, symbol), left
        values = self.values(left["Column"], right) if "Column" in left else None
        return f"{quoted(left['Column'])} {symbol} ({', '.join(values)})" if values else "true"

    def function(self, name: Any, subject: Any, *others: Any) -> str:
        name = name.get("Boolean") if isinstance(name, dict) else None
        if "Column" not in subject or not name:
            return "true"
        if isinstance(name, str):
            tests = {"IsNull": "IS NULL", "IsNotNull": "IS NOT NULL"}
            return f"{quoted(subject['Column'])} {tests[name]}" if name in tests else "true"
        if "IsBetween" in name:
            return f"{self.comparison(subject, '>=', others[0])} AND {self.comparison(subject, '<=', others[1])}"
        return (
            self.comparison(subject, "IN", others[0])
            if "IsIn" in name and "Literal" in others[0]
            else "true"
        )

    def condition(self, node: Any) -> str:
        if call := node.get("Function"):
            return self.function(call["function"], *call["input"]) if call["input"] else "true"
        binary = node.get("BinaryExpr") or {"op": None}
        if binary["op"] in ("And", "LogicalAnd"):
            return f"{self.condition(binary['left'])} AND {self.condition(binary['right'])}"
        if binary["op"] in ("Or", "LogicalOr"):
            # AND binds more tightly, so no chain of ORs needs parentheses of its own.
            sides = [self.condition(binary[side]) for side in ("left", "right")]
            is_chain = (binary["left"].get("BinaryExpr") or {}).get("op") in ("Or", "LogicalOr")
            return f"({sides[0][1:-1] if is_chain else sides[0]} OR {sides[1]})"
        if binary["op"] in _COMPARISONS:
            return self.comparison(binary["left"], _COMPARISONS[binary["op"]], binary["right"])
        return "true"


def pushed_down(predicate: polars.Expr, schema: polars.Schema) -> str:
    import polars as pl

    try:
        return _Translator(schema).condition(json.loads(predicate.meta.serialize(format="json")))
    except pl.exceptions.PolarsError, RecursionError:
        # It holds a Python function, or is too deep to look into.
        return "true"


def scan_polars(
    table: Table | Path, *, as_of: When | None = None, **settings: Any
) -> polars.LazyFrame:
    """The version that is the latest now, or `as_of`. Polars' choice of columns, its row limit and
    its comparisons with constants reach the scan planner. `settings` are those of a `Table`."""
    import polars as pl
    from polars.io.plugins import register_io_source

    source = table if isinstance(table, Table) else Table(table, **settings)
    version = source.plan("false", as_of=as_of)["version"]
    schema = pl.DataFrame(source.read("false", as_of=version)).schema

    def scan(
        columns: list[str] | None,
        predicate: polars.Expr | None,
        limit: int | None,
        _batch_size: int | None,
    ) -> Iterator[polars.DataFrame]:
        # The limit applies before the predicate, so nothing may be skipped then.
        where = None if predicate is None or limit is not None else pushed_down(predicate, schema)
        wanted = list(schema) if columns is None else columns
        needed = dict.fromkeys(
            [*wanted, *([] if predicate is None else predicate.meta.root_names())]
        )
        rows = source.read(where, list(needed) or list(schema)[:1], as_of=version)
        for batch in batches_of((rows if limit is None else rows.limit(limit))._frame.stream()):
            part = pl.DataFrame(batch)
            yield (part if predicate is None else part.filter(predicate))[wanted or part.columns]

    return register_io_source(scan, schema=schema, is_pure=True)
