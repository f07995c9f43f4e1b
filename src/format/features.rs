//! The one table of Delta features: what each requires, and how much of it lakebed implements.

use std::collections::{BTreeMap, BTreeSet};

use super::action::Protocol;
use super::change_data;
use super::schema::{DataType, Schema};
use crate::error::{Error, Result};

const LISTING_READER_VERSION: i32 = 3;
const LISTING_WRITER_VERSION: i32 = 7;

/// The parts of a table's metadata that switch features on.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub schema: &'a Schema,
    pub properties: &'a BTreeMap<String, String>,
}

impl Settings<'_> {
    fn is_true(&self, property: &str) -> bool {
        self.properties.get(property).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    fn has_field_key(&self, prefix: &str) -> bool {
        self.schema.any_field(|field| field.metadata.keys().any(|key| key.starts_with(prefix)))
    }
}

/// How a write changes the table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Change {
    /// Adds files, or changes no row.
    Append,
    /// Deletes, updates or replaces rows.
    RemoveRows,
}

#[derive(Clone, Copy)]
enum Support {
    Yes,
    /// Only while the table does not use the feature.
    IfUnused,
    /// While the table uses the feature, only changes up to this kind.
    UpTo(Change),
    No,
}

struct Feature {
    name: &'static str,
    /// The writer version that implies the feature without listing it.
    legacy_writer_version: Option<i32>,
    /// `None` if only writers need to know of the feature.
    read: Option<Support>,
    write: Support,
    in_use: fn(Settings) -> bool,
}

impl Feature {
    const fn writer(name: &'static str, write: Support, in_use: fn(Settings) -> bool) -> Self {
        Self { name, legacy_writer_version: None, read: None, write, in_use }
    }

    const fn reader_writer(
        name: &'static str,
        both: Support,
        in_use: fn(Settings) -> bool,
    ) -> Self {
        Self { read: Some(both), ..Self::writer(name, both, in_use) }
    }

    const fn legacy(self, writer_version: i32) -> Self {
        Self { legacy_writer_version: Some(writer_version), ..self }
    }

    fn allows(&self, support: Support, change: Change, settings: Settings) -> bool {
        match support {
            Support::Yes => true,
            Support::IfUnused => !(self.in_use)(settings),
            Support::UpTo(most) => change <= most || !(self.in_use)(settings),
            Support::No => false,
        }
    }
}

const APPEND_ONLY: &str = "appendOnly";
const INVARIANTS: &str = "invariants";
pub(crate) const CHANGE_DATA_FEED: &str = "changeDataFeed";
pub(crate) const DELETION_VECTORS: &str = "deletionVectors";

/// A feature that is not here is refused, for reading if readers must know it and for writing.
static FEATURES: &[Feature] = {
    use Support::*;
    &[
        Feature::writer(APPEND_ONLY, UpTo(Change::Append), |s| s.is_true("delta.appendOnly"))
            .legacy(2),
        Feature::writer(INVARIANTS, IfUnused, |s| s.has_field_key("delta.invariants")).legacy(2),
        Feature::writer("checkConstraints", IfUnused, |s| {
            s.properties.keys().any(|key| key.starts_with("delta.constraints."))
        })
        .legacy(3),
        Feature::writer(CHANGE_DATA_FEED, Yes, |s| s.is_true(change_data::PROPERTY)).legacy(4),
        Feature::writer("generatedColumns", IfUnused, |s| {
            s.has_field_key("delta.generationExpression")
        })
        .legacy(4),
        Feature::reader_writer("columnMapping", IfUnused, |s| {
            s.properties
                .get("delta.columnMapping.mode")
                .is_some_and(|m| !m.eq_ignore_ascii_case("none"))
        })
        .legacy(5),
        Feature::writer("identityColumns", IfUnused, |s| s.has_field_key("delta.identity."))
            .legacy(6),
        Feature::writer("allowColumnDefaults", IfUnused, |s| s.has_field_key("CURRENT_DEFAULT")),
        Feature::writer("domainMetadata", Yes, |_| false),
        Feature::writer("inCommitTimestamp", IfUnused, |s| {
            s.is_true("delta.enableInCommitTimestamps")
        }),
        Feature::writer("rowTracking", No, |_| false),
        Feature::writer("clustering", No, |_| false),
        Feature::reader_writer("timestampNtz", Yes, |s| {
            s.schema.any_type(&|data_type| *data_type == DataType::TimestampNtz)
        }),
        Feature::reader_writer(DELETION_VECTORS, Yes, |s| s.is_true("delta.enableDeletionVectors")),
        Feature::reader_writer("vacuumProtocolCheck", Yes, |_| false),
        // A column of the type is refused when the schema is parsed.
        Feature::reader_writer("variantType", Yes, |_| false),
        Feature::reader_writer("typeWidening", IfUnused, |s| s.has_field_key("delta.typeChanges")),
        Feature::reader_writer("v2Checkpoint", No, |_| false),
    ]
};

fn find(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.name == name)
}

pub(crate) fn refusal(action: &str, feature: &str) -> Error {
    Error::unsupported(format!(
        "lakebed cannot {action} this table: it uses the Delta feature '{feature}', which is not \
         implemented"
    ))
}

impl Protocol {
    /// The features that writers must know: listed, or implied by the version.
    fn writer_feature_names(&self) -> BTreeSet<&str> {
        if self.min_writer_version >= LISTING_WRITER_VERSION {
            return self.writer_features.iter().flatten().map(String::as_str).collect();
        }
        let implied =
            |f: &&Feature| f.legacy_writer_version.is_some_and(|v| v <= self.min_writer_version);
        FEATURES.iter().filter(implied).map(|feature| feature.name).collect()
    }

    fn reader_feature_names(&self) -> BTreeSet<&str> {
        match self.min_reader_version {
            ..=1 => BTreeSet::new(),
            2 => BTreeSet::from(["columnMapping"]),
            _ => self.reader_features.iter().flatten().map(String::as_str).collect(),
        }
    }

    pub(crate) fn lists_for_readers(&self, feature: &str) -> bool {
        self.reader_feature_names().contains(feature)
    }

    pub(crate) fn check_read(&self, settings: Settings) -> Result<()> {
        if self.min_reader_version > LISTING_READER_VERSION {
            return Err(Error::unsupported(format!(
                "it needs Delta reader version {}; lakebed reads up to {LISTING_READER_VERSION}",
                self.min_reader_version
            )));
        }
        let readable =
            |f: &Feature| f.read.is_none_or(|read| f.allows(read, Change::Append, settings));
        match self.reader_feature_names().into_iter().find(|name| !find(name).is_some_and(readable))
        {
            Some(name) => Err(refusal("read", name)),
            None => Ok(()),
        }
    }

    /// Refuses a protocol with rules for the log that lakebed does not know. That is all that
    /// writing a checkpoint needs.
    pub(crate) fn check_known_to_writer(&self) -> Result<()> {
        if self.min_writer_version > LISTING_WRITER_VERSION {
            return Err(Error::unsupported(format!(
                "it needs Delta writer version {}; lakebed writes up to {LISTING_WRITER_VERSION}",
                self.min_writer_version
            )));
        }
        match self.writer_feature_names().into_iter().find(|name| find(name).is_none()) {
            Some(name) => Err(refusal("write to", name)),
            None => Ok(()),
        }
    }

    pub(crate) fn check_write(&self, settings: Settings, change: Change) -> Result<()> {
        self.check_known_to_writer()?;
        let mut features = self.writer_feature_names().into_iter().filter_map(find);
        match features.find(|feature| !feature.allows(feature.write, change, settings)) {
            Some(feature) if feature.name == APPEND_ONLY => Err(Error::invalid(
                "it is append-only (delta.appendOnly), so rows cannot be replaced or removed",
            )),

            Some(feature) => Err(refusal("write to", feature.name)),
            None => Ok(()),
        }
    }

    /// Whether the table has switched `feature` on, and its protocol allows for that.
    pub(crate) fn uses(&self, feature: &str, settings: Settings) -> bool {
        self.writer_feature_names().contains(feature)
            && find(feature).is_some_and(|feature| (feature.in_use)(settings))
    }

    /// The lowest protocol that has everything in `current` and everything that `settings` use.
    pub(crate) fn needed_for(settings: Settings, current: Option<&Protocol>) -> Protocol {
        let mut needed: Vec<_> = FEATURES.iter().filter(|f| (f.in_use)(settings)).collect();
        if settings.schema.any_field(|field| !field.nullable) {
            needed.extend(find(INVARIANTS));
        }
        let mut writer = current.map(Protocol::writer_feature_names).unwrap_or_default();
        let mut reader = current.map(Protocol::reader_feature_names).unwrap_or_default();
        if let Some(current) = current
            && needed.iter().all(|feature| writer.contains(feature.name))
        {
            return current.clone();
        }
        writer.extend(needed.iter().map(|feature| feature.name));
        reader.extend(needed.iter().filter(|f| f.read.is_some()).map(|feature| feature.name));

        let listed = current.is_some_and(|p| p.min_writer_version >= LISTING_WRITER_VERSION);
        let legacy_version = writer
            .iter()
            .try_fold(2, |highest, name| Some(find(name)?.legacy_writer_version?.max(highest)))
            .filter(|_| !listed);
        let list = |names: BTreeSet<&str>| Some(names.into_iter().map(str::to_owned).collect());
        match legacy_version {
            Some(min_writer_version) => Protocol {
                min_reader_version: if reader.is_empty() { 1 } else { 2 },
                min_writer_version,
                reader_features: None,
                writer_features: None,
            },
            None => Protocol {
                min_reader_version: if reader.is_empty() { 1 } else { LISTING_READER_VERSION },
                min_writer_version: LISTING_WRITER_VERSION,
                reader_features: if reader.is_empty() { None } else { list(reader) },
                writer_features: list(writer),
            },
        }
    }
}
