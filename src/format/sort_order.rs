//! The tag by which the files of a sorted write tell their order.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::action::DataFile;
use super::definition::Definition;
use super::schema::Field;

const TAG: &str = "lakebed.sorted";

#[derive(Serialize, Deserialize)]
struct Sorted {
    /// Stored names. Each is ascending, with NULLs first.
    by: Vec<String>,
    /// Shared by the files of one write, whose rows are in order from one position to the next.
    run: String,
    position: usize,
}

/// A float is left out, as a NaN may be stored as another one than it was sorted as.
fn stored_name(table: &Definition, column: &str) -> Option<String> {
    let is_orderly = |field: &&Field| !field.data_type.is_float() && !field.data_type.is_nested();
    Some(table.data_schema.field(column).filter(is_orderly)?.stored_name().to_owned())
}

/// `files` hold rows in the order of `columns`, unless the writer had to deal those out.
pub(crate) fn mark(
    files: &mut [Arc<DataFile>],
    columns: &[String],
    table: &Definition,
    run: impl FnOnce() -> uuid::Uuid,
) {
    let by: Vec<_> = columns.iter().map_while(|column| stored_name(table, column)).collect();
    if by.is_empty()
        || !table.partition_fields.is_empty()
        || table.properties.bucket_count.is_some()
    {
        return;
    }
    let mut sorted = Sorted { by, run: run().to_string(), position: 0 };
    for file in files {
        let tag = serde_json::to_string(&sorted).ok();
        Arc::make_mut(file).tags.get_or_insert_default().insert(TAG.into(), tag);
        sorted.position += 1;
    }
}

/// The positions of `files`, in runs that are each in the order of `columns`, if all are in one.
pub(crate) fn runs<'a>(
    files: impl Iterator<Item = &'a DataFile>,
    columns: &[String],
    table: &Definition,
) -> Option<Vec<Vec<usize>>> {
    let by: Vec<_> =
        columns.iter().map(|column| stored_name(table, column)).collect::<Option<_>>()?;
    let mut runs = BTreeMap::<String, BTreeMap<usize, usize>>::new();
    for (at, file) in files.enumerate() {
        let sorted: Sorted = serde_json::from_str(file.tags.as_ref()?.get(TAG)?.as_ref()?).ok()?;
        let is_repeated = runs.entry(sorted.run).or_default().insert(sorted.position, at).is_some();
        if is_repeated || !sorted.by.starts_with(&by) {
            return None;
        }
    }
    Some(runs.into_values().map(|run| run.into_values().collect()).collect())
}
