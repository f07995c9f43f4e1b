//! The settings of a table's operations, from dictionaries to the library's builders.

use lakebed::{Column, Merge, Optimize, Read, When, Write, col};
use pyo3::prelude::*;

use crate::errors::{exception, invalid};
use crate::values::{self, as_of};

pub fn column(path: &[String]) -> Column {
    path[1..].iter().fold(col(&path[0]), Column::field)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Reading {
    filter: Option<String>,
    columns: Option<Vec<String>>,
    as_of: Option<values::When>,
    splits: Option<Vec<String>>,
}

impl Reading {
    pub fn apply(self, read: Read) -> PyResult<Read> {
        let (read, at) = (self.filter.into_iter().fold(read, Read::filter), as_of(self.as_of)?);
        let read = self.columns.into_iter().fold(read, Read::select).as_of(at);
        let Some(splits) = self.splits else { return Ok(read) };
        let lakebed::AsOf::Version(version) = at else {
            return Err(exception(invalid("splits need the version that they were planned on")));
        };
        let splits =
            splits.iter().map(|json| serde_json::from_str(json)).collect::<Result<Vec<_>, _>>();
        Ok(read.splits(version, splits.map_err(|error| exception(invalid(error)))?))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Writing {
    mode: String,
    partition_by: Option<Vec<String>>,
    cluster_by: Option<Vec<Vec<String>>>,
    sort_by: Vec<String>,
    buckets: Option<(u32, Vec<String>)>,
    properties: Vec<(String, String)>,
    description: Option<String>,
    dry_run: bool,
    options: Vec<(String, String)>,
}

impl Writing {
    pub fn apply(self, write: Write) -> lakebed::Result<Write> {
        let mut write = write.mode(self.mode.parse()?).sort_by(self.sort_by).dry_run(self.dry_run);
        write = self.partition_by.into_iter().fold(write, Write::partition_by);
        write = self.description.into_iter().fold(write, Write::description);
        write = self
            .cluster_by
            .iter()
            .fold(write, |write, paths| write.cluster_by(paths.iter().map(|path| column(path))));
        write =
            self.buckets.into_iter().fold(write, |write, (count, by)| write.bucket_by(count, by));
        write = self
            .properties
            .into_iter()
            .fold(write, |write, (key, value)| write.property(key, value));
        self.options.iter().try_fold(write, |write, (key, value)| write.option(key, value))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Merging {
    aliases: (String, String),
    keys: Option<Vec<String>>,
    condition: Option<String>,
    /// Each has its case, its action, its condition, and its assignments unless they are all.
    clauses: Vec<(String, String, Option<String>, Option<String>)>,
    merge_schema: bool,
    ignore_columns: Vec<String>,
    sequence_by: Option<String>,
    delete_when: Option<String>,
    scd2: bool,
    dry_run: bool,
    app: Option<(String, i64)>,
}

impl Merging {
    pub fn apply(self, merge: Merge) -> Merge {
        let mut merge =
            merge.aliases(self.aliases.0, self.aliases.1).merge_schema(self.merge_schema);
        merge = self.keys.into_iter().fold(merge.dry_run(self.dry_run), Merge::on);
        merge = self.condition.as_deref().into_iter().fold(merge, Merge::on_condition);
        merge = self.sequence_by.into_iter().fold(merge, Merge::sequence_by);
        merge = self.delete_when.as_deref().into_iter().fold(merge, Merge::delete_when);
        merge = self
            .app
            .into_iter()
            .fold(merge, |merge, (id, version)| merge.app_transaction(id, version));
        merge = if self.ignore_columns.is_empty() {
            merge
        } else {
            merge.ignore_columns(self.ignore_columns)
        };
        for (case, action, condition, assignments) in self.clauses {
            let when = match case.as_str() {
                "matched" => When::matched(),
                "notMatched" => When::not_matched(),
                _ => When::not_matched_by_source(),
            };
            let when = condition.into_iter().fold(when, When::and);
            merge = merge.when(match (action.as_str(), assignments) {
                ("update", Some(assignments)) => when.update(&assignments),
                ("update", None) => when.update_all(),
                ("insert", Some(assignments)) => when.insert(&assignments),
                ("insert", None) => when.insert_all(),
                _ => when.delete(),
            });
        }
        if self.scd2 { merge.scd2() } else { merge }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Optimizing {
    filters: Vec<String>,
    zorder_by: Vec<Vec<String>>,
    purge: bool,
    full: bool,
    unpartition: bool,
    target_size: Option<String>,
    dry_run: bool,
}

impl Optimizing {
    pub fn apply(self, optimize: Optimize) -> lakebed::Result<Optimize> {
        let optimize = optimize
            .purge(self.purge)
            .full(self.full)
            .unpartition(self.unpartition)
            .dry_run(self.dry_run);
        let size = self.target_size.as_deref().map(lakebed::parse_size).transpose()?;
        let optimize = size.into_iter().fold(optimize, Optimize::target_file_size);
        let optimize = optimize.zorder_by(self.zorder_by.iter().map(|path| column(path)));
        Ok(self.filters.into_iter().fold(optimize, Optimize::filter))
    }
}
