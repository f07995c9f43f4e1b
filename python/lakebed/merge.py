"""`Table.merge`, in the style of Delta's own Python."""

from typing import Any

from . import _native
from ._changes import Assignments, Condition, Txn, assignments_of, native_rows, optional_sql
from ._missing import SaysWhatItLacks
from .writer import Report


class MergeBuilder(SaysWhatItLacks):
    """Each method gives a new builder. Nothing changes until `execute`."""

    def __init__(self, table: _native.Table, source: Any, settings: dict[str, Any]) -> None:
        self._table, self._source, self._settings = table, source, settings

    def _with(self, **changes: Any) -> MergeBuilder:
        return MergeBuilder(self._table, self._source, {**self._settings, **changes})

    def _when(
        self, case: str, action: str, condition: Condition | None, assignments: str | None = None
    ) -> MergeBuilder:
        return self._with(
            clauses=[
                *self._settings["clauses"],
                (case, action, optional_sql(condition), assignments),
            ]
        )

    def whenMatchedUpdate(
        self, condition: Condition | None = None, set: Assignments | None = None
    ) -> MergeBuilder:
        return self._when("matched", "update", condition, assignments_of(set))

    def whenMatchedUpdateAll(self, condition: Condition | None = None) -> MergeBuilder:
        return self._when("matched", "update", condition)

    def whenMatchedDelete(self, condition: Condition | None = None) -> MergeBuilder:
        return self._when("matched", "delete", condition)

    def whenNotMatchedInsert(
        self, condition: Condition | None = None, values: Assignments | None = None
    ) -> MergeBuilder:
        return self._when("notMatched", "insert", condition, assignments_of(values))

    def whenNotMatchedInsertAll(self, condition: Condition | None = None) -> MergeBuilder:
        return self._when("notMatched", "insert", condition)

    def whenNotMatchedBySourceUpdate(
        self, condition: Condition | None = None, set: Assignments | None = None
    ) -> MergeBuilder:
        return self._when("notMatchedBySource", "update", condition, assignments_of(set))

    def whenNotMatchedBySourceDelete(self, condition: Condition | None = None) -> MergeBuilder:
        return self._when("notMatchedBySource", "delete", condition)

    def withSchemaEvolution(self) -> MergeBuilder:
        return self._with(merge_schema=True)

    def ignoreColumns(self, *columns: str) -> MergeBuilder:
        """Leaves these columns of the source out of what is written."""
        return self._with(ignore_columns=list(columns))

    def sequenceBy(self, column: str) -> MergeBuilder:
        """Takes the source as change events, of which each key's latest counts."""
        return self._with(sequence_by=column)

    def deleteWhen(self, condition: Condition) -> MergeBuilder:
        """The events that delete their key."""
        return self._with(delete_when=optional_sql(condition))

    def scd2(self) -> MergeBuilder:
        """Keeps each key's earlier versions as rows."""
        return self._with(scd2=True)

    def execute(self, *, dry_run: bool = False, txn: Txn | None = None) -> Report:
        return self._table.merge(
            native_rows(self._source), {**self._settings, "dry_run": dry_run, "app": txn}
        )
