//! A table's protocol and metadata, parsed and checked once.

use super::action::{Metadata, Protocol};
use super::column_rules::CONSTRAINT_PREFIX;
use super::evolution::{self, NewColumns};
use super::features::{
    CLUSTERING, COLUMN_MAPPING, Change, MATERIALIZE_PARTITION_COLUMNS, ROW_TRACKING, Settings,
};
use super::mapping::{self, Mapping};
use super::properties::Properties;
use super::schema::fold_case;
use super::schema::{DataType, Field, Leaf, Schema, overlap};
use super::{clustering, row_tracking, widening};
use crate::error::{Error, ErrorKind, Result};

/// Everything about a table except its files.
#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub protocol: Protocol,
    pub metadata: Metadata,
    /// Its fields have stored names and ids only if `mapping` gives them a meaning.
    pub schema: Schema,
    pub properties: Properties,
    pub mapping: Mapping,
    /// The partition columns, in partitioning order.
    pub partition_fields: Vec<Field>,
    /// The other columns.
    pub data_schema: Schema,
    /// The columns that get statistics.
    pub stats_leaves: Vec<Leaf>,
    /// `None` unless the table has the feature. Even then it may name no column.
    pub clustering: Option<Vec<Leaf>>,
    /// Whether a column has been widened from float, which its older statistics were written as.
    pub had_floats: bool,
}

impl Definition {
    /// Whether the log would record the two alike.
    pub fn is_same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (&self.protocol, &self.metadata, &self.clustering)
                == (&other.protocol, &other.metadata, &other.clustering)
    }

    /// Parses what the log holds, refusing a table that lakebed cannot read. `clustering` is the
    /// configuration of that domain.
    pub fn from_log(
        protocol: Protocol,
        metadata: Metadata,
        clustering: Option<&str>,
    ) -> Result<Self> {
        // An unknown feature explains an unknown type, so it is reported first.
        protocol.check_read()?;
        if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
            let provider = &metadata.format.provider;
            return Err(Error::unsupported(format!("its files are '{provider}', not Parquet")));
        }
        let mut schema = Schema::from_json(&metadata.schema_string)?;
        widening::check_history(&schema)?;
        match mapping_in_force(&protocol, &metadata)? {
            Mapping::None => {
                mapping::check_unused(&schema, &metadata.configuration)?;
                mapping::strip(&mut schema);
            }
            mode => mapping::check_complete(&schema, mode)?,
        }
        let clustering = protocol
            .supports(CLUSTERING)
            .then(|| clustering::parse(clustering.unwrap_or_default(), &schema));
        Self::assemble(protocol, metadata, schema, clustering)
            .map_err(|error| error.with_kind(ErrorKind::Corrupt))
    }

    pub(super) fn assemble(
        protocol: Protocol,
        metadata: Metadata,
        schema: Schema,
        clustering: Option<Vec<Leaf>>,
    ) -> Result<Self> {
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
        Ok(Self {
            mapping: mapping_in_force(&protocol, &metadata)?,
            stats_leaves: stats_leaves(
                &data_schema,
                &properties,
                clustering.as_deref().unwrap_or_default(),
            ),
            had_floats: widening::had_floats(&schema),
            protocol,
            metadata,
            schema,
            properties,
            partition_fields,
            data_schema,
            clustering,
        })
    }

    /// The same table without NOT NULL, which its older rows may not have had to meet.
    #[cfg(feature = "engine")]
    pub fn relaxed(&self) -> Result<Self> {
        Self::assemble(self.protocol.clone(), self.metadata.clone(), self.schema.relaxed(), None)
    }

    /// The table as some of its files hold it: with more columns, which have no statistics.
    #[cfg(feature = "engine")]
    pub fn with_hidden(&self, fields: impl IntoIterator<Item = Field>) -> Self {
        let mut extended = self.clone();
        for field in fields {
            extended.data_schema.fields.push(field.clone());
            extended.schema.fields.push(field);
        }
        extended
    }

    /// The table as a file holds it whose rows were rewritten, and keep their ids.
    #[cfg(feature = "engine")]
    pub fn with_row_tracking(&self) -> Self {
        self.with_hidden(self.row_tracking_fields().into_iter().flatten())
    }

    /// The same table once its identity columns, given by position, have given out these numbers.
    #[cfg(feature = "engine")]
    pub fn with_last_identities(&self, last: &[(usize, i64)]) -> Result<Self> {
        let mut schema = self.schema.clone();
        last.iter().for_each(|&(column, last)| schema.fields[column].set_last_identity(last));
        let metadata = Metadata { schema_string: schema.to_json(), ..self.metadata.clone() };
        Self::assemble(self.protocol.clone(), metadata, schema, self.clustering.clone())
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

    /// Whether new files get row ids, which starts before row tracking is switched on.
    pub fn assigns_row_ids(&self) -> bool {
        self.protocol.supports(ROW_TRACKING) && !self.settings().is_true(row_tracking::SUSPENDED)
    }

    /// The hidden columns that keep a rewritten row's id and version, if the table tracks rows.
    #[cfg(feature = "engine")]
    pub fn row_tracking_fields(&self) -> Option<[Field; 2]> {
        let [id, version] = row_tracking::HIDDEN_COLUMNS.map(|(property, _)| {
            self.metadata.configuration.get(property).map(|name| Field::new(name, DataType::Long))
        });
        self.uses(ROW_TRACKING).then_some([id?, version?])
    }

    /// Each CHECK constraint's name and condition.
    pub fn constraints(&self) -> impl Iterator<Item = (&str, &str)> {
        let properties = self.metadata.configuration.iter();
        properties
            .filter_map(|(key, sql)| Some((key.strip_prefix(CONSTRAINT_PREFIX)?, sql.as_str())))
    }

    /// Whether new rows must be completed or checked, beyond their types and NOT NULL.
    pub fn has_rules(&self) -> bool {
        self.constraints().next().is_some() || self.schema.all_fields().iter().any(|f| f.has_rule())
    }

    /// The schema after it has evolved to take in `incoming`.
    pub fn evolved(&self, incoming: &Schema) -> Result<Schema> {
        let mut schema = evolution::accept(&self.schema, incoming, NewColumns::Add)?;
        if self.properties.widens_types {
            let widened = evolution::accept(&self.schema, incoming, NewColumns::AddAndWiden)?;
            for (field, wide) in schema.fields.iter_mut().zip(widened.fields) {
                if !self.has_part_in_rule(field) {
                    *field = wide;
                }
            }
        }
        Ok(schema)
    }

    /// Whether a stored expression gives or may read a column. In another type, it would give other values.
    fn has_part_in_rule(&self, column: &Field) -> bool {
        let name = fold_case(&column.name).replace('`', "``");
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        let mentions = |sql: &str| {
            let sql = fold_case(sql);
            sql.match_indices(&name).any(|(at, _)| {
                !sql[..at].ends_with(is_in_word) && !sql[at + name.len()..].starts_with(is_in_word)
            })
        };
        let is_read_by = |field: &&Field| {
            field.generation_expression().is_some_and(mentions)
                || field.invariant().is_some_and(|sql| mentions(&sql))
        };
        column.generation_expression().is_some()
            || self.constraints().any(|(_, sql)| mentions(sql))
            || self.schema.all_fields().iter().any(is_read_by)
    }

    /// Whether new data files hold the partition columns too.
    pub fn stores_partitions(&self) -> bool {
        self.protocol.supports(MATERIALIZE_PARTITION_COLUMNS)
    }

    /// The positions of the columns that new data files hold.
    pub fn file_columns(&self) -> Vec<usize> {
        let holds_partitions = self.stores_partitions();
        let is_stored = |&at: &usize| {
            let Field { name, data_type, .. } = &self.schema.fields[at];
            *data_type != DataType::Void
                && (holds_partitions || self.partition_index(name).is_none())
        };
        (0..self.schema.fields.len()).filter(is_stored).collect()
    }

    pub fn partition_columns(&self) -> Vec<String> {
        self.partition_fields.iter().map(|field| field.name.clone()).collect()
    }

    pub fn partition_index(&self, column: &str) -> Option<usize> {
        self.partition_fields.iter().position(|field| field.name == column)
    }
}

fn mapping_in_force(protocol: &Protocol, metadata: &Metadata) -> Result<Mapping> {
    match protocol.lists_for_readers(COLUMN_MAPPING) {
        true => Mapping::of(&metadata.configuration),
        false => Ok(Mapping::None),
    }
}

fn stats_leaves(data_schema: &Schema, properties: &Properties, clustering: &[Leaf]) -> Vec<Leaf> {
    let is_chosen = |(position, leaf): &(usize, Leaf)| match &properties.stats_columns {
        _ if leaf.data_type.is_nested() || leaf.data_type == DataType::Void => false,
        _ if clustering.contains(leaf) => true,
        Some(chosen) => chosen.iter().any(|path| overlap(path, &leaf.path)),
        None => *position < properties.indexed_columns,
    };
    data_schema.leaves().into_iter().enumerate().filter(is_chosen).map(|(_, leaf)| leaf).collect()
}
