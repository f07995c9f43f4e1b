//! The one table of Delta features: what switches each on, and how much of it lakebed implements.

use std::collections::BTreeMap;

use super::mapping::Mapping;
use super::schema::{DataType, Schema};
use super::{change_data, column_rules, properties, row_tracking, widening};

/// The parts of a table's metadata that switch features on.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub schema: &'a Schema,
    pub properties: &'a BTreeMap<String, String>,
}

impl Settings<'_> {
    fn is(&self, property: &str, value: &str) -> bool {
        self.properties.get(property).is_some_and(|stored| stored.eq_ignore_ascii_case(value))
    }

    pub fn is_true(&self, property: &str) -> bool {
        self.is(property, "true")
    }

    fn has_field_key(&self, key: &str) -> bool {
        self.schema.all_fields().iter().any(|field| field.metadata.contains_key(key))
    }

    fn has_type(&self, wanted: DataType) -> bool {
        self.schema.any_type(&|data_type| *data_type == wanted)
    }
}

/// How a write changes the table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Adds files, or changes no row.
    Append,
    /// Deletes, updates or replaces rows.
    RemoveRows,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writes {
    Yes,
    /// Only while the table does not use the feature.
    IfUnused,
    No,
}

pub(super) struct Feature {
    pub name: &'static str,
    /// The writer version that implies the feature without listing it.
    pub legacy_writer_version: Option<i32>,
    pub binds_readers: bool,
    pub writes: Writes,
    pub requires: Option<&'static str>,
    /// Whether `name-preview` means the same.
    had_preview: bool,
    pub in_use: fn(Settings) -> bool,
}

impl Feature {
    const fn writer(name: &'static str, in_use: fn(Settings) -> bool) -> Self {
        Self {
            name,
            legacy_writer_version: None,
            binds_readers: false,
            writes: Writes::Yes,
            requires: None,
            had_preview: false,
            in_use,
        }
    }

    const fn reader_writer(name: &'static str, in_use: fn(Settings) -> bool) -> Self {
        Self { binds_readers: true, ..Self::writer(name, in_use) }
    }

    const fn legacy(self, writer_version: i32) -> Self {
        Self { legacy_writer_version: Some(writer_version), ..self }
    }

    const fn requiring(self, other: &'static str) -> Self {
        Self { requires: Some(other), ..self }
    }

    const fn previewed(self) -> Self {
        Self { had_preview: true, ..self }
    }

    const fn writing(self, writes: Writes) -> Self {
        Self { writes, ..self }
    }
}

pub(super) const APPEND_ONLY: &str = "appendOnly";
pub(super) const INVARIANTS: &str = "invariants";
pub(crate) const CHANGE_DATA_FEED: &str = "changeDataFeed";
pub(crate) const CHECKPOINT_PROTECTION: &str = "checkpointProtection";
pub(super) const CLUSTERING: &str = "clustering";
pub(super) const COLUMN_MAPPING: &str = "columnMapping";
pub(crate) const DELETION_VECTORS: &str = "deletionVectors";
pub(crate) const DOMAIN_METADATA: &str = "domainMetadata";
pub(crate) const IN_COMMIT_TIMESTAMP: &str = "inCommitTimestamp";
pub(super) const MATERIALIZE_PARTITION_COLUMNS: &str = "materializePartitionColumns";
pub(crate) const ROW_TRACKING: &str = "rowTracking";
pub(crate) const V2_CHECKPOINT: &str = "v2Checkpoint";

/// A feature that is not here is refused, for reading if readers must know it and for writing.
pub(super) static FEATURES: &[Feature] = &[
    Feature::writer(APPEND_ONLY, |s| s.is_true("delta.appendOnly")).legacy(2),
    Feature::writer(INVARIANTS, |s| s.has_field_key(column_rules::INVARIANTS)).legacy(2),
    Feature::writer("checkConstraints", |s| {
        s.properties.keys().any(|key| key.starts_with(column_rules::CONSTRAINT_PREFIX))
    })
    .legacy(3),
    Feature::writer(CHANGE_DATA_FEED, |s| s.is_true(change_data::PROPERTY)).legacy(4),
    Feature::writer("generatedColumns", |s| s.has_field_key(column_rules::GENERATION_EXPRESSION))
        .legacy(4),
    Feature::reader_writer(COLUMN_MAPPING, |s| {
        Mapping::of(s.properties).is_ok_and(|mode| mode != Mapping::None)
    })
    .legacy(5),
    Feature::writer("identityColumns", |s| s.has_field_key(column_rules::IDENTITY_START)).legacy(6),
    Feature::writer("allowColumnDefaults", |s| s.has_field_key(column_rules::DEFAULT)),
    Feature::writer(DOMAIN_METADATA, |_| false),
    Feature::writer(IN_COMMIT_TIMESTAMP, |s| s.is_true(properties::IN_COMMIT_TIMESTAMPS)),
    Feature::writer(ROW_TRACKING, |s| s.is_true(row_tracking::PROPERTY)).requiring(DOMAIN_METADATA),
    Feature::writer(CLUSTERING, |_| false).requiring(DOMAIN_METADATA),
    Feature::writer(CHECKPOINT_PROTECTION, |_| false),
    Feature::writer(MATERIALIZE_PARTITION_COLUMNS, |_| false),
    // Under a collation, other rows would meet a statement's conditions.
    Feature::writer("collations", |s| s.has_field_key("__COLLATIONS"))
        .previewed()
        .writing(Writes::IfUnused),
    Feature::writer("icebergCompatV1", |_| false).writing(Writes::No),
    Feature::writer("icebergCompatV2", |_| false).writing(Writes::No),
    Feature::reader_writer("timestampNtz", |s| s.has_type(DataType::TimestampNtz)),
    Feature::reader_writer(DELETION_VECTORS, |s| s.is_true("delta.enableDeletionVectors")),
    Feature::reader_writer("vacuumProtocolCheck", |_| false),
    Feature::reader_writer("variantType", |s| s.has_type(DataType::Variant)).previewed(),
    Feature::reader_writer("variantShredding", |s| s.is_true("delta.enableVariantShredding"))
        .requiring("variantType")
        .previewed(),
    Feature::reader_writer("typeWidening", |s| {
        s.is_true(widening::PROPERTY) || s.has_field_key(widening::TYPE_CHANGES)
    })
    .previewed(),
    Feature::reader_writer(V2_CHECKPOINT, |s| s.is("delta.checkpointPolicy", "v2")),
];

pub(super) fn find(name: &str) -> Option<&'static Feature> {
    let previewed = name.strip_suffix("-preview");
    FEATURES.iter().find(|f| f.name == name || (f.had_preview && previewed == Some(f.name)))
}

#[cfg(feature = "engine")]
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    FEATURES.iter().map(|feature| feature.name)
}
