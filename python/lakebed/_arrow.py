"""Other libraries' tables, as the native part takes them."""

from collections.abc import Callable
from typing import Any

from .errors import InvalidInputError


def is_arrow(data: Any) -> bool:
    return hasattr(type(data), "__arrow_c_stream__")


def in_memory(data: Any) -> Any | None:
    """`data` if all its rows are at hand, and None if they have to be streamed."""
    kind = type(data)
    if hasattr(kind, "iloc"):
        import pyarrow as pa

        # An index without a name only numbers the rows.
        has_own = any(name and name not in data.columns for name in data.index.names)
        return pa.Table.from_pandas(data, preserve_index=has_own)
    return data if hasattr(kind, "num_rows") or hasattr(kind, "height") else None


def like_pyspark(frame: Any, has_schema: bool) -> Any:
    """A pandas frame as PySpark takes it. Its times are instants, unless a schema says otherwise."""
    if has_schema:
        return frame.reset_index(drop=True)
    frame = frame.copy(deep=False)
    for at, kind in enumerate(frame.dtypes):
        if kind.kind == "M" and str(kind).startswith("datetime64") and not hasattr(kind, "tz"):
            frame.isetitem(at, frame.iloc[:, at].dt.tz_localize("UTC"))
    return frame


def opener(data: Any) -> Callable[[], Any]:
    """A stream that has been read would look empty, and not fail."""
    if hasattr(type(data), "__len__"):
        return lambda: data
    unread = [data]

    def open_once() -> Any:
        if not unread:
            raise InvalidInputError(
                f"a {type(data).__name__} can be read only once; call cache() on its DataFrame first"
            )
        return unread.pop()

    return open_once
