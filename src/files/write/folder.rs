//! Saves rows as a folder of files, laid out as Spark's are. Old files go only once all the new ones
//! are in place.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::batch_writer::Encoder;
use super::options::WriteOptions;
use super::{SaveReport, text_parts};
use crate::error::{Error, ErrorKind, Result, optional};
use crate::files::format::FileFormat;
use crate::files::read::discovery::check_outside_tables;
use crate::format::action::DataFile;
use crate::format::definition::Definition;
use crate::format::partition::{self, encode_path, is_hidden, parse_directory};
use crate::log::listing::LOG_DIRECTORY;
use crate::ops::write::SaveMode;
use crate::storage::{CONCURRENT_REQUESTS, Storage};
use crate::write::conform::conform;
use crate::write::source::Source;
use crate::write::{FileOptions, Written, write_files};

const SUCCESS: &str = "_SUCCESS";

pub(super) struct Folder {
    storage: Arc<Storage>,
    /// The files that readers find there, by their paths from it.
    visible: Vec<String>,
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn is_data_file(path: &str, format: FileFormat) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.starts_with("part-") || FileFormat::of_path(Path::new(name)) == Some(format)
}

impl Folder {
    /// `None` if the mode says to leave it as it is.
    pub async fn open(
        storage: Arc<Storage>,
        mode: SaveMode,
        format: FileFormat,
        partition_by: &[String],
    ) -> Result<Option<Self>> {
        if storage.is_local() {
            check_outside_tables(Path::new(&storage.identity()))?;
        }
        let is_file = storage.is_local() && Path::new(&storage.identity()).is_file();
        let all = if is_file { Vec::new() } else { storage.walk().await? };
        if all.iter().any(|(path, _)| path.split('/').any(|name| name == LOG_DIRECTORY)) {
            return Err(Error::invalid(
                "it holds a Delta table; write to that with the format delta, or choose another folder",
            ));
        }
        let visible: Vec<_> = all
            .into_iter()
            .map(|(path, _)| path)
            .filter(|path| !path.split('/').any(is_hidden))
            .collect();
        let keys = |path: &str| {
            path.split('/')
                .rev()
                .skip(1)
                .filter_map(parse_directory)
                .map(|(key, _)| key.to_lowercase())
                .collect::<Vec<_>>()
        };
        let own_keys: Vec<_> = partition_by.iter().rev().map(|name| name.to_lowercase()).collect();
        let is_unlike = |path: &&String| {
            keys(path) != own_keys
                || FileFormat::of_path(Path::new(path)).is_some_and(|other| other != format)
        };
        match mode {
            _ if visible.is_empty() && !is_file => {}
            SaveMode::Ignore => return Ok(None),
            SaveMode::ErrorIfExists => return Err(already_exists()),
            _ if is_file => {
                return Err(Error::invalid(
                    "it is a file, and these rows need a folder; remove it, or choose another name",
                ));
            }
            SaveMode::Overwrite => {
                if let Some(other) = visible.iter().find(|path| !is_data_file(path, format)) {
                    return Err(Error::invalid(format!(
                        "it holds {other}, which is not {format} output and would be deleted; move that, or choose another folder"
                    )));
                }
            }
            SaveMode::Append => {
                if let Some(other) = visible.iter().find(is_unlike) {
                    return Err(Error::invalid(format!(
                        "it holds {other}, which has another format or other partition columns, so the folder could not be read afterwards"
                    )));
                }
            }
        }
        Ok(Some(Self { storage, visible }))
    }

    pub async fn save(
        self,
        source: Source,
        table: &Arc<Definition>,
        mode: SaveMode,
        options: WriteOptions,
    ) -> Result<SaveReport> {
        let storage = &self.storage;
        // A store shows a file only once it is whole, and cannot rename it.
        let staging = storage.is_local().then(|| format!("_temporary-{}", storage.unique_id()));
        let staged = match &staging {
            Some(name) => Arc::new(Storage::new(
                &format!("{}/{name}", storage.identity()),
                storage.options.clone(),
            )?),
            None => storage.clone(),
        };
        let is_dynamic = options.dynamic_partitions;
        let written = async {
            let written = write_parts(&staged, table, source, options).await?;
            let published = self.publish(&written, staging.as_deref(), table).await;
            if published.is_err() {
                written.discard(storage).await;
            }
            published.map(|()| written)
        };
        let written = written.await;
        if staging.is_some() {
            let _ = staged.delete_all().await;
        }
        let written = written?;

        let filled: HashSet<_> =
            written.files.iter().map(|file| folder_of(&file.decoded_path()).to_owned()).collect();
        let is_replaced = |path: &&String| {
            mode == SaveMode::Overwrite && (!is_dynamic || filled.contains(folder_of(path)))
        };
        let old: Vec<_> =
            self.visible.iter().filter(is_replaced).map(|path| encode_path(path)).collect();
        let delete = |uri: String| async move { optional(storage.delete(&uri).await).map(drop) };
        let deleted = stream::iter(old.clone())
            .map(delete)
            .buffer_unordered(CONCURRENT_REQUESTS)
            .try_collect::<()>()
            .await;
        deleted.map_err(|error| {
            error.context("the new files are in place, but not all the old ones could be deleted")
        })?;
        let emptied: HashSet<_> =
            old.iter().filter_map(|uri| Some(uri.split_once('/')?.0)).collect();
        emptied.into_iter().for_each(|folder| storage.remove_empty_directories(folder));
        storage.put(SUCCESS, Bytes::new()).await?;
        Ok(SaveReport {
            written: true,
            rows: written.rows,
            files_added: written.files.len() as u64,
            bytes_added: written.bytes(),
            files_removed: old.len() as u64,
            version: None,
        })
    }

    async fn publish(
        &self,
        written: &Written,
        staging: Option<&str>,
        table: &Definition,
    ) -> Result<()> {
        // Here the name is all that keeps a partition's value.
        let is_cut = |file: &&Arc<DataFile>| {
            let kept = partition::directory(&file.partition_values, &table.partition_fields);
            kept.split('/')
                .filter_map(parse_directory)
                .any(|(key, value)| file.partition_values.get(&key) != Some(&value))
        };
        if let Some(file) = written.files.iter().find(is_cut) {
            return Err(Error::invalid(format!(
                "a partition value is too long for the name of its folder ({}...)",
                folder_of(&file.decoded_path())
            )));
        }
        let Some(staging) = staging else { return Ok(()) };
        let uris: Vec<_> =
            written.files.iter().map(|file| format!("{staging}/{}", file.path)).collect();
        self.storage.sync(&uris.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        for (uri, file) in uris.iter().zip(&written.files) {
            self.storage.rename(uri, &file.path).await?;
        }
        Ok(())
    }
}

pub(super) fn already_exists() -> Error {
    Error::new(
        ErrorKind::AlreadyExists,
        "it already exists; write to it with the mode append or overwrite",
    )
}

async fn write_parts(
    storage: &Arc<Storage>,
    table: &Arc<Definition>,
    source: Source,
    options: WriteOptions,
) -> Result<Written> {
    let mut written = match options.format {
        FileFormat::Parquet => {
            write_files(
                storage,
                table,
                source,
                FileOptions { rows: options.max_rows, ..FileOptions::default() },
            )
            .await?
        }
        _ => {
            text_parts::write(storage, table, conform(source, table.clone()), options.clone())
                .await?
        }
    };
    // A file without rows still tells readers the columns.
    if written.files.is_empty() && table.partition_fields.is_empty() {
        let uri = format!("part-{}.{}", storage.unique_id(), options.extension());
        let (encoder, header) = Encoder::new(options, &table.schema.to_arrow())?;
        let bytes = [header, encoder.finish()?].concat();
        written.files.push(Arc::new(DataFile::new(&uri, bytes.len() as u64)));
        storage.put(&uri, bytes.into()).await?;
    }
    Ok(written)
}
