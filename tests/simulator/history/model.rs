//! What each statement means when it runs alone. It shares no code with the library.

use std::collections::{BTreeMap, BTreeSet};

use super::statement::{Condition, K, Layout, Row, Statement, V};
#[cfg(feature = "engine")]
use super::statement::{EngineStatement, ID};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    /// Sorted.
    pub rows: Vec<Row>,
    pub applications: BTreeMap<&'static str, i64>,
    pub counter: i64,
    pub added_columns: BTreeSet<i64>,
    pub forbidden: BTreeSet<i64>,
}

impl Condition {
    pub fn holds(self, row: &Row) -> bool {
        row[self.0] == self.1
    }
}

impl Model {
    /// The table after `statement`, or `None` if that must be refused. `history` has every version.
    #[cfg_attr(not(feature = "engine"), expect(unused_variables))]
    pub fn after(&self, statement: &Statement, layout: &Layout, history: &[Self]) -> Option<Self> {
        let mut next = self.clone();
        match statement {
            Statement::Append(..) if self.has_applied(statement) => {}
            Statement::Append(rows, application) => {
                next.applications.extend(*application);
                next.rows.extend(rows);
            }
            Statement::Overwrite(rows) => next.rows.clone_from(rows),
            Statement::OverwritePartitions(rows) => {
                next.rows
                    .retain(|old| layout.is_partitioned && rows.iter().all(|new| new[K] != old[K]));
                next.rows.extend(rows);
            }
            Statement::Count(condition, row) => next.insert_count(*condition, *row),
            Statement::Increment => next.counter += 1,
            #[cfg(feature = "engine")]
            Statement::Engine(statement) => next.change(statement, history)?,
            Statement::Create | Statement::Repack | Statement::Compact => {}
            Statement::Checkpoint | Statement::Scan | Statement::TimeTravel(_) => {}
        }
        next.rows.sort_unstable();
        next.rows.iter().all(|row| !next.forbidden.contains(&row[V])).then_some(next)
    }

    pub fn has_applied(&self, statement: &Statement) -> bool {
        matches!(statement, Statement::Append(_, Some((name, version))) if self.applications.get(name) >= Some(version))
    }

    fn insert_count(&mut self, condition: Condition, [id, k, _]: Row) {
        let count = self.rows.iter().filter(|row| condition.holds(row)).count();
        self.rows.push([id, k, count as i64]);
    }

    #[cfg(feature = "engine")]
    fn change(&mut self, statement: &EngineStatement, history: &[Self]) -> Option<()> {
        use EngineStatement::*;
        match statement {
            Delete(condition) => self.rows.retain(|row| !condition.holds(row)),
            Truncate => self.rows.clear(),
            Update(condition) => {
                self.rows.iter_mut().filter(|row| condition.holds(row)).for_each(|row| row[V] += 1)
            }
            Merge(source, doomed) => {
                let with_id = |rows: &[Row], id| rows.iter().find(|row| row[ID] == id).copied();
                let new: Vec<_> =
                    source.iter().filter(|row| with_id(&self.rows, row[ID]).is_none()).collect();
                self.rows.retain_mut(|row| match with_id(source, row[ID]) {
                    Some(found) => {
                        row[V] = found[V];
                        true
                    }
                    None => doomed.is_none_or(|condition| !condition.holds(row)),
                });
                self.rows.extend(new);
            }
            Replace(k, rows) => {
                self.rows.retain(|row| row[K] != *k);
                self.rows.extend(rows);
            }
            InsertCount(condition, row) => self.insert_count(*condition, *row),
            AddColumn(number) => self.added_columns.insert(*number).then_some(())?,
            Forbid(v) => self.forbidden.insert(*v).then_some(())?,
            Allow(v) => self.forbidden.remove(v).then_some(())?,
            Restore(version) => {
                let Self { rows, added_columns, forbidden, .. } =
                    history.get(*version as usize)?.clone();
                (self.rows, self.added_columns, self.forbidden) = (rows, added_columns, forbidden)
            }
            Switch(..) | Query(_) | Changes(_) | Optimize(_) | Vacuum(_) => {}
        }
        Some(())
    }
}
