//! What a table's protocol lets lakebed do, and the lowest protocol for a set of features.

use std::collections::BTreeSet;

use super::action::Protocol;
use super::features::{
    APPEND_ONLY, COLUMN_MAPPING, Change, FEATURES, Feature, INVARIANTS, Settings, Writes, find,
};
use crate::error::{Error, Result};

const MAPPING_READER_VERSION: i32 = 2;
pub(super) const LISTING_READER_VERSION: i32 = 3;
pub(super) const LISTING_WRITER_VERSION: i32 = 7;

fn refusal(action: &str, feature: &str) -> Error {
    let reason = if feature.starts_with("catalog") || feature.starts_with("coordinatedCommits") {
        "so a catalog holds its commits; go through an engine that talks to that catalog"
    } else if feature.starts_with("iceberg") {
        "so a write must also keep it readable as Iceberg, which lakebed does not do"
    } else {
        "which is not implemented"
    };
    Error::unsupported(format!(
        "lakebed cannot {action} this table: it uses the Delta feature '{feature}', {reason}"
    ))
}

/// What a user asks of the protocol, beyond what the table's settings need.
#[derive(Default)]
pub(super) struct Wishes {
    pub features: Vec<&'static str>,
    pub reader_version: i32,
    pub writer_version: i32,
}

impl Protocol {
    /// The features that writers must know: listed, or implied by the version.
    fn writer_feature_names(&self) -> BTreeSet<&str> {
        if self.min_writer_version >= LISTING_WRITER_VERSION {
            return self.writer_features.iter().flatten().map(String::as_str).collect();
        }
        let implied = |f: &&Feature| {
            f.legacy_writer_version.is_some_and(|version| version <= self.min_writer_version)
                && (!f.binds_readers || self.min_reader_version >= MAPPING_READER_VERSION)
        };
        FEATURES.iter().filter(implied).map(|feature| feature.name).collect()
    }

    fn reader_feature_names(&self) -> BTreeSet<&str> {
        match self.min_reader_version {
            ..MAPPING_READER_VERSION => BTreeSet::new(),
            MAPPING_READER_VERSION => BTreeSet::from([COLUMN_MAPPING]),
            _ => self.reader_features.iter().flatten().map(String::as_str).collect(),
        }
    }

    pub(crate) fn lists_for_readers(&self, feature: &str) -> bool {
        self.reader_feature_names().contains(feature)
    }

    /// Whether writers must know `feature`, which the table may or may not have switched on.
    pub(crate) fn supports(&self, feature: &str) -> bool {
        self.writer_feature_names().into_iter().filter_map(find).any(|known| known.name == feature)
    }

    pub(crate) fn check_read(&self) -> Result<()> {
        if self.min_reader_version > LISTING_READER_VERSION {
            return Err(Error::unsupported(format!(
                "it needs Delta reader version {}; lakebed reads up to {LISTING_READER_VERSION}",
                self.min_reader_version
            )));
        }
        match self.reader_feature_names().into_iter().find(|name| find(name).is_none()) {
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

    pub(super) fn check_write(&self, settings: Settings, change: Change) -> Result<()> {
        self.check_known_to_writer()?;
        let is_obstacle = |feature: &&Feature| match feature.writes {
            Writes::Yes => false,
            Writes::IfUnused => (feature.in_use)(settings),
            Writes::No => true,
        };
        if let Some(feature) =
            self.writer_feature_names().into_iter().filter_map(find).find(is_obstacle)
        {
            return Err(refusal("write to", feature.name));
        }
        if change == Change::RemoveRows && self.uses(APPEND_ONLY, settings) {
            return Err(Error::invalid(
                "it is append-only, so rows cannot be replaced or removed; to allow that, set the property delta.appendOnly to false",
            ));
        }
        Ok(())
    }

    /// Whether the table has switched `feature` on, and its protocol allows for that.
    pub(super) fn uses(&self, feature: &str, settings: Settings) -> bool {
        find(feature).is_some_and(|feature| (feature.in_use)(settings)) && self.supports(feature)
    }

    /// The lowest protocol that has everything in `current` and `wishes`, and all that `settings` use.
    pub(super) fn needed_for(
        settings: Settings,
        current: Option<&Protocol>,
        wishes: &Wishes,
    ) -> Protocol {
        let is_needed = |f: &&Feature| (f.in_use)(settings) || wishes.features.contains(&f.name);
        let mut needed: Vec<_> = FEATURES.iter().filter(is_needed).collect();
        needed.extend(needed.clone().iter().filter_map(|feature| find(feature.requires?)));
        if settings.schema.all_fields().iter().any(|field| !field.nullable) {
            needed.extend(find(INVARIANTS));
        }
        needed.retain(|feature| !current.is_some_and(|current| current.supports(feature.name)));
        let (reader_floor, writer_floor) =
            current.map_or((1, 2), |p| (p.min_reader_version, p.min_writer_version));
        if let Some(current) = current.filter(|_| needed.is_empty())
            && wishes.reader_version <= reader_floor
            && wishes.writer_version <= writer_floor
        {
            return current.clone();
        }

        let mut writer = current.map(Protocol::writer_feature_names).unwrap_or_default();
        let mut reader = current.map(Protocol::reader_feature_names).unwrap_or_default();
        writer.extend(needed.iter().map(|feature| feature.name));
        reader.extend(needed.iter().filter(|f| f.binds_readers).map(|feature| feature.name));
        let reader_version = |name: &&str| match *name == COLUMN_MAPPING {
            true => MAPPING_READER_VERSION,
            false => LISTING_READER_VERSION,
        };
        let min_reader_version = reader
            .iter()
            .map(reader_version)
            .fold(reader_floor.max(wishes.reader_version), i32::max);
        let writer_version = |name: &&str| {
            let legacy = find(name).and_then(|feature| feature.legacy_writer_version);
            legacy
                .filter(|_| min_reader_version < LISTING_READER_VERSION)
                .unwrap_or(LISTING_WRITER_VERSION)
        };
        let writer_floor = match min_reader_version {
            LISTING_READER_VERSION => LISTING_WRITER_VERSION,
            _ => writer_floor.max(wishes.writer_version),
        };
        let min_writer_version = writer.iter().map(writer_version).fold(writer_floor, i32::max);
        writer.extend(&reader);
        let list = |names: BTreeSet<&str>| names.into_iter().map(str::to_owned).collect();
        Protocol {
            min_reader_version,
            min_writer_version,
            reader_features: (min_reader_version == LISTING_READER_VERSION).then(|| list(reader)),
            writer_features: (min_writer_version == LISTING_WRITER_VERSION).then(|| list(writer)),
        }
    }
}
