//! A table's protocol and metadata, parsed and checked once.

use std::collections::BTreeMap;

use super::action::{Metadata, Protocol};
use super::change_data;
use super::features::{CHANGE_DATA_FEED, Change, Settings};
use super::properties::{self, Properties};
use super::schema::{Field, Leaf, Schema, same_name};
use crate::error::{Error, ErrorKind, Result};

/// Everything about a table except its files.
#[derive(Debug)]
pub(crate) struct Definition {
    pub protocol: Protocol,
    pub metadata: Metadata,
    pub schema: Schema,
    pub properties: Properties,
    /// The partition columns, in partitioning order.
    pub partition_fields: Vec<Field>,
    /// The columns that data files hold.
    pub data_schema: Schema,
    /// The columns that get statistics.
    pub stats_leaves: Vec<Leaf>,
}

impl Definition {
    /// Parses what the log holds, refusing a table that lakebed cannot read.
    pub fn from_log(protocol: Protocol, metadata: Metadata) -> Result<Self> {
        // An unknown feature explains an unknown type, so it is reported first.
        let parsed = Schema::from_json(&metadata.schema_string);
        let no_columns = Schema::default();
        let schema = parsed.as_ref().unwrap_or(&no_columns);
        protocol.check_read(Settings { schema, properties: &metadata.configuration })?;
        if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
            let provider = &metadata.format.provider;
            return Err(Error::unsupported(format!("its files are '{provider}', not Parquet")));
        }
        Self::assemble(protocol, metadata, parsed?)
            .map_err(|error| error.with_kind(ErrorKind::Corrupt))
    }

    /// Checks a definition that a user asks for, and gives it the protocol that it needs.
    /// `metadata` supplies the table's identity and its present properties.
    pub fn declare(
        mut metadata: Metadata,
        current_protocol: Option<&Protocol>,
        schema: Schema,
        partition_columns: &[String],
        new_properties: &BTreeMap<String, String>,
    ) -> Result<Self> {
        schema.check_storable()?;
        metadata.schema_string = schema.to_json();
        metadata.partition_columns =
            schema.require_all(partition_columns).map_err(|e| e.context("cannot partition"))?;
        for (key, value) in new_properties {
            metadata.configuration.insert(properties::check(key, value)?, value.clone());
        }
        let settings = Settings { schema: &schema, properties: &metadata.configuration };
        let protocol = Protocol::needed_for(settings, current_protocol);
        let definition = Self::assemble(protocol, metadata, schema)?;
        if definition.data_schema.fields.is_empty() {
            return Err(Error::invalid("every column is a partition column; leave one out"));
        }
        if definition.uses(CHANGE_DATA_FEED) {
            change_data::check_names(&definition.schema)?;
        }
        for path in definition.properties.stats_columns.iter().flatten() {
            let resolved = definition.data_schema.resolve(path);
            resolved.map_err(|error| error.context("delta.dataSkippingStatsColumns"))?;
        }
        Ok(definition)
    }

    pub(super) fn assemble(protocol: Protocol, metadata: Metadata, schema: Schema) -> Result<Self> {
        let mut partition_fields = Vec::new();
        for name in &metadata.partition_columns {
            let field = schema.require(name).map_err(|error| error.context("cannot partition"))?;
            if field.data_type.is_nested() {
                let data_type = &field.data_type;
                return Err(Error::invalid(format!(
                    "cannot partition by '{name}', which is {data_type}"
                )));
            }
            partition_fields.push(field.clone());
        }
        let data_schema =
            Schema::new(schema.fields.iter().filter(|f| !partition_fields.contains(f)).cloned());
        let properties = Properties::of(&metadata.configuration);
        let stats_leaves = stats_leaves(&data_schema, &properties);
        Ok(Self {
            protocol,
            metadata,
            schema,
            properties,
            partition_fields,
            data_schema,
            stats_leaves,
        })
    }

    /// The same table without NOT NULL, which its older rows may not have had to meet.
    #[cfg(feature = "engine")]
    pub fn relaxed(&self) -> Result<Self> {
        Self::assemble(self.protocol.clone(), self.metadata.clone(), self.schema.relaxed())
    }

    fn settings(&self) -> Settings<'_> {
        Settings { schema: &self.schema, properties: &self.metadata.configuration }
    }

    pub fn check_write(&self, change: Change) -> Result<()> {
        self.protocol.check_write(self.settings(), change)
    }

    pub fn uses(&self, feature: &str) -> bool {
        self.protocol.uses(feature, self.settings())
    }

    pub fn partition_columns(&self) -> Vec<String> {
        self.partition_fields.iter().map(|field| field.name.clone()).collect()
    }

    pub fn partition_index(&self, column: &str) -> Option<usize> {
        self.partition_fields.iter().position(|field| field.name == column)
    }
}

fn stats_leaves(data_schema: &Schema, properties: &Properties) -> Vec<Leaf> {
    let mut leaves = data_schema.leaves();
    match &properties.stats_columns {
        Some(chosen) => leaves.retain(|leaf| {
            chosen.iter().any(|path| path.iter().zip(&leaf.path).all(|(a, b)| same_name(a, b)))
        }),
        None => leaves.truncate(properties.indexed_columns),
    }
    leaves.retain(|leaf| !leaf.data_type.is_nested());
    leaves
}
