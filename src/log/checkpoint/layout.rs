//! The columns of the checkpoints that lakebed writes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use arrow::datatypes::{Field as ArrowField, Fields, SchemaRef};
use arrow::json::ReaderBuilder;

use crate::error::Result;
use crate::format::action::{Action, DataFile};
use crate::format::definition::Definition;
use crate::format::features::DELETION_VECTORS;
use crate::format::partition;
use crate::format::schema::{DataType, Field, Schema};
use crate::format::stats::NullCounts;
use crate::format::stats_json::{self, NUM_RECORDS, SECTIONS, Tree, section_covers};

/// Marks our own checkpoints. It names the layout, so it does not change with the crate's version.
pub(super) const CREATED_BY: &str = "lakebed version 1 (build checkpoint)";
pub(super) const STATS_PARSED: &str = "stats_parsed";
pub(super) const PARTITION_VALUES_PARSED: &str = "partitionValues_parsed";
/// Row groups are what readers work on in parallel, and pages what they read for one file.
pub(super) const ROW_GROUP_ROWS: usize = 65_536;
pub(super) const ROW_GROUP_BYTES: usize = 32 << 20;
pub(super) const PAGE_ROWS: usize = 2048;

fn structure<const N: usize>(fields: [(&str, DataType); N]) -> DataType {
    DataType::Struct(Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type))))
}

/// Which actions a file of a checkpoint has columns for.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Classic,
    V2,
    Sidecar,
}

/// The protocol's checkpoint schema, without the parsed columns.
fn actions_schema(part: Part) -> SchemaRef {
    use DataType::{Boolean, Integer, Long, String};
    let map = || DataType::map(String, String);
    let list = || DataType::array(String);
    let vector = || {
        structure([
            ("storageType", String),
            ("pathOrInlineDv", String),
            ("offset", Integer),
            ("sizeInBytes", Integer),
            ("cardinality", Long),
        ])
    };
    let add = structure([
        ("path", String),
        ("partitionValues", map()),
        ("size", Long),
        ("modificationTime", Long),
        ("dataChange", Boolean),
        ("stats", String),
        ("tags", map()),
        ("deletionVector", vector()),
        ("baseRowId", Long),
        ("defaultRowCommitVersion", Long),
        ("clusteringProvider", String),
    ]);
    let remove = structure([
        ("path", String),
        ("deletionTimestamp", Long),
        ("dataChange", Boolean),
        ("extendedFileMetadata", Boolean),
        ("partitionValues", map()),
        ("size", Long),
        ("deletionVector", vector()),
        ("baseRowId", Long),
        ("defaultRowCommitVersion", Long),
    ]);
    let metadata = structure([
        ("id", String),
        ("name", String),
        ("description", String),
        ("format", structure([("provider", String), ("options", map())])),
        ("schemaString", String),
        ("partitionColumns", list()),
        ("configuration", map()),
        ("createdTime", Long),
    ]);
    let protocol = structure([
        ("minReaderVersion", Integer),
        ("minWriterVersion", Integer),
        ("readerFeatures", list()),
        ("writerFeatures", list()),
    ]);
    let mut schema = Schema::new([
        Field::new("add", add),
        Field::new("remove", remove),
        Field::new("metaData", metadata),
        Field::new("protocol", protocol),
        Field::new("txn", structure([("appId", String), ("version", Long), ("lastUpdated", Long)])),
        Field::new(
            "domainMetadata",
            structure([("domain", String), ("configuration", String), ("removed", Boolean)]),
        ),
    ]);
    match part {
        Part::Classic => {}
        Part::Sidecar => schema.fields.truncate(2),
        Part::V2 => schema.fields.extend([
            Field::new("checkpointMetadata", structure([("version", Long), ("tags", map())])),
            Field::new(
                "sidecar",
                structure([
                    ("path", String),
                    ("sizeInBytes", Long),
                    ("modificationTime", Long),
                    ("tags", map()),
                ]),
            ),
        ]),
    }
    schema.to_arrow()
}

/// Checkpoint rows for `actions`, of which there must be some.
pub(super) fn rows(actions: &[Action], part: Part, definition: &Definition) -> Result<RecordBatch> {
    let mut decoder =
        ReaderBuilder::new(actions_schema(part)).with_batch_size(actions.len()).build_decoder()?;
    decoder.serialize(actions)?;
    let batch = decoder.flush()?.expect("there are actions");

    let absent = Arc::new(DataFile::default());
    let files: Vec<_> =
        actions.iter().map(|action| action.add.clone().unwrap_or_else(|| absent.clone())).collect();
    let properties = &definition.properties;
    let add = batch.column(0).as_struct();
    let mut columns: Vec<(&str, ArrayRef)> =
        add.column_names().into_iter().zip(add.columns().to_vec()).collect();
    columns.retain(|(name, _)| *name != "stats" || properties.checkpoint_stats_as_json);
    for (_, column) in columns.iter_mut().filter(|(name, _)| *name == "dataChange") {
        *column = Arc::new(BooleanArray::from(vec![false; actions.len()]));
    }
    if properties.checkpoint_stats_as_struct {
        if !definition.partition_fields.is_empty() {
            let values = partition::values_of(&files, &definition.partition_fields)?;
            let names = definition.partition_fields.iter().map(Field::stored_name);
            let values = struct_of(names.zip(values.into_parts().1).collect(), None)?;
            columns.push((PARTITION_VALUES_PARSED, Arc::new(values)));
        }
        columns.push((STATS_PARSED, parsed_stats(&files, definition)?));
    }
    let add: ArrayRef = Arc::new(struct_of(columns, add.nulls().cloned())?);

    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let columns = std::iter::once(add).chain(batch.columns()[1..].iter().cloned());
    Ok(RecordBatch::try_from_iter_with_nullable(
        names.zip(columns).map(|(name, column)| (name, column, true)),
    )?)
}

fn struct_of(
    columns: Vec<(&str, ArrayRef)>,
    nulls: Option<arrow::buffer::NullBuffer>,
) -> Result<StructArray> {
    let fields: Fields = columns
        .iter()
        .map(|(name, c)| ArrowField::new(*name, c.data_type().clone(), true))
        .collect();
    Ok(StructArray::try_new(
        fields,
        columns.into_iter().map(|(_, column)| column).collect(),
        nulls,
    )?)
}

fn parsed_stats(files: &[Arc<DataFile>], definition: &Definition) -> Result<ArrayRef> {
    fn assemble(tree: Tree<ArrayRef>) -> Result<ArrayRef> {
        match tree {
            Tree::Leaf(array) => Ok(array),
            Tree::Object(children) => {
                let columns =
                    children.into_iter().map(|(name, child)| Ok((name, assemble(child)?)));
                Ok(Arc::new(struct_of(columns.collect::<Result<_>>()?, None)?))
            }
        }
    }

    let leaves = &definition.stats_leaves;
    let stats = stats_json::parse(
        files.iter().map(|file| file.stats.as_deref()),
        leaves,
        NullCounts::Everywhere,
    );
    let mut tree = Tree::<ArrayRef>::new();
    tree.insert(NUM_RECORDS, &[], Arc::new(stats.num_records));
    if definition.protocol.lists_for_readers(DELETION_VECTORS) {
        let tight: BooleanArray =
            files.iter().map(|file| Some(!stats_json::has_wide_bounds(file))).collect();
        tree.insert(stats_json::TIGHT_BOUNDS, &[], Arc::new(tight));
    }
    for (leaf, column) in leaves.iter().zip(stats.columns) {
        let arrays =
            [column.min, column.max, Arc::new(column.null_count), Arc::new(column.nan_count)];
        for (section, array) in SECTIONS.into_iter().zip(arrays) {
            if section_covers(section, &leaf.data_type) {
                tree.insert(section, &leaf.stored_path, array);
            }
        }
    }
    assemble(tree)
}
