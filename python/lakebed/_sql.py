"""Python's names and values as SQL, in which they stay names and values."""

import datetime as dt
import os
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from . import _native
from .errors import InvalidInputError

Path = str | os.PathLike[str]
When = int | str | dt.date

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_PART = re.compile(r"`((?:[^`]|``)*)`|([^.`]+)")
_MAX_DIGITS = 38


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def parts_of(name: str) -> list[str]:
    """As in PySpark, a dot leads into an alias or a struct, except between backticks."""
    found = list(_PART.finditer(name))
    if ".".join(part[0] for part in found) != name or not found:
        return [name]
    return [part[2] or part[1].replace("``", "`") for part in found]


def dotted(name: str) -> str:
    if name == "*":
        return name
    if name.endswith(".*"):
        return dotted(name[:-2]) + ".*"
    return ".".join(map(quoted, parts_of(name)))


def plain(value: Any) -> Any:
    """`value` in the form that the native part takes. A time without a zone is in UTC."""
    if hasattr(value, "dtype") and hasattr(value, "item"):
        is_time = value.dtype.kind == "M" and value.dtype.str[-3:] != "[D]"
        value = (value.astype("datetime64[us]") if is_time else value).item()
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        value = Decimal(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes | bytearray):
        return ("binary", bytes(value))
    if isinstance(value, dt.datetime):
        zoned = value if value.tzinfo else value.replace(tzinfo=dt.UTC)
        return ("timestamp", (zoned - _EPOCH) // dt.timedelta(microseconds=1))
    if isinstance(value, dt.date):
        return ("date", (value - _EPOCH.date()).days)
    if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) <= _MAX_DIGITS:
        whole, _, fraction = f"{value:f}".partition(".")
        if len(whole.lstrip("-0") + fraction) <= _MAX_DIGITS:
            return ("decimal", int(whole + fraction), len(fraction))
    raise InvalidInputError(f"SQL has no value for the {type(value).__name__} {value!r}")


def literal(value: Any) -> str:
    return _native.literal(plain(value))


def version_or_time(when: When | None) -> int | str | None:
    return when.isoformat() if isinstance(when, dt.date) else when


def option_pairs(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """None leaves an option unset."""
    return [
        (key, str(value).lower() if isinstance(value, bool) else str(value))
        for key, value in options.items()
        if value is not None
    ]


def listed(items: Any) -> list[Any]:
    """One item or several, as a list."""
    if items is None:
        return []
    return list(items) if isinstance(items, list | tuple | set | frozenset) else [items]


def flat(arguments: Iterable[Any]) -> list[Any]:
    """PySpark takes a list wherever it takes several arguments."""
    return [item for given in arguments for item in ([None] if given is None else listed(given))]
