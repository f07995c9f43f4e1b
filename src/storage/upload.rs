//! Streams a new data file to storage.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use object_store::path::Path;
use object_store::{
    MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload, PutPayloadMut, PutResult, UploadPart,
    WriteMultipart,
};

use super::Storage;
use super::background::Background;
use super::disk::{failed, in_directory};
use super::task::{self, Task};
use crate::error::Result;

/// A sync starts in the background after this many bytes, so that little is left for the last.
const SYNC_AHEAD_BYTES: usize = 4 << 20;

/// The size of each part that goes to an object store.
const PART_BYTES: usize = 10 << 20;
const PARTS_IN_FLIGHT: usize = 4;

pub(crate) enum Upload {
    Local(LocalFile),
    Object(Box<Object>),
}

/// Put in one request if it is small, and else in parts.
pub(crate) struct Object {
    store: Arc<dyn ObjectStore>,
    path: Path,
    held: PutPayloadMut,
    parts: Option<WriteMultipart>,
    aborts: Background,
}

/// An upload in parts that is aborted unless it is completed. A store would otherwise keep the parts
/// for ever.
struct AbortOnDrop {
    upload: Option<Box<dyn MultipartUpload>>,
    aborts: Background,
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
            None => {
                self.probe.iter().for_each(|probe| probe.start());
                let (store, aborts) = (self.store.clone(), self.aborts.clone());
                Upload::Object(Box::new(Object {
                    store,
                    path,
                    held: PutPayloadMut::new(),
                    parts: None,
                    aborts,
                }))
            }
        })
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Local(file) => file.write(bytes).await,
            Self::Object(object) => object.write(bytes).await,
        }
    }

    /// Writes the last bytes. On a disk, the file is only durable after [`Storage::sync`].
    pub async fn finish(mut self, bytes: Vec<u8>) -> Result<()> {
        self.write(bytes).await?;
        match self {
            Self::Local(mut file) => file.end_sync().await,
            Self::Object(object) => object.finish().await,
        }
    }
}

impl Object {
    async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.held.push(bytes.into());
        if self.parts.is_none() && self.held.content_length() > PART_BYTES {
            let upload = Some(self.store.put_multipart(&self.path).await?);
            let upload = Box::new(AbortOnDrop { upload, aborts: self.aborts.clone() });
            self.parts = Some(WriteMultipart::new_with_chunk_size(upload, PART_BYTES));
        }
        if let Some(parts) = &mut self.parts {
            parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
            std::mem::take(&mut self.held).freeze().into_iter().for_each(|bytes| parts.put(bytes));
        }
        Ok(())
    }

    async fn finish(self) -> Result<()> {
        match self.parts {
            Some(parts) => parts.finish().await?,
            None => self.store.put(&self.path, self.held.freeze()).await?,
        };
        Ok(())
    }
}

impl AbortOnDrop {
    fn upload(&mut self) -> &mut dyn MultipartUpload {
        self.upload.as_deref_mut().expect("nothing follows completion")
    }
}

#[async_trait]
impl MultipartUpload for AbortOnDrop {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.upload().put_part(data)
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        self.upload().complete().await.inspect(|_| self.upload = None)
    }

    /// Dropping does it, and that cannot be cancelled.
    async fn abort(&mut self) -> object_store::Result<()> {
        Ok(())
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(mut upload) = self.upload.take() {
            self.aborts.start(async move { drop(upload.abort().await) });
        }
    }
}

impl fmt::Debug for AbortOnDrop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.upload.fmt(f)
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
