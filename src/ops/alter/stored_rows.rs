//! The part of ALTER TABLE that depends on the rows: new constraints, NOT NULL and identity counters.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::alteration::{Alteration, ColumnChange};
use crate::commit::staged::Staged;
use crate::engine::file_scan::FileScan;
use crate::error::{Error, Result};
use crate::format::cast::{Rejection, Strings, check_not_null, convert};
use crate::format::definition::Definition;
use crate::format::schema::same_name;
use crate::log::file_rows::FileRows;
use crate::log::snapshot::Snapshot;
use crate::ops::rules::identity::Counter;
use crate::ops::rules::rule::{Columns, Rule};
use crate::scan::predicate::Predicate;
use crate::storage::task;

/// What each row is put through. Columns are given by their positions in `table`.
struct Inspection {
    table: Arc<Definition>,
    constraints: Vec<Rule>,
    not_null: Vec<usize>,
    counters: Vec<(usize, Counter)>,
    columns: Vec<usize>,
}

/// Refuses `staged` if a row of `snapshot` breaks its new definition.
pub(super) async fn check(
    snapshot: &Snapshot,
    alterations: &[Alteration],
    staged: &mut Staged,
) -> Result<()> {
    let inspection =
        Arc::new(Inspection::new(snapshot.definition(), &staged.definition, alterations)?);
    if inspection.columns.is_empty() && inspection.constraints.is_empty() {
        return Ok(());
    }
    let files = staged.read(snapshot, Predicate::Constant(true)).await?.files();
    let (storage, relaxed) = (snapshot.storage().clone(), Arc::new(staged.definition.relaxed()?));
    let inspect = |file| {
        let (storage, relaxed, inspection) = (storage.clone(), relaxed.clone(), inspection.clone());
        task::spawn(async move {
            let names =
                inspection.columns.iter().map(|&at| relaxed.schema.fields[at].name.as_str());
            let mut batches =
                FileScan::new(&storage, &relaxed, vec![FileRows::live(file)], names.collect())
                    .in_order()
                    .await?;
            while let Some(batch) = batches.try_next().await? {
                inspection.inspect(&batch).map_err(|rejection| match rejection.row {
                    Some(_) => Error::invalid(format!(
                        "in a stored row, {}; change or delete such rows first",
                        rejection.error
                    )),
                    None => rejection.error,
                })?;
            }
            Ok(())
        })
    };
    stream::iter(files).map(inspect).buffered(task::cores()).boxed().try_collect::<()>().await?;
    let counted: Vec<_> = inspection
        .counters
        .iter()
        .filter_map(|(at, counter)| Some((*at, counter.last()?)))
        .collect();
    if !counted.is_empty() {
        staged.definition = Arc::new(staged.definition.with_last_identities(&counted)?);
    }
    Ok(())
}

impl Inspection {
    fn new(
        before: &Definition,
        after: &Arc<Definition>,
        alterations: &[Alteration],
    ) -> Result<Self> {
        // A constraint that is dropped and added again may be about other values by then.
        let is_added = |name: &str| {
            alterations.iter().any(|a| matches!(a, Alteration::AddConstraint { name: added, .. } if same_name(added, name)))
        };
        let new = after
            .constraints()
            .filter(|one| is_added(one.0) || !before.constraints().any(|old| old == *one));
        let constraints: Vec<_> = new
            .map(|(name, sql)| Rule::constraint(name, sql, &after.schema))
            .collect::<Result<_>>()?;
        let has = |is_it: fn(&ColumnChange) -> bool| {
            alterations.iter().any(|a| matches!(a, Alteration::Column(_, change) if is_it(change)))
        };
        let (mut not_null, mut counters) = (Vec::new(), Vec::new());
        for (position, field) in after.schema.fields.iter().enumerate() {
            let is_as_before = || before.schema.fields.contains(field);
            if has(|change| matches!(change, ColumnChange::Nullable(false)))
                && *field != field.relaxed()
                && !is_as_before()
            {
                not_null.push(position);
            }
            let counter = Counter::of(field)
                .filter(|_| has(|change| matches!(change, ColumnChange::SyncIdentity)));
            counters.extend(counter.map(|counter| (position, counter)));
        }
        let is_read = |position: &usize| {
            not_null.contains(position)
                || counters.iter().any(|(at, _)| at == position)
                || constraints.iter().any(|rule| rule.inputs().contains(position))
        };
        let columns = (0..after.schema.fields.len()).filter(is_read).collect();
        Ok(Self { table: after.clone(), constraints, not_null, counters, columns })
    }

    fn inspect(&self, batch: &RecordBatch) -> Result<(), Rejection> {
        let mut columns: Columns = vec![None; self.table.schema.fields.len()];
        self.columns
            .iter()
            .zip(batch.columns())
            .for_each(|(&at, values)| columns[at] = Some(values.clone()));
        let values = |position: usize| columns[position].as_ref().expect("it was read");
        for &position in &self.not_null {
            let field = &self.table.schema.fields[position];
            if field.data_type.is_nested() {
                convert(values(position), &field.data_type, &field.name, Strings::Keep)?;
            }
            if !field.nullable {
                check_not_null(values(position), None, &field.name)?;
            }
        }
        self.counters.iter().for_each(|(position, counter)| counter.skip(values(*position)));
        self.constraints.iter().try_for_each(|rule| rule.check(&columns, batch.num_rows()))
    }
}
