"""PySpark's common functions. Any other function of SQL is within reach of `expr`."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._missing import missing
from ._sql import flat, quoted
from .column import ELEMENT, POSITION, Column, as_column, as_value, call, of_text
from .errors import InvalidInputError
from .types import DataType, as_schema, sql_of

_Name = Column | str
_lambdas = itertools.count()


def _operand(given: Any) -> Column:
    return as_column(given) if isinstance(given, str) else as_value(given)


def _of_none(name: str) -> Callable[[], Column]:
    return lambda: call(name)


def _of_one(name: str, label: str | None = None) -> Callable[[_Name], Column]:
    return lambda col: call(name, as_column(col), label=label)


def _in_order(function: str, parameters: str, given: Any, named: dict[str, Any]) -> list[Any]:
    """The arguments, with those that came by PySpark's names for them in their places."""
    rest = parameters.split()[len(given) :][: len(named)]
    if sorted(rest) != sorted(named):
        raise InvalidInputError(
            f"give the arguments of {function} by position, not as {', '.join(named)}"
        )
    return [*given, *(named[name] for name in rest)]


def _of_columns(
    name: str, label: str | None = None, takes: str = "col1 col2"
) -> Callable[..., Column]:
    """Text among its arguments names a column."""

    def function(*cols: Any, **named: Any) -> Column:
        return call(name, *map(_operand, flat(_in_order(name, takes, cols, named))), label=label)

    return function


def _of_column_and_values(name: str, takes: str = "col value") -> Callable[..., Column]:
    """Text after its first argument is a value."""

    def function(*given: Any, **named: Any) -> Column:
        col, *values = _in_order(name, takes, given, named)
        return call(name, as_column(col), *map(as_value, values))

    return function


def _with_optional(name: str, col: _Name, value: Any) -> Column:
    return call(name, as_column(col), *([] if value is None else [as_value(value)]))


def _generator(name: str) -> Callable[..., Column]:
    def generate(col: _Name, *values: Any) -> Column:
        made = call(name, as_column(col), *map(as_value, values))
        return made._with(_item=made._sql)

    return generate


def col(col: str) -> Column:
    return as_column(col)


column = col


def lit(col: Any) -> Column:
    return as_value(col)


def expr(str: str) -> Column:
    return of_text(str)


def when(condition: Column, value: Any) -> Column:
    return Column("CASE END", "CASE END")._with(_chain="CASE").when(condition, value)


def broadcast[Frame](df: Frame) -> Frame:
    """The planner chooses how to join."""
    return df


# Sorting


def _ordering(method: str) -> Callable[[_Name], Column]:
    return lambda col: as_column(getattr(as_column(col), method)())


asc, desc = _ordering("asc"), _ordering("desc")
asc_nulls_first, asc_nulls_last = _ordering("asc_nulls_first"), _ordering("asc_nulls_last")
desc_nulls_first, desc_nulls_last = _ordering("desc_nulls_first"), _ordering("desc_nulls_last")

# Aggregates

sum, min, max, avg = _of_one("sum"), _of_one("min"), _of_one("max"), _of_one("avg")
mean, median, count_if = avg, _of_one("median"), _of_one("count_if")
collect_list, collect_set = _of_one("collect_list"), _of_one("collect_set")
stddev, stddev_samp, stddev_pop = _of_one("stddev"), _of_one("stddev_samp"), _of_one("stddev_pop")
variance, var_samp, var_pop = _of_one("variance"), _of_one("var_samp"), _of_one("var_pop")
bool_and, bool_or, grouping = _of_one("bool_and"), _of_one("bool_or"), _of_one("grouping")
any_value = _of_one("any_value")
corr, covar_pop, covar_samp = (
    _of_columns("corr"),
    _of_columns("covar_pop"),
    _of_columns("covar_samp"),
)
min_by, max_by = _of_columns("min_by", takes="col ord"), _of_columns("max_by", takes="col ord")
percentile = _of_column_and_values("percentile", "col percentage")


def count(col: _Name) -> Column:
    counted = as_column(col)
    return Column("count(*)", "count(1)") if counted._sql == "*" else call("count", counted)


def count_distinct(col: _Name, *cols: _Name) -> Column:
    return as_column(col)._around(
        f"count(DISTINCT {{}}{', {}' * len(cols)})", *map(as_column, cols)
    )


def approx_count_distinct(col: _Name, rsd: float | None = None) -> Column:
    """With an error of less than 1% in mind, the count is exact."""
    approximate = call("approx_count_distinct", as_column(col))
    return (
        Column(count_distinct(col)._sql, approximate._label) if rsd and rsd < 0.01 else approximate
    )


def sum_distinct(col: _Name) -> Column:
    return as_column(col)._around("sum(DISTINCT {})")


countDistinct, sumDistinct = count_distinct, sum_distinct


def _end(name: str) -> Callable[..., Column]:
    def end(col: _Name, ignorenulls: bool = False) -> Column:
        plain = call(name, as_column(col))
        return Column(f"{plain._sql} IGNORE NULLS", plain._label) if ignorenulls else plain

    return end


first, last = _end("first"), _end("last")

# Windows

row_number, rank, dense_rank = _of_none("row_number"), _of_none("rank"), _of_none("dense_rank")
percent_rank, cume_dist = _of_none("percent_rank"), _of_none("cume_dist")
nth_value = _of_column_and_values("nth_value", "col offset")


def ntile(n: int) -> Column:
    return call("ntile", lit(n))


def lag(col: _Name, offset: int = 1, default: Any = None) -> Column:
    return call("lag", as_column(col), lit(offset), lit(default))


def lead(col: _Name, offset: int = 1, default: Any = None) -> Column:
    return call("lead", as_column(col), lit(offset), lit(default))


def monotonically_increasing_id() -> Column:
    """Here the numbers also have no gaps."""
    return Column(POSITION, "monotonically_increasing_id()")


# Conditions

coalesce, greatest, least = _of_columns("coalesce"), _of_columns("greatest"), _of_columns("least")
nvl, ifnull, nullif = _of_columns("nvl"), _of_columns("ifnull"), _of_columns("nullif")
isnan, nanvl = _of_one("isnan"), _of_columns("nanvl")


def isnull(col: _Name) -> Column:
    return as_column(col).isNull()


def isnotnull(col: _Name) -> Column:
    return as_column(col).isNotNull()


# Numbers

abs, ceil, floor = _of_one("abs"), _of_one("ceil", "CEIL"), _of_one("floor", "FLOOR")
sqrt, cbrt, exp = _of_one("sqrt", "SQRT"), _of_one("cbrt", "CBRT"), _of_one("exp", "EXP")
ln, log10, log2 = _of_one("ln"), _of_one("log10", "LOG10"), _of_one("log2", "LOG2")
sin, cos, tan = _of_one("sin", "SIN"), _of_one("cos", "COS"), _of_one("tan", "TAN")
asin, acos, atan = _of_one("asin", "ASIN"), _of_one("acos", "ACOS"), _of_one("atan", "ATAN")
degrees, radians = _of_one("degrees", "DEGREES"), _of_one("radians", "RADIANS")
pow, atan2, pmod = _of_columns("pow", "POWER"), _of_columns("atan2", "ATAN2"), _of_columns("pmod")
log, signum, try_divide = _of_columns("log"), _of_one("sign", "SIGNUM"), _of_columns("try_divide")
format_number = _of_column_and_values("format_number", "col d")


def round(col: _Name, scale: int = 0) -> Column:
    return call("round", as_column(col), lit(scale))


def rand(seed: int | None = None) -> Column:
    """As in Spark, a row gets the same number in each action, though not the number that Spark gives."""
    seed = random.getrandbits(62) if seed is None else int(seed)
    bits = f"(xxhash64({lit(seed)._sql}, {POSITION}) & {2**53 - 1})"
    return Column(f"({bits} / {2**53}e0)", f"rand({seed})")


# Text

upper, lower, initcap = _of_one("upper"), _of_one("lower"), _of_one("initcap")
trim, ltrim, rtrim = _of_one("trim"), _of_one("ltrim"), _of_one("rtrim")
length, reverse, ascii = _of_one("length"), _of_one("reverse"), _of_one("ascii")
md5, sha1, crc32, hex = _of_one("md5"), _of_one("sha1"), _of_one("crc32"), _of_one("hex")
base64, unbase64 = _of_one("base64"), _of_one("unbase64")
concat, xxhash64, levenshtein = (
    _of_columns("concat"),
    _of_columns("xxhash64"),
    _of_columns("levenshtein"),
)
left, right, replace = _of_columns("left"), _of_columns("right"), _of_columns("replace")
contains, startswith, endswith = (
    _of_columns("contains"),
    _of_columns("startswith"),
    _of_columns("endswith"),
)
sha2, instr, repeat = (
    _of_column_and_values("sha2", "col numBits"),
    _of_column_and_values("instr", "str substr"),
    _of_column_and_values("repeat", "col n"),
)
lpad, rpad = (
    _of_column_and_values("lpad", "col len pad"),
    _of_column_and_values("rpad", "col len pad"),
)
translate, substring_index = (
    _of_column_and_values("translate", "srcCol matching replace"),
    _of_column_and_values("substring_index", "str delim count"),
)
regexp_replace = _of_column_and_values("regexp_replace", "string pattern replacement")
get_json_object = _of_column_and_values("get_json_object", "col path")
to_json, parse_json = _of_one("to_json"), _of_one("parse_json")


def substring(str: _Name, pos: Any, len: Any) -> Column:
    return call("substring", as_column(str), _operand(pos), _operand(len))


def regexp_extract(str: _Name, pattern: str, idx: int) -> Column:
    return call("regexp_extract", as_column(str), lit(pattern), lit(idx))


def split(str: _Name, pattern: Any, limit: int = -1) -> Column:
    return call("split", as_column(str), lit(pattern), lit(limit))


def locate(substr: str, str: _Name, pos: int = 1) -> Column:
    return call("locate", lit(substr), as_column(str), lit(pos))


def concat_ws(sep: str, *cols: _Name) -> Column:
    return call("concat_ws", lit(sep), *map(as_column, cols))


def format_string(format: str, *cols: _Name) -> Column:
    return call("format_string", lit(format), *map(as_column, cols))


def from_json(col: _Name, schema: DataType | str) -> Column:
    is_list = isinstance(schema, str) and not schema.lower().startswith(("array<", "map<"))
    parsed = call(
        "from_json", as_column(col), lit(sql_of(as_schema(schema) if is_list else schema))
    )
    return Column(parsed._sql, f"from_json({as_column(col)._label})")


# Time

current_date, current_timestamp = _of_none("current_date"), _of_none("current_timestamp")
year, quarter, month, day = _of_one("year"), _of_one("quarter"), _of_one("month"), _of_one("day")
dayofmonth, dayofweek, dayofyear = _of_one("dayofmonth"), _of_one("dayofweek"), _of_one("dayofyear")
hour, minute, second = _of_one("hour"), _of_one("minute"), _of_one("second")
weekofyear, last_day = _of_one("weekofyear"), _of_one("last_day")
timestamp_seconds, make_date = _of_one("timestamp_seconds"), _of_columns("make_date")
date_add, date_sub, add_months = (
    _of_columns("date_add", takes="start days"),
    _of_columns("date_sub", takes="start days"),
    _of_columns("add_months", takes="start months"),
)
datediff, date_diff = (
    _of_columns("datediff", takes="end start"),
    _of_columns("date_diff", takes="end start"),
)
months_between, try_to_timestamp = (
    _of_columns("months_between", takes="date1 date2 roundOff"),
    _of_columns("try_to_timestamp"),
)
trunc, next_day = (
    _of_column_and_values("trunc", "date format"),
    _of_column_and_values("next_day", "date dayOfWeek"),
)
from_utc_timestamp = _of_column_and_values("from_utc_timestamp", "timestamp tz")
to_utc_timestamp = _of_column_and_values("to_utc_timestamp", "timestamp tz")


def to_date(col: _Name, format: str | None = None) -> Column:
    return _with_optional("to_date", col, format)


def to_timestamp(col: _Name, format: str | None = None) -> Column:
    return _with_optional("to_timestamp", col, format)


def date_format(date: _Name, format: str) -> Column:
    return _with_optional("date_format", date, format)


def from_unixtime(timestamp: _Name, format: str | None = None) -> Column:
    return _with_optional("from_unixtime", timestamp, format)


def unix_timestamp(timestamp: _Name | None = None, format: str | None = None) -> Column:
    return (
        call("unix_timestamp")
        if timestamp is None
        else _with_optional("unix_timestamp", timestamp, format)
    )


def date_trunc(format: str, timestamp: _Name) -> Column:
    return call("date_trunc", lit(format), as_column(timestamp))


# Arrays, maps and structs

explode, explode_outer = _generator("explode"), _generator("explode_outer")
posexplode, json_tuple = _generator("posexplode"), _generator("json_tuple")
array, create_map, map_from_arrays = (
    _of_columns("array"),
    _of_columns("map"),
    _of_columns("map_from_arrays"),
)
size, flatten, array_distinct = _of_one("size"), _of_one("flatten"), _of_one("array_distinct")
array_min, array_max, array_sort = _of_one("array_min"), _of_one("array_max"), _of_one("array_sort")
map_keys, map_values, map_entries = (
    _of_one("map_keys"),
    _of_one("map_values"),
    _of_one("map_entries"),
)
array_union, array_intersect = _of_columns("array_union"), _of_columns("array_intersect")
array_except, arrays_overlap = _of_columns("array_except"), _of_columns("arrays_overlap")
sequence, slice, get = (
    _of_columns("sequence", takes="start stop step"),
    _of_columns("slice", takes="x start length"),
    _of_columns("get"),
)
try_element_at, element_at = (
    _of_columns("try_element_at"),
    _of_column_and_values("element_at", "col extraction"),
)
array_contains, array_join = (
    _of_column_and_values("array_contains"),
    _of_column_and_values("array_join", "col delimiter null_replacement"),
)
array_position, array_remove = (
    _of_column_and_values("array_position"),
    _of_column_and_values("array_remove", "col element"),
)
array_append, array_repeat = _of_column_and_values("array_append"), _of_columns("array_repeat")


def sort_array(col: _Name, asc: bool = True) -> Column:
    return call("sort_array", as_column(col), lit(asc))


def struct(*cols: Any) -> Column:
    fields = list(map(as_column, flat(cols)))

    def item(field: Column, number: int) -> str:
        name = field._label if field._has_own_name() else f"col{number}"
        return field._sql if field._label == "*" else f"{field._sql} AS {quoted(name)}"

    items = ", ".join(map(item, fields, itertools.count(1)))
    return Column(f"struct({items})", call("struct", *fields)._label)


def _over_elements(name: str) -> Callable[[_Name, Callable[[Column], Column]], Column]:
    def apply(col: _Name, f: Callable[[Column], Column]) -> Column:
        element = Column(quoted(f"{ELEMENT}{next(_lambdas)}"), "x")
        return call(name, as_column(col), element._around("{} -> {}", f(element)))

    return apply


transform, filter = _over_elements("transform"), _over_elements("filter")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise missing("functions", name, "if SQL has it, call it through functions.expr")
