"""PySpark's types. Their JSON is also that of a Delta table's schema."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from . import _native
from ._sql import quoted
from .errors import InvalidInputError
from .row import Row  # noqa: F401 (PySpark has it here too)


class DataType:
    # Its name in JSON, and if that differs, in SQL.
    _name = ""
    _sql_name = ""

    @classmethod
    def typeName(cls) -> str:
        return cls._name

    def simpleString(self) -> str:
        return self._spelled(str)

    def _spelled(self, quote: Any) -> str:
        return self._sql_name or self._name

    def jsonValue(self) -> Any:
        return self._name

    def json(self) -> str:
        return json.dumps(self.jsonValue(), separators=(",", ":"), sort_keys=True)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.simpleString())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class NullType(DataType):
    _name = "void"


class BooleanType(DataType):
    _name = "boolean"


class NumericType(DataType):
    pass


class ByteType(NumericType):
    _name, _sql_name = "byte", "tinyint"


class ShortType(NumericType):
    _name, _sql_name = "short", "smallint"


class IntegerType(NumericType):
    _name, _sql_name = "integer", "int"


class LongType(NumericType):
    _name, _sql_name = "long", "bigint"


class FloatType(NumericType):
    _name = "float"


class DoubleType(NumericType):
    _name = "double"


class StringType(DataType):
    _name = "string"


class BinaryType(DataType):
    _name = "binary"


class DateType(DataType):
    _name = "date"


class TimestampType(DataType):
    _name = "timestamp"


class TimestampNTZType(DataType):
    _name = "timestamp_ntz"


class VariantType(DataType):
    _name = "variant"


class DecimalType(NumericType):
    _name = "decimal"

    def __init__(self, precision: int = 10, scale: int = 0) -> None:
        self.precision, self.scale = int(precision), int(scale)

    def _spelled(self, quote: Any) -> str:
        return f"decimal({self.precision},{self.scale})"

    def jsonValue(self) -> str:
        return self.simpleString()


class ArrayType(DataType):
    _name = "array"

    def __init__(self, elementType: DataType, containsNull: bool = True) -> None:
        self.elementType, self.containsNull = elementType, containsNull

    def _spelled(self, quote: Any) -> str:
        return f"array<{self.elementType._spelled(quote)}>"

    def jsonValue(self) -> dict[str, Any]:
        return {"type": "array", **vars(self), "elementType": self.elementType.jsonValue()}


class MapType(DataType):
    _name = "map"

    def __init__(
        self, keyType: DataType, valueType: DataType, valueContainsNull: bool = True
    ) -> None:
        self.keyType, self.valueType = keyType, valueType
        self.valueContainsNull = valueContainsNull

    def _spelled(self, quote: Any) -> str:
        return f"map<{self.keyType._spelled(quote)},{self.valueType._spelled(quote)}>"

    def jsonValue(self) -> dict[str, Any]:
        types = {"keyType": self.keyType.jsonValue(), "valueType": self.valueType.jsonValue()}
        return {"type": "map", **vars(self), **types}


class StructField(DataType):
    def __init__(
        self,
        name: str,
        dataType: DataType,
        nullable: bool = True,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(dataType, DataType):
            raise InvalidInputError(
                f"column '{name}' needs a type such as LongType(), not {dataType!r}"
            )
        self.name, self.dataType, self.nullable = name, dataType, nullable
        self.metadata = metadata or {}

    def _spelled(self, quote: Any) -> str:
        return f"{quote(self.name)}:{self.dataType._spelled(quote)}"

    def jsonValue(self) -> dict[str, Any]:
        own = {"name": self.name, "nullable": self.nullable, "metadata": self.metadata}
        return {**own, "type": self.dataType.jsonValue()}

    def __repr__(self) -> str:
        return f"StructField({self.name!r}, {self.dataType!r}, {self.nullable})"


class StructType(DataType):
    _name = "struct"

    def __init__(self, fields: Iterable[StructField] | None = None) -> None:
        self.fields = list(fields or [])

    @classmethod
    def fromJson(cls, value: dict[str, Any]) -> StructType:
        return cls(
            StructField(
                field["name"],
                _of_json(field["type"]),
                field.get("nullable", True),
                field.get("metadata"),
            )
            for field in value["fields"]
        )

    @classmethod
    def fromDDL(cls, ddl: str) -> StructType:
        return cls.fromJson(json.loads(_native.parse_schema(ddl)))

    def add(
        self,
        field: str | StructField,
        data_type: str | DataType | None = None,
        nullable: bool = True,
        metadata: dict[str, Any] | None = None,
    ) -> StructType:
        if isinstance(field, str):
            field = StructField(field, as_type(data_type or ""), nullable, metadata)
        self.fields.append(field)
        return self

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def fieldNames(self) -> list[str]:
        return self.names

    def treeString(self) -> str:
        return "".join(f"{line}\n" for line in ["root", *_branches(self, " |")])

    def _spelled(self, quote: Any) -> str:
        return f"struct<{','.join(field._spelled(quote) for field in self.fields)}>"

    def jsonValue(self) -> dict[str, Any]:
        return {"type": "struct", "fields": [field.jsonValue() for field in self.fields]}

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, key: str | int) -> StructField:
        return self.fields[key] if isinstance(key, int) else dict(zip(self.names, self))[key]


_PLAIN = {
    kind._name: kind
    for kind in [*DataType.__subclasses__(), *NumericType.__subclasses__()]
    if "__init__" not in vars(kind)
}


def _of_json(value: Any) -> DataType:
    if isinstance(value, str):
        if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", value):
            return DecimalType(int(decimal[1]), int(decimal[2]))
        return _PLAIN[value]()
    if value["type"] == "array":
        return ArrayType(_of_json(value["elementType"]), value["containsNull"])
    if value["type"] == "map":
        key, inner = _of_json(value["keyType"]), _of_json(value["valueType"])
        return MapType(key, inner, value["valueContainsNull"])
    return StructType.fromJson(value)


def _branches(parent: DataType, indent: str) -> Iterator[str]:
    parts: list[tuple[str, DataType, str]] = []
    if isinstance(parent, StructType):
        parts = [(own.name, own.dataType, f" (nullable = {own.nullable})") for own in parent]
    elif isinstance(parent, ArrayType):
        parts = [("element", parent.elementType, f" (containsNull = {parent.containsNull})")]
    elif isinstance(parent, MapType):
        note = f" (valueContainsNull = {parent.valueContainsNull})"
        parts = [("key", parent.keyType, ""), ("value", parent.valueType, note)]
    for name, kind, note in parts:
        spelled = kind.simpleString() if isinstance(kind, DecimalType) else kind.typeName()
        yield f"{indent}-- {name}: {spelled}{note.replace('True', 'true').replace('False', 'false')}"
        yield from _branches(kind, indent + "    |")


def as_type(given: str | DataType) -> DataType:
    """A type, or its name in SQL."""
    if isinstance(given, DataType):
        return given
    fields = StructType.fromDDL(f"value {given}").fields
    if len(fields) != 1:
        raise InvalidInputError(f"'{given}' is not one type")
    return fields[0].dataType


def as_schema(given: Any) -> StructType:
    """A StructType, DDL, or a pyarrow schema."""
    if isinstance(given, StructType):
        return given
    if hasattr(given, "empty_table"):
        return StructType.fromJson(json.loads(_native.schema_of(given.empty_table())))
    if not isinstance(given, str):
        raise InvalidInputError(
            f"a schema is a StructType or text such as 'id BIGINT', not {given!r}"
        )
    whole = as_type(given) if re.match(r"\s*struct\s*<", given, re.IGNORECASE) else None
    return whole if isinstance(whole, StructType) else StructType.fromDDL(given)


def sql_of(given: str | DataType) -> str:
    return as_type(given)._spelled(quoted)
