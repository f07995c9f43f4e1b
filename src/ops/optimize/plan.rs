//! Chooses the files to rewrite, and which of them go together.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parquet::schema::types::TypePtr;

use super::Request;
use crate::engine::file_reader::DataFileReader;
use crate::error::{Error, Result};
use crate::format::action::{DataFile, total_size};
use crate::format::buckets::Buckets;
use crate::format::clustering::Cube;
use crate::format::definition::Definition;
use crate::format::draft::Draft;
use crate::format::mapping::Mapping;
use crate::format::schema::{ColumnPath, DataType, Leaf, Schema, same_name};
use crate::format::stats::has_bounds;
use crate::format::{clustering, partition, stats_json};
use crate::log::snapshot::Snapshot;
use crate::ops::read::predicate_of;
use crate::storage::CONCURRENT_REQUESTS;

/// A file is worth rewriting for its deleted rows alone once they are over one in this many.
const ROWS_PER_DELETED: u64 = 20;
/// A bin holds this many new files' worth. It is what a concurrent change can waste.
const FILES_PER_BIN: u64 = 8;
/// Nor is more than this sorted at once.
const MAX_CUBE_BYTES: u64 = 100 << 30;
const MAX_ZORDER_COLUMNS: usize = 16;
/// After a write, a partition is compacted once it has this many files below this size.
const AUTOMATIC_FILES: usize = 50;
const AUTOMATIC_BYTES: u64 = 16 << 20;

type Files = Vec<Arc<DataFile>>;

/// How the rows of the new files are arranged.
#[derive(Clone, PartialEq)]
pub(super) struct Layout {
    /// None keeps them in the order that they were written in.
    pub columns: Vec<Leaf>,
    pub is_clustering: bool,
    pub target_bytes: u64,
}

impl Layout {
    pub fn of(request: &Request, table: &Definition) -> Result<Self> {
        let clustering = table.clustering.clone().unwrap_or_default();
        let target_bytes = request.target_bytes.unwrap_or(table.properties.target_file_bytes);
        if request.zorder_by.is_empty() {
            let is_clustering =
                !(clustering.is_empty() || request.is_purge || request.automatic.is_some());
            let columns = if is_clustering { clustering } else { Vec::new() };
            return Ok(Self { columns, is_clustering, target_bytes });
        }
        let refuse = |reason: String| Err(Error::invalid(format!("cannot z-order: {reason}")));
        if request.is_purge {
            return refuse("a purge keeps the rows in their order; run one after the other".into());
        }
        if !clustering.is_empty() {
            return refuse(
                "it is clustered; optimize it without columns, or change CLUSTER BY".into(),
            );
        }
        let columns = clustering::resolve(&request.zorder_by, &table.schema, MAX_ZORDER_COLUMNS)
            .map_err(|error| error.context("cannot z-order"))?;
        match columns
            .iter()
            .find(|leaf| !table.stats_leaves.contains(leaf))
            .map(|leaf| leaf.path.join("."))
        {
            Some(name) if table.partition_index(&name).is_some() => {
                refuse(format!("'{name}' is a partition column, so its values are apart already"))
            }
            Some(name) => refuse(format!(
                "'{name}' gets no statistics; add it to the property delta.dataSkippingStatsColumns"
            )),
            None => Ok(Self { columns, is_clustering: false, target_bytes }),
        }
    }
}

/// The definition that the new files are written for.
pub(super) fn outcome_of(request: &Request, snapshot: &Snapshot) -> Result<Arc<Definition>> {
    let table = snapshot.definition();
    if !request.unpartitions {
        return Ok(table.clone());
    }
    if table.partition_fields.is_empty() {
        return Err(Error::invalid("it has no partitions"));
    }
    if request.is_purge || !(request.filters.is_empty() && request.zorder_by.is_empty()) {
        return Err(Error::invalid("unpartitioning takes no filter, z-order or purge"));
    }
    let without_partitions = |clustering| {
        let mut draft = Draft::of(table);
        (draft.partition_columns, draft.clustering) = (Vec::new(), clustering);
        draft.finish(|| snapshot.storage().unique_id())
    };
    let flat = without_partitions(None)?;
    let can_cluster = |path: &ColumnPath| {
        flat.stats_leaves.iter().any(|leaf| leaf.path == *path && has_bounds(&leaf.data_type))
    };
    let paths = table.partition_fields.iter().map(|field| vec![field.name.clone()]);
    let paths: Vec<_> = paths.filter(can_cluster).take(clustering::MAX_COLUMNS).collect();
    let stays_flat = paths.is_empty() || Buckets::of(table)?.is_some();
    Ok(Arc::new(if stays_flat { flat } else { without_partitions(Some(paths))? }))
}

fn has_many_deleted(file: &DataFile) -> bool {
    file.deletion_vector.as_ref().is_some_and(|vector| {
        stats_json::num_records(file)
            .is_none_or(|rows| vector.cardinality * ROWS_PER_DELETED > rows)
    })
}

/// Consecutive files, up to `limit` bytes at a time.
fn bins(files: Files, limit: u64) -> Vec<Files> {
    let (mut bins, mut size) = (Vec::<Files>::new(), 0);
    for file in files {
        size += file.size;
        match bins.last_mut() {
            Some(bin) if size <= limit => bin.push(file),
            _ => {
                size = file.size;
                bins.push(vec![file]);
            }
        }
    }
    bins
}

/// Each group of files that is to be rewritten as one, leaving out those that `is_done`.
pub(super) async fn groups(
    snapshot: &Snapshot,
    request: &Request,
    layout: &Layout,
    is_done: impl Fn(&DataFile) -> bool,
) -> Result<Vec<Files>> {
    let predicate = match &request.automatic {
        Some(partitions) => partitions.clone(),
        None => predicate_of(snapshot, &request.filters)?,
    };
    let mut files = snapshot.scan().filter(predicate).plan().await?.files();
    files.retain(|file| !is_done(file));
    if request.is_purge && !request.is_full {
        files = holding_remains(snapshot, files).await?;
    }
    let table = snapshot.definition();
    let buckets = Buckets::of(table).ok().flatten().filter(|_| layout.columns.is_empty());
    let mut partitions = BTreeMap::<_, Files>::new();
    for (key, file) in partition::keys_of(&files, &table.partition_fields)?.into_iter().zip(files) {
        let bucket = buckets.as_ref().and_then(|buckets| buckets.of_file(&file));
        partitions.entry((key, bucket)).or_default().push(file);
    }
    if request.unpartitions {
        return Ok(bins(partitions.into_values().flatten().collect(), MAX_CUBE_BYTES));
    }
    let choose = |files| match (layout.columns.is_empty(), request.is_full) {
        (true, _) => packed(files, request, layout.target_bytes),
        (false, true) => bins(files, MAX_CUBE_BYTES),
        (false, false) => bins(to_order(files, layout), MAX_CUBE_BYTES),
    };
    Ok(partitions.into_values().flat_map(choose).collect())
}

fn packed(mut files: Files, request: &Request, target_bytes: u64) -> Vec<Files> {
    let limit = target_bytes.saturating_mul(FILES_PER_BIN);
    if request.is_full || request.is_purge {
        return bins(files, limit);
    }
    if request.automatic.is_some() {
        let small = AUTOMATIC_BYTES.min(target_bytes / 2);
        files.retain(|file| file.size < small && file.clustering_provider.is_none());
        return if files.len() < AUTOMATIC_FILES { Vec::new() } else { bins(files, limit) };
    }
    files.retain(|file| file.size < target_bytes / 2 || has_many_deleted(file));
    let mut bins = bins(files, limit);
    bins.retain(|bin| bin.len() > 1 || has_many_deleted(&bin[0]));
    bins
}

/// The files to sort, which are none if all of them were sorted before.
fn to_order(files: Files, layout: &Layout) -> Files {
    let (mut new, mut cubes) = (Files::new(), BTreeMap::<String, Files>::new());
    for file in files {
        match Cube::of(&file).filter(|_| !has_many_deleted(&file)) {
            Some(cube) if cube.is_by(&layout.columns) => {
                cubes.entry(cube.id).or_default().push(file)
            }
            // As in Spark, only a full run undoes an earlier clustering.
            Some(_) if layout.is_clustering && file.clustering_provider.is_some() => {}
            _ => new.push(file),
        }
    }
    let mut cubes: Vec<_> = cubes.into_values().collect();
    if !layout.is_clustering {
        cubes.retain(|cube| total_size(cube) < MAX_CUBE_BYTES / 2);
        return if new.is_empty() && cubes.len() < 2 {
            new
        } else {
            [cubes.concat(), new].concat()
        };
    }
    // Taking in only cubes of a like size keeps both their number and the rewriting logarithmic.
    cubes.sort_by_key(|cube| total_size(cube));
    for cube in cubes {
        if new.is_empty()
            || total_size(&cube)
                > layout.target_bytes.max(2 * total_size(&new)).min(MAX_CUBE_BYTES / 2)
        {
            break;
        }
        new.extend(cube);
    }
    new
}

/// The files with deleted rows or dropped columns.
async fn holding_remains(snapshot: &Snapshot, files: Files) -> Result<Files> {
    let table = snapshot.definition();
    let stored = &table.with_row_tracking().schema;
    let check = |file: Arc<DataFile>| async move {
        if file.deletion_vector.is_some() || table.mapping == Mapping::None {
            return Ok(file.deletion_vector.is_some().then_some(file));
        }
        let footer = DataFileReader::of(snapshot.storage(), &file)?.footer().await?;
        let columns = footer.file_metadata().schema().get_fields();
        Ok::<_, Error>(has_dropped(columns, stored, table.mapping).then_some(file))
    };
    let checked = stream::iter(files).map(check).buffered(CONCURRENT_REQUESTS).boxed();
    Ok(checked.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

fn has_dropped(columns: &[TypePtr], schema: &Schema, mapping: Mapping) -> bool {
    columns.iter().any(|column| {
        let info = column.get_basic_info();
        let field = schema.fields.iter().find(|field| match field.id() {
            Some(id) if mapping == Mapping::Id && info.has_id() => {
                i64::from(id) == i64::from(info.id())
            }
            _ => same_name(field.stored_name(), column.name()),
        });
        field.is_none_or(|field| has_dropped_within(column, &field.data_type, mapping))
    })
}

fn has_dropped_within(column: &TypePtr, data_type: &DataType, mapping: Mapping) -> bool {
    // A list or a map has a repeated group between it and its parts.
    let part = |position: usize, of: &DataType| {
        let repeated = column.get_fields().first().filter(|repeated| repeated.is_group());
        let part = repeated.and_then(|repeated| repeated.get_fields().get(position));
        part.is_some_and(|part| has_dropped_within(part, of, mapping))
    };
    match data_type {
        _ if !column.is_group() => false,
        DataType::Struct(fields) => has_dropped(column.get_fields(), fields, mapping),
        DataType::Array { element, .. } => part(0, element),
        DataType::Map { key, value, .. } => part(0, key) || part(1, value),
        _ => false,
    }
}
