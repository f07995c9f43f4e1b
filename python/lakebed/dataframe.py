"""The lazy DataFrame and its steps."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, overload

from . import _native
from ._missing import missing
from ._nulls import Nulls
from ._results import Results, batches_of, row_count
from ._sql import dotted, flat, listed, quoted
from .column import Column, as_column, as_condition, of_name, sort_key
from .errors import InvalidInputError
from .functions import rand
from .grouped import GroupedData
from .types import StructType, as_schema
from .writer import DataFrameWriter

if TYPE_CHECKING:
    from .session import Session


class DataFrame(Results):
    """Rows that are worked out when they are asked for. It is an Arrow stream to other libraries."""

    def __init__(self, session: Session, frame: _native.Frame, alias: str | None = None) -> None:
        self.sparkSession, self._frame, self._alias = session, frame, alias
        self._uncached = frame
        # Just after `agg`: the SQL of each aggregate, and the position of its column.
        self._aggregates: dict[str, int] = {}

    def _then(self, frame: _native.Frame) -> DataFrame:
        return DataFrame(self.sparkSession, frame, self._alias)

    def __getattr__(self, name: str) -> Column:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self.columns:
            raise missing(
                "DataFrame", name, f"nor is it one of the columns {', '.join(self.columns)}"
            )
        return self[quoted(name)]

    @overload
    def __getitem__(self, item: str | int) -> Column: ...
    @overload
    def __getitem__(self, item: Column | list[Any] | tuple[Any, ...]) -> DataFrame: ...
    def __getitem__(self, item: Any) -> Column | DataFrame:
        if isinstance(item, int):
            return of_name(quoted(self.columns[item]), self._frame.all_columns()[item])
        if not isinstance(item, str):
            return self.filter(item) if isinstance(item, Column) else self.select(item)
        if item == "*":
            items = self._frame.all_columns()
            return Column(", ".join(items), "*", items[0])._with(_more_items=items[1:])
        return of_name(item, self._frame.column(dotted(item)))

    # Columns

    def select(self, *cols: Any) -> DataFrame:
        return self._then(self._frame.select(items_of(cols)))

    def selectExpr(self, *expr: Any) -> DataFrame:
        return self._then(self._frame.select(flat(expr)))

    def withColumns(self, colsMap: Mapping[str, Column]) -> DataFrame:
        for name, column in colsMap.items():
            if not isinstance(column, Column):
                raise InvalidInputError(
                    f"column '{name}' needs a Column, as from functions.col or lit"
                )
        return self._then(
            self._frame.with_columns([col.alias(name)._item for name, col in colsMap.items()])
        )

    def withColumn(self, colName: str, col: Column) -> DataFrame:
        return self.withColumns({colName: col})

    def withColumnRenamed(self, existing: str, new: str) -> DataFrame:
        return self._then(self._frame.rename(existing, new))

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> DataFrame:
        return functools.reduce(
            lambda own, pair: own.withColumnRenamed(*pair), colsMap.items(), self
        )

    def toDF(self, *cols: str) -> DataFrame:
        return self._then(self._frame.rename_all(list(cols)))

    def drop(self, *cols: Column | str) -> DataFrame:
        names = [given for given in cols if isinstance(given, str)]
        columns = [as_column(given)._sql for given in cols if not isinstance(given, str)]
        return self._then(self._frame.drop(names, columns))

    def alias(self, alias: str) -> DataFrame:
        return DataFrame(self.sparkSession, self._frame.alias(alias), alias)

    # Rows

    def filter(self, condition: Column | str) -> DataFrame:
        sql = (
            as_condition(condition)
            if isinstance(condition, str)
            else self._aggregated(condition)._sql
        )
        filtered = self._then(self._frame.filter(sql))
        filtered._aggregates = self._aggregates
        return filtered

    def _aggregated(self, given: Any) -> Column:
        """`given`, in which an aggregate that it starts with stands for that aggregate's column."""
        column = as_column(given)
        start = len(column._sql) - len(column._sql.lstrip("("))
        for sql, at in self._aggregates.items():
            if column._sql.startswith(sql, start) and not column._sql.startswith(
                f"{sql} OVER", start
            ):
                return column._with(_sql=column._sql.replace(sql, self[at]._sql, 1))
        return column

    where = filter

    def distinct(self) -> DataFrame:
        return self.dropDuplicates()

    def dropDuplicates(self, subset: Iterable[str] | None = None) -> DataFrame:
        return self._then(self._frame.distinct(None if subset is None else listed(subset)))

    drop_duplicates = dropDuplicates

    def orderBy(self, *cols: Any, ascending: bool | list[bool] = True) -> DataFrame:
        keys = [self._aggregated(self._by_position(key)) for key in flat(cols)]
        directions = ascending if isinstance(ascending, list | tuple) else [ascending] * len(keys)
        if not keys or len(directions) != len(keys):
            raise InvalidInputError("orderBy needs a column, and as many directions as columns")
        keys = [key if is_up else as_column(key).desc() for key, is_up in zip(keys, directions)]
        return self._then(self._frame.sort(list(map(sort_key, keys))))

    sort = sortWithinPartitions = orderBy

    def _by_position(self, key: Any) -> Any:
        if not isinstance(key, int):
            return key
        if not 0 < abs(key) <= len(self.columns):
            raise InvalidInputError(f"there is no column {key}; the first is 1")
        return self[key - 1] if key > 0 else self[-key - 1].desc()

    def limit(self, num: int) -> DataFrame:
        return self._then(self._frame.limit(0, row_count(num)))

    def offset(self, num: int) -> DataFrame:
        return self._then(self._frame.limit(row_count(num), None))

    def sample(self, *arguments: Any, **named: Any) -> DataFrame:
        """Takes PySpark's `withReplacement`, which must be false, `fraction` and `seed`."""
        names = ["withReplacement", "fraction", "seed"]
        is_short = bool(arguments) and isinstance(arguments[0], float)
        given = {**dict(zip(names[is_short:], arguments)), **named}
        if given.get("withReplacement"):
            raise missing("DataFrame", "sample with replacement")
        if not 0 <= given.get("fraction", -1) <= 1:
            raise InvalidInputError("sample needs a fraction from 0 to 1")
        return self.filter(rand(given.get("seed")) < given["fraction"])

    def randomSplit(self, weights: list[float], seed: int | None = None) -> list[DataFrame]:
        if min(weights, default=-1) < 0 or not sum(weights):
            raise InvalidInputError("the weights cannot be negative, or all zero")
        draw, ends = rand(seed), [0.0, *itertools.accumulate(weights)]
        shares = itertools.pairwise(end / ends[-1] for end in ends)
        return [self.filter((draw >= low) & (draw < high)) for low, high in shares]

    @property
    def na(self) -> Nulls:
        return Nulls(self)

    def dropna(self, how: str = "any", thresh: int | None = None, subset: Any = None) -> DataFrame:
        return self.na.drop(how, thresh, subset)

    def fillna(self, value: Any, subset: Any = None) -> DataFrame:
        return self.na.fill(value, subset)

    # Groups

    def _grouped(self, grouping: str, cols: Any) -> GroupedData:
        return GroupedData(self, grouping, items_of(map(self._by_position, flat(cols))))

    def groupBy(self, *cols: Any) -> GroupedData:
        return self._grouped("plain", cols)

    groupby = groupBy

    def rollup(self, *cols: Any) -> GroupedData:
        return self._grouped("rollup", cols)

    def cube(self, *cols: Any) -> GroupedData:
        return self._grouped("cube", cols)

    def agg(self, *exprs: Column | Mapping[str, str]) -> DataFrame:
        return self.groupBy().agg(*exprs)

    # Two frames

    def join(self, other: DataFrame, on: Any = None, how: str | None = None) -> DataFrame:
        keys, how = listed(on), how or "inner"
        if keys and all(isinstance(key, str) for key in keys):
            return self._then(self._frame.join_using(_frame_of(other), how, keys))
        condition = functools.reduce(operator.and_, map(as_column, keys))._sql if keys else None
        return self._then(self._frame.join(_frame_of(other), how, condition))

    def crossJoin(self, other: DataFrame) -> DataFrame:
        return self.join(other)

    def union(self, other: DataFrame) -> DataFrame:
        return self._then(self._frame.combine(_frame_of(other), "union"))

    unionAll = union

    def unionByName(self, other: DataFrame, allowMissingColumns: bool = False) -> DataFrame:
        return self._then(self._frame.union_by_name(_frame_of(other), allowMissingColumns))

    def intersect(self, other: DataFrame) -> DataFrame:
        return self._then(self._frame.combine(_frame_of(other), "intersect"))

    def intersectAll(self, other: DataFrame) -> DataFrame:
        return self._then(self._frame.combine(_frame_of(other), "intersectAll"))

    def subtract(self, other: DataFrame) -> DataFrame:
        return self._then(self._frame.combine(_frame_of(other), "subtract"))

    def exceptAll(self, other: DataFrame) -> DataFrame:
        return self._then(self._frame.combine(_frame_of(other), "exceptAll"))

    # Python's own code

    def mapInArrow(
        self, func: Callable[[Iterator[Any]], Iterable[Any]], schema: StructType | str
    ) -> DataFrame:
        """`func` gets all the batches in one iterator, and gives batches of `schema`."""

        def run(rows: _native.Stream) -> Iterator[Any]:
            yield from func(batches_of(rows))

        return self._then(self._frame.map_batches(as_schema(schema).json(), run))

    def transform(self, func: Callable[..., DataFrame], *args: Any, **kwargs: Any) -> DataFrame:
        return func(self, *args, **kwargs)

    # Where the rows are kept

    def repartition(self, numPartitions: Any, *cols: Any) -> DataFrame:
        """The engine spreads the work, and the writer sizes the files, so only the names are checked."""
        is_count = isinstance(numPartitions, int)
        if is_count and numPartitions < 1:
            raise InvalidInputError(f"there cannot be {numPartitions} partitions")
        self.select(*cols, *([] if is_count else [numPartitions]))
        return self._then(self._frame)

    coalesce = repartition

    def cache(self) -> DataFrame:
        self._frame = self._frame.cache() if self._frame is self._uncached else self._frame
        return self

    def persist(self, storageLevel: object = None) -> DataFrame:
        return self.cache()

    def unpersist(self, blocking: bool = False) -> DataFrame:
        self._frame = self._uncached
        return self

    def createTempView(self, name: str) -> None:
        self._frame.create_view(name, False)

    def createOrReplaceTempView(self, name: str) -> None:
        self._frame.create_view(name, True)

    @property
    def write(self) -> DataFrameWriter:
        return DataFrameWriter(self._frame)


def _frame_of(other: object) -> _native.Frame:
    if not isinstance(other, DataFrame):
        raise InvalidInputError(f"a {type(other).__name__} is not a DataFrame")
    return other._frame


def items_of(cols: Iterable[Any]) -> list[str]:
    return [item for col in map(as_column, flat(cols)) for item in (col._item, *col._more_items)]
