//! Streams a new data file to storage.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::Storage;
use super::disk::{failed, in_directory};
use super::task::{self, Task};
use crate::error::Result;

/// A sync starts in the background after this many bytes, so that little is left for the last.
const SYNC_AHEAD_BYTES: usize = 4 << 20;

/// The size of each part that goes to an object store.
const PART_BYTES: usize = 10 << 20;

pub(crate) enum Upload {
    Local(LocalFile),
    Object(Box<BufWriter>),
}

/// Written in place: its name is unique, and no reader knows it before the commit.
pub(crate) struct LocalFile {
    path: PathBuf,
    file: Option<Arc<File>>,
    sync: bool,
    unsynced_bytes: usize,
    syncing: Option<Task<()>>,
}

impl Storage {
    /// The memory that each unfinished upload may hold.
    pub fn upload_buffer_bytes(&self) -> usize {
        if self.is_local() { 0 } else { PART_BYTES }
    }

    pub fn upload(&self, uri: &str) -> Result<Upload> {
        let path = self.locate(uri)?;
        Ok(match self.on_disk(&path)? {
            Some(path) => Upload::Local(LocalFile {
                path,
                file: None,
                sync: self.options.sync,
                unsynced_bytes: 0,
                syncing: None,
            }),
            None => Upload::Object(Box::new(BufWriter::with_capacity(
                self.store.clone(),
                path,
                PART_BYTES,
            ))),
        })
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Local(file) => file.write(bytes).await,
            Self::Object(writer) => {
                let written = writer.put(bytes.into()).await;
                if written.is_err() {
                    let _ = writer.abort().await;
                }
                Ok(written?)
            }
        }
    }

    /// Writes the last bytes. On a disk, the file is only durable after [`Storage::sync`].
    pub async fn finish(mut self, bytes: Vec<u8>) -> Result<()> {
        self.write(bytes).await?;
        match self {
            Self::Local(mut file) => file.end_sync().await,
            Self::Object(mut writer) => Ok(writer.shutdown().await?),
        }
    }
}

impl LocalFile {
    /// Writes on this thread: the bytes only go to the page cache.
    async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        let directory = self.path.parent().unwrap_or(&self.path);
        let create = || in_directory(directory, || File::create_new(&self.path)).map(Arc::new);
        let file = self
            .file
            .take()
            .map_or_else(create, Ok)
            .and_then(|file| (&*file).write_all(&bytes).map(|()| file));
        let file = self.file.insert(file.map_err(|error| failed(&self.path, error))?).clone();
        self.unsynced_bytes += bytes.len();
        if self.sync
            && self.unsynced_bytes >= SYNC_AHEAD_BYTES
            && self.syncing.as_ref().is_none_or(Task::is_finished)
        {
            self.end_sync().await?;
            self.unsynced_bytes = 0;
            let path = self.path.clone();
            self.syncing = Some(task::blocking(move || {
                file.sync_data().map_err(|error| failed(&path, error))
            }));
        }
        Ok(())
    }

    /// The system reports a failed write-back only once, so every sync's result counts.
    async fn end_sync(&mut self) -> Result<()> {
        match self.syncing.take() {
            Some(syncing) => syncing.await,
            None => Ok(()),
        }
    }
}
