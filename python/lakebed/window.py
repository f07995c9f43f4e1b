"""The rows that a window function looks at."""

import sys
from dataclasses import dataclass, replace
from typing import Any

from ._sql import flat
from .column import Column, as_column

_UNBOUNDED = min(sys.maxsize, 2**63 - 1)


def _bound(offset: int) -> str:
    distance = "UNBOUNDED" if abs(offset) >= _UNBOUNDED else f"{abs(offset):d}"
    return f"{distance} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"


@dataclass(frozen=True, eq=False)
class WindowSpec:
    _partitions: tuple[Column, ...] = ()
    _order: tuple[Column, ...] = ()
    _frame: str = ""

    def partitionBy(self, *cols: Any) -> WindowSpec:
        return replace(self, _partitions=tuple(map(as_column, flat(cols))))

    def orderBy(self, *cols: Any) -> WindowSpec:
        return replace(self, _order=tuple(map(as_column, flat(cols))))

    def rowsBetween(self, start: int, end: int) -> WindowSpec:
        return replace(self, _frame=f"ROWS BETWEEN {_bound(start)} AND {_bound(end)}")

    def rangeBetween(self, start: int, end: int) -> WindowSpec:
        return replace(self, _frame=f"RANGE BETWEEN {_bound(start)} AND {_bound(end)}")

    def _column(self) -> Column:
        def spelled(part: str) -> str:
            partitions = ", ".join(getattr(key, part) for key in self._partitions)
            order = ", ".join(
                f"{getattr(key, part)} {key._order or 'ASC NULLS FIRST'}" for key in self._order
            )
            clauses = [partitions and f"PARTITION BY {partitions}", order and f"ORDER BY {order}"]
            return " ".join(filter(None, [*clauses, self._frame]))

        return Column(spelled("_sql"), spelled("_label"))


class Window:
    unboundedPreceding, currentRow, unboundedFollowing = -_UNBOUNDED - 1, 0, _UNBOUNDED
    partitionBy = WindowSpec().partitionBy
    orderBy = WindowSpec().orderBy
    rowsBetween = WindowSpec().rowsBetween
    rangeBetween = WindowSpec().rangeBetween
