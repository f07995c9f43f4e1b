//! The WHEN clauses of a merge.

use std::fmt;

use crate::engine::fragment::Sql;
use crate::error::Result;
use crate::ops::change::clause::{Action, Assignment, Clause, Values};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Case {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

impl Case {
    pub const ALL: [Self; 3] = [Self::Matched, Self::NotMatched, Self::NotMatchedBySource];

    /// Its own clauses, in order.
    pub fn among(self, clauses: &[MergeClause]) -> Vec<Clause> {
        clauses.iter().filter(|when| when.case == self).map(|when| when.clause.clone()).collect()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Matched => "MATCHED",
            Self::NotMatched => "NOT MATCHED",
            Self::NotMatchedBySource => "NOT MATCHED BY SOURCE",
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MergeClause {
    pub case: Case,
    pub clause: Clause,
}

/// The rows that a clause of a [`Merge`](crate::Merge) is for. Conditions and values are SQL.
#[derive(Clone, Debug)]
#[must_use]
pub struct When {
    case: Case,
    conditions: Vec<String>,
}

/// A whole clause, for [`Merge::when`](crate::Merge::when).
#[derive(Clone, Debug)]
#[must_use]
pub struct WhenThen(pub(super) Result<MergeClause>);

impl When {
    /// Rows of the table that a source row matches. They can be updated or deleted.
    pub fn matched() -> Self {
        Self { case: Case::Matched, conditions: Vec::new() }
    }

    /// Source rows that match none. They can be inserted.
    pub fn not_matched() -> Self {
        Self { case: Case::NotMatched, conditions: Vec::new() }
    }

    /// Rows of the table that no source row matches. They can be updated or deleted.
    pub fn not_matched_by_source() -> Self {
        Self { case: Case::NotMatchedBySource, conditions: Vec::new() }
    }

    /// Only those that meet this condition.
    pub fn and(mut self, condition: impl Into<String>) -> Self {
        self.conditions.push(condition.into());
        self
    }

    /// Deletes them.
    pub fn delete(self) -> WhenThen {
        self.then(Ok(Action::Delete))
    }

    /// Sets some columns, as in `n = target.n + source.n, address.city = source.city`.
    pub fn update(self, assignments: &str) -> WhenThen {
        self.then(Assignment::parse_list(assignments).map(Values::Named).map(Action::Update))
    }

    /// Sets every column to the source's column of that name.
    pub fn update_all(self) -> WhenThen {
        self.then(Ok(Action::Update(Values::All)))
    }

    /// Inserts rows with some columns, as in `id = source.id, n = 0`. The others are NULL.
    pub fn insert(self, assignments: &str) -> WhenThen {
        self.then(Assignment::parse_list(assignments).map(Values::Named).map(Action::Insert))
    }

    /// Inserts the source rows.
    pub fn insert_all(self) -> WhenThen {
        self.then(Ok(Action::Insert(Values::All)))
    }

    fn then(self, action: Result<Action>) -> WhenThen {
        let conditions = self.conditions.iter().map(|text| Sql::parse_expression(text));
        WhenThen(conditions.collect::<Result<Vec<_>>>().and_then(|conditions| {
            let condition = (!conditions.is_empty()).then(|| Sql::all(conditions));
            Ok(MergeClause { case: self.case, clause: Clause { condition, action: action? } })
        }))
    }
}
