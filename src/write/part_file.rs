//! One partition's files, each filled with encoded row groups until it reaches its limit.

use std::sync::Arc;

use parking_lot::Mutex;
use parquet::file::writer::SerializedFileWriter;

use super::FileOptions;
use super::encode::{EncodedRowGroup, RowGroupEncoder};
use super::file_stats::StatsColumns;
use super::uploads::Uploads;
use crate::error::Result;
use crate::format::action::{DataFile, TextMap};
use crate::format::buckets;
use crate::format::definition::Definition;
use crate::format::partition::encode_path;
use crate::storage::Storage;
use crate::storage::upload::Upload;

/// Less than this waits for the footer, so that a small file takes one write.
pub(super) const MIN_WRITE_BYTES: usize = 256 << 10;

/// What all the files of one write have in common.
pub(crate) struct Target {
    pub storage: Arc<Storage>,
    pub encoder: RowGroupEncoder,
    stats: StatsColumns,
    pub max_rows: u64,
    pub target_bytes: u64,
    directory: &'static str,
    /// The URI of every file that was started, to delete if the write fails.
    started: Mutex<Vec<String>>,
    uploads: Uploads,
}

impl Target {
    pub fn new(
        storage: Arc<Storage>,
        definition: &Definition,
        options: FileOptions,
    ) -> Result<Self> {
        let encoder = RowGroupEncoder::new(definition)?;
        Ok(Self {
            storage,
            stats: StatsColumns::new(&definition.stats_leaves, encoder.schema()),
            encoder,
            max_rows: options.rows.unwrap_or(u64::MAX),
            target_bytes: options.target_bytes.unwrap_or(definition.properties.target_file_bytes),
            directory: options.directory,
            started: Mutex::default(),
            uploads: Uploads::new(),
        })
    }

    /// Waits until every file that was closed is stored.
    pub async fn stored(&self) -> Result<()> {
        self.uploads.wait().await
    }

    /// Deletes every file. Nothing may still be adding rows to one.
    pub async fn discard(&self) {
        let _ = self.stored().await;
        let started = std::mem::take(&mut *self.started.lock());
        self.storage.discard(started).await;
    }
}

struct OpenFile {
    uri: String,
    writer: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
    rows: u64,
    /// A store may date a file by the start of its upload, and vacuum goes by that.
    started_ms: i64,
}

pub(crate) struct PartitionFiles {
    values: TextMap,
    directory: String,
    bucket_tag: Option<String>,
    open: Option<Box<OpenFile>>,
    pub finished: Vec<Arc<DataFile>>,
}

impl PartitionFiles {
    pub fn new(values: TextMap, directory: String, bucket_tag: Option<String>) -> Self {
        Self { values, directory, bucket_tag, open: None, finished: Vec::new() }
    }

    pub async fn append(
        &mut self,
        group: EncodedRowGroup,
        last: bool,
        target: &Target,
    ) -> Result<()> {
        if self.open.as_ref().is_some_and(|file| file.rows + group.rows > target.max_rows) {
            self.close(target).await?;
        }
        let file = match self.open.take() {
            Some(file) => file,
            None => self.start(target)?,
        };
        let file = self.open.insert(file);
        file.rows += group.rows;
        group.append_to(&mut file.writer)?;
        if last
            || file.rows >= target.max_rows
            || file.writer.bytes_written() as u64 >= target.target_bytes
        {
            return self.close(target).await;
        }
        if file.writer.inner().len() >= MIN_WRITE_BYTES {
            file.upload.write(std::mem::take(file.writer.inner_mut())).await?;
        }
        Ok(())
    }

    fn start(&self, target: &Target) -> Result<Box<OpenFile>> {
        let uri = encode_path(&format!(
            "{}{}part-{}.parquet",
            target.directory,
            self.directory,
            target.storage.unique_id()
        ));
        target.started.lock().push(uri.clone());
        Ok(Box::new(OpenFile {
            writer: target.encoder.new_file()?,
            upload: target.storage.upload(&uri)?,
            uri,
            rows: 0,
            started_ms: target.storage.now_ms(),
        }))
    }

    pub async fn close(&mut self, target: &Target) -> Result<()> {
        let Some(mut file) = self.open.take() else { return Ok(()) };
        let stats = target.stats.json(&file.writer.finish()?);
        let OpenFile { uri, mut writer, upload, started_ms, .. } = *file;
        let (size, rest) = (writer.bytes_written() as u64, std::mem::take(writer.inner_mut()));
        drop(writer);
        tracing::trace!(uri, size, "wrote a file");
        target.uploads.finish(upload, rest, size).await?;
        self.finished.push(Arc::new(DataFile {
            partition_values: self.values.clone(),
            modification_time: started_ms,
            stats: Some(stats),
            tags: self
                .bucket_tag
                .clone()
                .map(|tag| TextMap::from([(buckets::TAG.to_owned(), Some(tag))])),
            ..DataFile::new(uri, size)
        }));
        Ok(())
    }
}
