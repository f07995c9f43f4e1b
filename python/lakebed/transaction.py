"""A commit of files that were written elsewhere."""

from collections.abc import Iterable

from . import _native
from .writer import Report


class Transaction:
    """Made by `Table.transaction`. A file is the text that `Table.write_files` gives."""

    def __init__(self, native: _native.Transaction) -> None:
        self._native = native

    def files(self) -> list[str]:
        """All the table's files. The commit now fails if another one changes any row."""
        return self._native.files()

    def add_files(self, files: Iterable[str]) -> None:
        for file in files:
            self._native.add_file(file)

    def remove_files(self, files: Iterable[str]) -> None:
        for file in files:
            self._native.remove_file(file)

    def set_app_transaction(self, app_id: str, version: int) -> None:
        """Makes the commit do nothing if `app_id` has committed `version` or a later one."""
        self._native.set_app_transaction(app_id, version)

    def set_domain(self, name: str, configuration: str | None) -> None:
        """Stores your own text under a name. None removes it."""
        self._native.set_domain(name, configuration)

    def commit(self, operation: str = "Manual Update") -> Report:
        return self._native.commit(operation)
