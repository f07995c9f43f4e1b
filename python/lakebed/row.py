"""A row of a result."""

from collections.abc import Sequence
from typing import Any, Self

from .errors import InvalidInputError


class Row(tuple[Any, ...]):
    """A tuple whose values also have names. `Row("a", "b")` makes rows with those names."""

    __fields__: Sequence[str] = ()

    def __new__(cls, /, *values: Any, **named: Any) -> Self:
        if values and named:
            raise InvalidInputError("a Row takes values with names or without, but not both")
        row = super().__new__(cls, values or named.values())
        row.__dict__["__fields__"] = list(named)
        return row

    def __call__(self, *values: Any) -> Row:
        if len(values) != len(self):
            raise InvalidInputError(f"there are {len(values)} values for the names {tuple(self)}")
        return named_row(list(self), values)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.__fields__:
            raise KeyError(key)
        return super().__getitem__(self.__fields__.index(key))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self.__fields__:
            raise AttributeError(f"the row has no column '{name}'")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Row cannot be changed")

    def __contains__(self, item: object) -> bool:
        return item in self.__fields__ if self.__fields__ else super().__contains__(item)

    def __reduce__(self) -> tuple[Any, ...]:
        return named_row, (self.__fields__, tuple(self))

    def __repr__(self) -> str:
        if not self.__fields__:
            return f"<Row({', '.join(map(repr, self))})>"
        return (
            f"Row({', '.join(f'{name}={value!r}' for name, value in zip(self.__fields__, self))})"
        )

    def asDict(self, recursive: bool = False) -> dict[str, Any]:
        return dict(zip(self.__fields__, map(_as_plain, self) if recursive else self))


def named_row(names: Sequence[str], values: Sequence[Any]) -> Row:
    row = tuple.__new__(Row, values)
    row.__dict__["__fields__"] = names
    return row


def _as_plain(value: Any) -> Any:
    if isinstance(value, Row):
        return value.asDict(True)
    if isinstance(value, list):
        return list(map(_as_plain, value))
    if isinstance(value, dict):
        return {key: _as_plain(inner) for key, inner in value.items()}
    return value
