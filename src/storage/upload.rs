//! Streams a new data file to storage.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::Storage;
use super::task::{self, Task};
use crate::error::{Error, ErrorKind, Result};

/// A sync starts in the background after this many bytes, so that little is left for the last.
const SYNC_AHEAD_BYTES: usize = 4 << 20;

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
            None => Upload::Object(Box::new(BufWriter::new(self.store.clone(), path))),
        })
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Local(file) => file.write(bytes, false).await,
            Self::Object(writer) => {
                let written = writer.put(bytes.into()).await;
                if written.is_err() {
                    let _ = writer.abort().await;
                }
                Ok(written?)
            }
        }
    }

    /// Writes the last bytes and waits until the contents are durable. On a disk, the name is
    /// only durable after [`Storage::sync_names`].
    pub async fn finish(mut self, bytes: Vec<u8>) -> Result<()> {
        if let Self::Local(file) = &mut self {
            return file.write(bytes, true).await;
        }
        self.write(bytes).await?;
        if let Self::Object(mut writer) = self {
            writer.shutdown().await?;
        }
        Ok(())
    }
}

impl LocalFile {
    async fn write(&mut self, bytes: Vec<u8>, last: bool) -> Result<()> {
        self.unsynced_bytes += bytes.len();
        let (path, open, sync_now) = (self.path.clone(), self.file.take(), last && self.sync);
        let written = task::blocking(move || {
            let attempt = || {
                let file = match open {
                    Some(file) => file,
                    None => Arc::new(create(&path)?),
                };
                (&*file).write_all(&bytes)?;
                if sync_now {
                    file.sync_data()?;
                }
                Ok::<_, std::io::Error>(file)
            };
            attempt().map_err(|error| Error::wrap(ErrorKind::Io, error).context(path.display()))
        });
        let file = self.file.insert(written.await?).clone();
        // The system reports a failed write-back only once, so every sync's result counts.
        if let Some(syncing) = self.syncing.take_if(|syncing| last || syncing.is_finished()) {
            syncing.await.map_err(|error| error.context(self.path.display()))?;
        }
        if self.sync && !last && self.syncing.is_none() && self.unsynced_bytes >= SYNC_AHEAD_BYTES {
            self.unsynced_bytes = 0;
            self.syncing = Some(task::blocking(move || Ok(file.sync_data()?)));
        }
        Ok(())
    }
}

fn create(path: &std::path::Path) -> std::io::Result<File> {
    File::create_new(path).or_else(|error| match path.parent() {
        Some(parent) if error.kind() == std::io::ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| File::create_new(path))
        }
        _ => Err(error),
    })
}
