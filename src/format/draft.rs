//! A table's definition while it is being created or changed.

use uuid::Uuid;

use super::action::{Metadata, Protocol};
use super::column_rules::{self, CONSTRAINT_PREFIX};
use super::definition::Definition;
use super::features::{self, CHANGE_DATA_FEED, CLUSTERING, Settings, Writes};
use super::mapping::{self, Mapping};
use super::properties::{self, BLOOM_COLUMNS, STATS_COLUMNS};
use super::protocol::{LISTING_READER_VERSION, LISTING_WRITER_VERSION, Wishes};
use super::schema::{ColumnPath, DataType, Field, Schema, fold_case};
use super::{buckets, change_data, clustering, row_tracking, widening};
#[cfg(feature = "engine")]
use super::{
    property_values::{column_list, parse_column_list},
    schema::overlap,
};
use crate::error::{Error, Result};

const FEATURE_PREFIX: &str = "delta.feature.";

pub(crate) struct Draft {
    pub schema: Schema,
    pub partition_columns: Vec<String>,
    pub clustering: Option<Vec<ColumnPath>>,
    pub metadata: Metadata,
    /// `None` for a new table.
    protocol: Option<Protocol>,
    wishes: Wishes,
    /// The columns and fields that had no type already.
    void_columns: Vec<String>,
    /// The types that the columns had to begin with.
    types: Vec<DataType>,
}

impl Draft {
    /// A new table. `schema` may come from another, whose history does not carry over.
    pub fn new(id: Uuid, now_ms: i64, mut schema: Schema) -> Self {
        forget_history(&mut schema);
        Self {
            schema,
            partition_columns: Vec::new(),
            clustering: None,
            metadata: Metadata {
                id: id.to_string(),
                created_time: Some(now_ms),
                ..Metadata::default()
            },
            protocol: None,
            wishes: Wishes::default(),
            void_columns: Vec::new(),
            types: Vec::new(),
        }
    }

    pub fn of(table: &Definition) -> Self {
        let voids =
            table.schema.leaves().into_iter().filter(|leaf| leaf.data_type == DataType::Void);
        let mut metadata = table.metadata.clone();
        if table.mapping == Mapping::None
            && Mapping::of(&metadata.configuration).ok() != Some(Mapping::None)
        {
            // The protocol made it void, and raising the protocol must not bring it to life.
            metadata.configuration.remove(mapping::MODE);
        }
        Self {
            schema: table.schema.clone(),
            partition_columns: table.partition_columns(),
            clustering: (table.clustering.as_ref())
                .map(|leaves| leaves.iter().map(|leaf| leaf.path.clone()).collect()),
            metadata,
            protocol: Some(table.protocol.clone()),
            wishes: Wishes::default(),
            void_columns: voids.map(|leaf| leaf.path.join(".")).collect(),
            types: table.schema.fields.iter().map(|field| field.data_type.clone()).collect(),
        }
    }

    /// Replaces the columns of a table that loses all its rows.
    pub fn replace_schema(&mut self, mut schema: Schema) {
        forget_history(&mut schema);
        mapping::carry_over(&self.schema, &mut schema);
        self.schema = schema;
        self.metadata.configuration.retain(|key, _| {
            ![buckets::COLUMNS, buckets::COUNT, BLOOM_COLUMNS].contains(&key.as_str())
        });
    }

    /// Forgets all that a table which is created anew in its place would not have.
    #[cfg(feature = "engine")]
    pub fn start_over(&mut self) {
        self.metadata.configuration.retain(|key, _| properties::outlives_replacement(key));
        self.metadata.description = None;
        self.clustering = None;
    }

    pub fn mapping(&self) -> Mapping {
        Mapping::of(&self.metadata.configuration).unwrap_or_default()
    }

    pub fn set_property(&mut self, key: &str, value: &str) -> Result<()> {
        let lower = key.to_ascii_lowercase();
        let version = |highest: i32| {
            let version = value.parse().ok().filter(|version| (1..=highest).contains(version));
            version.ok_or_else(|| {
                Error::invalid(format!("property '{key}' must be 1 to {highest}, not '{value}'"))
            })
        };
        if lower == "delta.minreaderversion" {
            self.wishes.reader_version = version(LISTING_READER_VERSION)?;
        } else if lower == "delta.minwriterversion" {
            self.wishes.writer_version = version(LISTING_WRITER_VERSION)?;
        } else if lower.starts_with(FEATURE_PREFIX) {
            self.wish_for(&key[FEATURE_PREFIX.len()..], value)?;
        } else if lower.starts_with(CONSTRAINT_PREFIX) {
            self.metadata.configuration.insert(fold_case(key), value.to_owned());
        } else {
            let key = properties::check(key, value)?;
            if key == mapping::MODE {
                self.switch_mapping(Mapping::parse(value).unwrap_or_default())?;
            }
            self.metadata.configuration.insert(key, value.to_owned());
        }
        Ok(())
    }

    /// Gives false if the table does not have it. Only the user's own keys depend on letter case.
    #[cfg(feature = "engine")]
    pub fn unset_property(&mut self, key: &str) -> Result<bool> {
        properties::check_not_internal(key)?;
        if key.eq_ignore_ascii_case(mapping::MODE) {
            self.switch_mapping(Mapping::None)?;
        }
        let is_it = |stored: &String| {
            stored == key
                || (stored.eq_ignore_ascii_case(key)
                    && (stored.starts_with("delta.") || stored.starts_with("lakebed.")))
        };
        Ok(self.metadata.configuration.extract_if(.., |stored, _| is_it(stored)).count() > 0)
    }

    fn wish_for(&mut self, name: &str, value: &str) -> Result<()> {
        let writable =
            || features::FEATURES.iter().filter(|f| f.writes == Writes::Yes).map(|f| f.name);
        let feature =
            writable().find(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
                let known = writable().collect::<Vec<_>>().join(", ");
                Error::unsupported(format!(
                    "the Delta feature '{name}' cannot be switched on; there are {known}"
                ))
            })?;
        if !["supported", "enabled"].iter().any(|word| word.eq_ignore_ascii_case(value)) {
            return Err(Error::invalid(format!(
                "property '{FEATURE_PREFIX}{name}' must be supported, not '{value}'"
            )));
        }
        self.wishes.features.push(feature);
        Ok(())
    }

    fn switch_mapping(&mut self, mode: Mapping) -> Result<()> {
        match (self.mapping(), mode) {
            (from, to) if from == to || self.protocol.is_none() => Ok(()),
            // The files that are there have the columns' present names.
            (Mapping::None, Mapping::Name) => {
                mapping::assign(&mut self.schema, &mut self.metadata.configuration, |f| {
                    f.name.clone()
                });
                Ok(())
            }
            _ => Err(Error::invalid(format!(
                "{} can only go from none to name, as the table's files depend on it; for another \
                 mode, copy the rows to a new table",
                mapping::MODE
            ))),
        }
    }

    /// Follows the field at `path` to its `new_name`, or out of the table, in every list of columns.
    #[cfg(feature = "engine")]
    pub fn follow(&mut self, path: &[String], new_name: Option<&str>) {
        let is_within = |listed: &[String]| listed.len() >= path.len() && overlap(listed, path);
        let follow = |paths: &mut Vec<ColumnPath>| {
            paths.retain(|listed| new_name.is_some() || !is_within(listed));
            for listed in paths.iter_mut().filter(|listed| is_within(listed)) {
                listed[path.len() - 1] = new_name.unwrap_or_default().to_owned();
            }
        };
        let mut partitions = self.partition_columns.iter().map(|name| vec![name.clone()]).collect();
        follow(&mut partitions);
        self.partition_columns = partitions.concat();
        self.clustering.iter_mut().for_each(follow);
        // Without one of their columns the buckets would be others, so `finish` refuses that.
        for key in
            [STATS_COLUMNS, BLOOM_COLUMNS].into_iter().chain(new_name.map(|_| buckets::COLUMNS))
        {
            if let Some(listed) = self.metadata.configuration.get_mut(key)
                && let Some(mut paths) = parse_column_list(listed)
            {
                follow(&mut paths);
                *listed = column_list(&paths);
            }
        }
    }

    /// Checks the definition, names what is new in it, and gives it the protocol that it needs.
    pub fn finish(self, unique_id: impl Fn() -> Uuid) -> Result<Definition> {
        let mode = self.mapping();
        let Self {
            mut schema,
            partition_columns,
            mut clustering,
            mut metadata,
            protocol,
            mut wishes,
            void_columns,
            types,
        } = self;
        let is_reshaped = |f: &&mut Field| f.data_type.is_nested() && !types.contains(&f.data_type);
        for field in schema.fields.iter_mut().filter(is_reshaped) {
            // It spells out the whole of the old type, and Spark would go by it.
            field.metadata.shift_remove(column_rules::TEXT_TYPE);
        }
        schema.check_storable(&void_columns)?;
        metadata.partition_columns =
            schema.require_all(&partition_columns).map_err(|e| e.context("cannot partition"))?;
        column_rules::check_declared(&schema, &metadata.partition_columns)?;
        let properties = &mut metadata.configuration;
        if mode != Mapping::None {
            mapping::assign(&mut schema, properties, |_| format!("col-{}", unique_id()));
        }
        if (Settings { schema: &schema, properties }).is_true(row_tracking::PROPERTY) {
            properties.remove(row_tracking::SUSPENDED);
            for (property, prefix) in row_tracking::HIDDEN_COLUMNS {
                let name = properties
                    .entry(property.into())
                    .or_insert_with(|| format!("{prefix}{}", unique_id()));
                if schema.field(name).is_some() {
                    return Err(Error::invalid(format!(
                        "the name '{name}' is kept for row tracking"
                    )));
                }
            }
        }
        if wishes.features.contains(&CLUSTERING) {
            clustering.get_or_insert_default();
        }
        if clustering.is_some() && !partition_columns.is_empty() {
            return Err(Error::invalid("a table is either partitioned or clustered, not both"));
        }
        wishes.features.extend(clustering.as_ref().map(|_| CLUSTERING));
        let clustering =
            clustering.map(|paths| clustering::resolve(&paths, &schema, clustering::MAX_COLUMNS));
        let clustering = clustering
            .transpose()
            .map_err(|error| error.context("cannot cluster (CLUSTER BY sets the columns)"))?;

        metadata.schema_string = schema.to_json();
        let settings = Settings { schema: &schema, properties: &metadata.configuration };
        let protocol = Protocol::needed_for(settings, protocol.as_ref(), &wishes);
        let definition = Definition::assemble(protocol, metadata, schema, clustering)?;
        check_usable(&definition).map(|()| definition)
    }
}

/// Removes what a field's metadata says of the files of the table that it came from.
pub(crate) fn forget_history(schema: &mut Schema) {
    mapping::strip(schema);
    schema.visit_fields(&mut |field| {
        field
            .metadata
            .retain(|key, _| key != widening::TYPE_CHANGES && key != column_rules::IDENTITY_LAST);
    });
}

fn check_usable(table: &Definition) -> Result<()> {
    if table.data_schema.fields.is_empty() {
        return Err(Error::invalid("every column is a partition column; leave one out"));
    }
    if table.uses(CHANGE_DATA_FEED) {
        change_data::check_names(&table.schema)?;
    }
    buckets::Buckets::of(table)?;
    for path in &table.properties.bloom_columns {
        let leaf = table.schema.resolve(path).map_err(|error| error.context(BLOOM_COLUMNS))?;
        if table.partition_index(&path[0]).is_some() {
            return Err(Error::invalid(format!(
                "{BLOOM_COLUMNS}: '{}' is a partition column",
                path[0]
            )));
        }
        if path.len() > 1 || !leaf.data_type.has_exact_bytes() {
            return Err(Error::invalid(format!(
                "{BLOOM_COLUMNS} takes top-level integers, strings, binaries and dates, and '{}' is none",
                path.join(".")
            )));
        }
    }
    for path in table.properties.stats_columns.iter().flatten() {
        table.data_schema.resolve(path).map_err(|error| error.context(STATS_COLUMNS))?;
    }
    Ok(())
}
