"""Python's rows to Arrow and back, with the types that PySpark would give them."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from . import _native
from . import types as T
from .errors import InvalidInputError
from .row import Row, named_row

_SCALARS: list[tuple[Any, T.DataType]] = [
    (type(None), T.NullType()),
    (bool, T.BooleanType()),
    (int, T.LongType()),
    (float, T.DoubleType()),
    (str, T.StringType()),
    (bytes | bytearray, T.BinaryType()),
    (Decimal, T.DecimalType(38, 18)),
    (dt.datetime, T.TimestampType()),
    (dt.date, T.DateType()),
]
_WHOLE = T.ByteType | T.ShortType | T.IntegerType | T.LongType


def _of_numpy(value: Any) -> Any:
    return value.tolist() if hasattr(value, "dtype") else value


def _names_of(row: Any) -> Sequence[str] | None:
    if isinstance(row, dict):
        return sorted(row)
    names = row.__fields__ if isinstance(row, Row) else getattr(row, "_fields", None)
    return names or None


def _as_record(row: Any) -> Any:
    """An object stands for its attributes, and any other lone value for a row of one."""
    if isinstance(row, dict | tuple | list):
        return row
    return vars(row) if hasattr(row, "__dataclass_fields__") else Row(value=row)


def _struct_of(rows: Iterable[Any], path: str) -> T.StructType:
    columns: dict[tuple[str, int], list[Any]] = {}
    for row in rows:
        names = list(_names_of(row) or [f"_{at + 1}" for at in range(len(row))])
        for at, name in enumerate(names):
            value = row[name] if isinstance(row, dict) else row[at]
            columns.setdefault((name, names.index(name) - at), []).append(value)
    return T.StructType(
        T.StructField(name, _type_of(values, path + name)) for (name, _), values in columns.items()
    )


def _type_of(values: Iterable[Any], column: str) -> T.DataType:
    present = [_of_numpy(value) for value in values if value is not None]
    found = set()
    for kind in {type(value) for value in present}:
        nested = [(tuple, T.StructType), (list, T.ArrayType), (dict, T.MapType)]
        known = next(
            (own for python, own in [*_SCALARS, *nested] if issubclass(kind, python)), None
        )
        if known is None:
            raise InvalidInputError(
                f"column '{column}' has a {kind.__name__}, which has no type; give a schema"
            )
        found.add(known)
    if len(found) > 1:
        kinds = " and ".join(sorted({type(value).__name__ for value in present}))
        raise InvalidInputError(f"column '{column}' has both {kinds}; give a schema")
    only = found.pop() if found else T.NullType()
    if isinstance(only, T.DataType):
        return only
    if only is T.StructType:
        return _struct_of(present, f"{column}.")
    keys = _type_of((inner for value in present for inner in value), column)
    if only is T.ArrayType:
        return T.ArrayType(keys)
    return T.MapType(
        keys, _type_of((inner for value in present for inner in value.values()), column)
    )


def infer_schema(rows: list[Any]) -> T.StructType:
    if not rows:
        raise InvalidInputError("there are no rows to tell the types by; give a schema")
    return _struct_of(map(_as_record, rows), "")


def _values_of(row: Any, schema: T.StructType) -> Sequence[Any]:
    if isinstance(row, dict):
        return [row.get(name) for name in schema.names]
    # Rows that name the same columns in another order must not swap their values.
    if (
        (names := _names_of(row))
        and list(names) != schema.names
        and sorted(names) == sorted(schema.names)
    ):
        return [row[names.index(name)] for name in schema.names]
    if not isinstance(row, tuple | list) or len(row) != len(schema):
        raise ValueError(
            f"{row!r} is not a row of the {len(schema)} columns {', '.join(schema.names)}"
        )
    return row


def _for_arrow(value: Any, kind: T.DataType) -> Any:
    """pyarrow would cut a fraction off, and take text for a list of its letters."""
    if (value := _of_numpy(value)) is None:
        return None
    if isinstance(kind, T.StructType):
        return tuple(
            _for_arrow(own, field.dataType) for own, field in zip(_values_of(value, kind), kind)
        )
    if isinstance(kind, T.MapType) and isinstance(value, dict):
        return [
            (_for_arrow(key, kind.keyType), _for_arrow(own, kind.valueType))
            for key, own in value.items()
        ]
    if isinstance(kind, T.ArrayType) and not isinstance(value, str | bytes | dict):
        return [_for_arrow(own, kind.elementType) for own in value]
    if isinstance(kind, T.StringType) and not isinstance(value, str | bytes):
        return str(value).lower() if isinstance(value, bool) else str(value)
    is_time = isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType)
    if (
        isinstance(kind, T.ArrayType | T.MapType)
        or (isinstance(kind, _WHOLE) and isinstance(value, float | Decimal))
        or (is_time and not isinstance(value, dt.date))
    ):
        raise ValueError(f"{value!r} is not of the type {kind.simpleString()}")
    return value


def to_arrow(rows: list[Any], schema: T.StructType) -> Any:
    import pyarrow as pa

    layout, arrays = pa.table(_native.arrow_schema(schema.json())).schema, []
    try:
        records = [_values_of(_as_record(row), schema) for row in rows]
    except ValueError as error:
        raise InvalidInputError(str(error)) from None
    for at, field in enumerate(schema):
        try:
            values = [_for_arrow(record[at], field.dataType) for record in records]
            arrays.append(pa.array(values, layout.field(at).type))
        except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
            raise InvalidInputError(f"column '{field.name}': {error}") from None
        if arrays[-1].null_count and not field.nullable:
            raise InvalidInputError(f"column '{field.name}' is NOT NULL, but has a None")
    return pa.Table.from_arrays(arrays, schema=layout)


def _converter(kind: Any) -> Callable[[Any], Any] | None:
    """What to do to each value that pyarrow gives, if anything."""
    import pyarrow as pa

    def inner(kind: Any) -> Callable[[Any], Any]:
        convert = _converter(kind)
        return lambda value: value if value is None or convert is None else convert(value)

    if pa.types.is_struct(kind):
        names, fields = [field.name for field in kind], [inner(field.type) for field in kind]
        return lambda value: named_row(
            names, [own(value[name]) for name, own in zip(names, fields)]
        )
    if pa.types.is_map(kind):
        key, item = inner(kind.key_type), inner(kind.item_type)
        return lambda pairs: {key(own): item(value) for own, value in pairs}
    if pa.types.is_nested(kind):
        element = inner(kind.value_type)
        return lambda values: list(map(element, values))
    return None


def _without_zones(kind: Any) -> Any:
    """Rows have times in UTC without a zone. For one with a zone, pyarrow would import pandas."""
    import pyarrow as pa

    def inner(field: Any) -> Any:
        return field.with_type(_without_zones(field.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if pa.types.is_nested(kind):
        element = inner(kind.value_field)
        return kind if element == kind.value_field else pa.large_list(element)
    return pa.timestamp(kind.unit) if pa.types.is_timestamp(kind) else kind


def of_arrow(batch: Any) -> Iterator[Row]:
    names, columns = batch.schema.names, []
    for column in batch.columns:
        kind = _without_zones(column.type)
        values = (column if kind == column.type else column.cast(kind)).to_pylist()
        convert = _converter(kind)
        columns.append(
            values if convert is None else [None if v is None else convert(v) for v in values]
        )
    return (named_row(names, values) for values in (zip(*columns) if names else [()] * len(batch)))
