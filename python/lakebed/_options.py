"""What the reader and the writer share: a format, and options by Spark's names."""

from typing import Any, Self

from ._missing import SaysWhatItLacks
from ._sql import option_pairs


class Configured(SaysWhatItLacks):
    def __init__(self) -> None:
        self._format = "parquet"
        self._options: dict[str, Any] = {}

    def format(self, source: str) -> Self:
        self._format = source.lower()
        return self

    def option(self, key: str, value: Any) -> Self:
        self._pop(key)
        self._options[key] = value
        return self

    def options(self, **options: Any) -> Self:
        for key, value in options.items():
            if value is not None:
                self.option(key, value)
        return self

    def _find(self, key: str) -> str | None:
        return next((own for own in self._options if own.lower() == key.lower()), None)

    def _pop(self, key: str) -> Any:
        return self._options.pop(self._find(key) or key, None)

    def _get(self, key: str) -> Any:
        return self._options.get(self._find(key) or key)

    def _pairs(self, defaults: dict[str, Any]) -> list[tuple[str, str]]:
        """All options but the path, after those `defaults` that are not overridden."""
        unset = {key: value for key, value in defaults.items() if self._get(key) is None}
        return [
            pair for pair in option_pairs({**self._options, **unset}) if pair[0].lower() != "path"
        ]
