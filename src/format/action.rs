//! The actions that a commit file holds, one JSON object per line.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value as Json};

use crate::error::{Error, Result};

/// Text keys with nullable text values, as partition values and tags are stored.
pub type TextMap = BTreeMap<String, Option<String>>;

/// A data file that belongs to the table: Delta's `add` action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DataFile {
    /// A percent-encoded URI, relative to the table's root or absolute.
    pub path: String,
    /// The value of each partition column, in Delta's text form.
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_values: TextMap,
    /// The size in bytes.
    pub size: u64,
    /// When the file was created, in milliseconds since the epoch.
    #[serde(default, deserialize_with = "null_as_default")]
    pub modification_time: i64,
    /// False if the file only holds rows that the table already had.
    #[serde(default = "yes")]
    pub data_change: bool,
    /// Row count and column bounds, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// Free-form notes of the writer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tags: Option<TextMap>,
    /// Rows of the file that are deleted. A reader must leave them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    /// The row id of the first row, under row tracking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    /// The version that first added the file, under row tracking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    /// The clustering that laid the file out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
}

impl DataFile {
    /// A file with no partition values and no statistics.
    pub fn new(path: impl Into<String>, size: u64) -> Self {
        Self { path: path.into(), size, data_change: true, ..Self::default() }
    }

    /// The path with its percent-encoding undone: the name that storage knows.
    pub fn decoded_path(&self) -> String {
        decode_path(&self.path).into_owned()
    }

    pub(crate) fn has_tag(&self, key: &str) -> bool {
        self.tags.as_ref().is_some_and(|tags| tags.get(key).is_some_and(Option::is_some))
    }

    pub(crate) fn key(&self) -> FileKey {
        FileKey::new(&self.path, self.deletion_vector.as_ref())
    }

    pub(crate) fn as_change_file(&self) -> ChangeFile {
        let Self { path, partition_values, size, .. } = self.clone();
        ChangeFile { path, partition_values, size, data_change: false }
    }

    pub(crate) fn removal(&self, now_ms: i64, data_change: bool) -> Remove {
        Remove {
            path: self.path.clone(),
            deletion_timestamp: Some(now_ms),
            data_change,
            extended_file_metadata: Some(true),
            partition_values: Some(self.partition_values.clone()),
            size: Some(self.size),
            deletion_vector: self.deletion_vector.clone(),
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
        }
    }
}

/// Where a file's deleted row positions are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeletionVector {
    /// `u` for a file named by a UUID, `p` for an absolute path, `i` for inline.
    pub storage_type: String,
    /// The UUID, path or data, according to `storage_type`.
    pub path_or_inline_dv: String,
    /// Where the vector starts in its file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    /// The size of the serialized vector.
    pub size_in_bytes: i32,
    /// How many rows it deletes.
    pub cardinality: u64,
}

/// What identifies a file in the log. Paths are decoded, since writers differ in what they escape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileKey {
    pub path: String,
    pub deletion_vector: Option<(String, Option<i32>)>,
}

impl FileKey {
    pub fn new(uri: &str, vector: Option<&DeletionVector>) -> Self {
        let id =
            |v: &DeletionVector| (format!("{}{}", v.storage_type, v.path_or_inline_dv), v.offset);
        Self { path: decode_path(uri).into_owned(), deletion_vector: vector.map(id) }
    }
}

pub(crate) fn total_size(files: &[Arc<DataFile>]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

pub(crate) fn decode_path(uri: &str) -> std::borrow::Cow<'_, str> {
    // Early writers spelled one absolute path in all three ways.
    let uri = uri.strip_prefix("file://").or_else(|| uri.strip_prefix("file:")).unwrap_or(uri);
    if uri.contains('%') {
        percent_encoding::percent_decode_str(uri).decode_utf8_lossy()
    } else {
        uri.into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    #[serde(default = "yes")]
    pub data_change: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_values: Option<TextMap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
}

impl Remove {
    pub fn key(&self) -> FileKey {
        FileKey::new(&self.path, self.deletion_vector.as_ref())
    }
}

/// A file of the change data feed: Delta's `cdc` action.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChangeFile {
    pub path: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_values: TextMap,
    #[serde(default, deserialize_with = "null_as_default")]
    pub size: u64,
    #[serde(default, deserialize_with = "null_as_default")]
    pub data_change: bool,
}

/// What a reader or writer must implement to use the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Protocol {
    /// The lowest reader version. At 3, `reader_features` lists the requirements.
    pub min_reader_version: i32,
    /// The lowest writer version. At 7, `writer_features` lists the requirements.
    pub min_writer_version: i32,
    /// Features that every reader must implement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    /// Features that every writer must implement.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default)]
    pub format: FileFormat,
    #[serde(default, deserialize_with = "null_as_default")]
    pub schema_string: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub partition_columns: Vec<String>,
    #[serde(default, deserialize_with = "without_null_values")]
    pub configuration: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileFormat {
    pub provider: String,
    #[serde(default, deserialize_with = "without_null_values")]
    pub options: BTreeMap<String, String>,
}

impl Default for FileFormat {
    fn default() -> Self {
        Self { provider: "parquet".into(), options: BTreeMap::new() }
    }
}

/// How far an application has got: Delta's `txn` action.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AppTransaction {
    pub app_id: String,
    pub version: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DomainMetadata {
    pub domain: String,
    #[serde(default)]
    pub configuration: String,
    #[serde(default)]
    pub removed: bool,
}

/// A file that holds some of a V2 checkpoint's adds and removes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sidecar {
    pub path: String,
    pub size_in_bytes: u64,
    #[serde(default, deserialize_with = "null_as_default")]
    pub modification_time: i64,
}

/// What makes a checkpoint a V2 checkpoint.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct CheckpointMetadata {
    pub version: super::Version,
}

/// One line of a commit file or one row of a checkpoint. Unknown actions are ignored.
/// Nearly all are adds and removes, so the others are boxed to keep it small.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_info: Option<Box<Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Box<Protocol>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<Box<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<Box<AppTransaction>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_metadata: Option<Box<DomainMetadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<Arc<Remove>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<Arc<DataFile>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<Arc<ChangeFile>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sidecar: Option<Box<Sidecar>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_metadata: Option<CheckpointMetadata>,
}

/// The actions of one commit, by kind: their order within a commit has no meaning.
#[derive(Clone, Debug, Default)]
pub(crate) struct Actions {
    pub info: Map<String, Json>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub transactions: Vec<AppTransaction>,
    pub domains: Vec<DomainMetadata>,
    pub removes: Vec<Arc<Remove>>,
    pub adds: Vec<Arc<DataFile>>,
    pub change_files: Vec<Arc<ChangeFile>>,
    /// Only in a checkpoint.
    pub sidecars: Vec<Sidecar>,
}

impl Actions {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut actions = Self::default();
        let mut lines = 0;
        for action in serde_json::Deserializer::from_slice(bytes).into_iter::<Action>() {
            actions.push(action.map_err(|error| Error::corrupt(error.to_string()))?);
            lines += 1;
        }
        // An empty file is what a crash leaves of a commit that was never synced.
        if lines == 0 { Err(Error::corrupt("it is empty")) } else { Ok(actions) }
    }

    pub fn push(&mut self, action: Action) {
        if let Some(Json::Object(info)) = action.commit_info.map(|info| *info) {
            self.info = info;
        }
        if let Some(protocol) = action.protocol {
            self.protocol = Some(*protocol);
        }
        if let Some(metadata) = action.meta_data {
            self.metadata = Some(*metadata);
        }
        self.transactions.extend(action.txn.map(|txn| *txn));
        self.domains.extend(action.domain_metadata.map(|domain| *domain));
        self.removes.extend(action.remove);
        self.adds.extend(action.add);
        self.change_files.extend(action.cdc);
        self.sidecars.extend(action.sidecar.map(|sidecar| *sidecar));
    }

    /// One [`Action`] each, `commitInfo` first as the protocol asks.
    pub fn iter(&self) -> impl Iterator<Item = Action> + '_ {
        fn boxed<'a, T: Clone + 'a>(
            all: impl IntoIterator<Item = &'a T>,
        ) -> impl Iterator<Item = Option<Box<T>>> {
            all.into_iter().map(|one| Some(Box::new(one.clone())))
        }
        let none = Action::default;
        let info = (!self.info.is_empty()).then(|| Box::new(Json::Object(self.info.clone())));
        (info.into_iter().map(move |info| Action { commit_info: Some(info), ..none() }))
            .chain(boxed(&self.protocol).map(move |protocol| Action { protocol, ..none() }))
            .chain(boxed(&self.metadata).map(move |meta_data| Action { meta_data, ..none() }))
            .chain(boxed(&self.transactions).map(move |txn| Action { txn, ..none() }))
            .chain(boxed(&self.domains).map(move |own| Action { domain_metadata: own, ..none() }))
            .chain(self.removes.iter().map(move |r| Action { remove: Some(r.clone()), ..none() }))
            .chain(self.adds.iter().map(move |a| Action { add: Some(a.clone()), ..none() }))
            .chain(self.change_files.iter().map(move |c| Action { cdc: Some(c.clone()), ..none() }))
    }

    /// Whether they change what [`Definition`](super::definition::Definition) describes.
    pub fn redefine(&self) -> bool {
        self.protocol.is_some()
            || self.metadata.is_some()
            || self.domains.iter().any(|domain| domain.domain == super::clustering::DOMAIN)
    }

    pub fn to_json_lines(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for action in self.iter() {
            serde_json::to_writer(&mut bytes, &action).expect("actions have only text keys");
            bytes.push(b'\n');
        }
        bytes
    }
}

fn yes() -> bool {
    true
}

fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn without_null_values<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let map: TextMap = null_as_default(from)?;
    Ok(map.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}
