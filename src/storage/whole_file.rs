//! A file of any size that readers may find by its name, so it must appear whole or not at all.

use object_store::ObjectStoreExt;

use super::Storage;
use super::upload::Upload;
use crate::error::{Error, ErrorKind, Result, optional};

/// Up to this size it is held in memory, and put in one request.
const MAX_HELD_BYTES: usize = 32 << 20;

pub(crate) struct WholeFile<'a> {
    storage: &'a Storage,
    uri: String,
    replace: bool,
    held: Vec<u8>,
    /// With the name that it goes to. On a disk, that is a temporary one.
    upload: Option<(String, Upload)>,
}

impl Storage {
    /// Unless it may `replace` one, it fails with `AlreadyExists` where a file has its name.
    pub fn whole_file(&self, uri: String, replace: bool) -> WholeFile<'_> {
        WholeFile { storage: self, uri, replace, held: Vec::new(), upload: None }
    }
}

impl WholeFile<'_> {
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<()> {
        if let Some((_, upload)) = &mut self.upload {
            return upload.write(bytes).await;
        }
        self.held.extend(bytes);
        if self.held.len() <= MAX_HELD_BYTES {
            return Ok(());
        }
        // An upload in parts cannot be made conditional.
        if !self.replace && optional(self.storage.info(&self.uri).await)?.is_some() {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("{} exists", self.uri)));
        }
        let directory = &self.uri[..self.uri.rfind('/').map_or(0, |at| at + 1)];
        let uri = match self.storage.is_local() {
            true => format!("{directory}.{}.tmp", self.storage.unique_id()),
            false => self.uri.clone(),
        };
        let upload = self.storage.upload(&uri)?;
        self.upload.insert((uri, upload)).1.write(std::mem::take(&mut self.held)).await
    }

    /// Stores the file with its `last` bytes, or if those are an error gives it up.
    pub async fn finish(self, last: Result<Vec<u8>>) -> Result<()> {
        let Self { storage, uri, replace, mut held, upload } = self;
        let Some((written_uri, upload)) = upload else {
            held.extend(last?);
            return match replace {
                true => storage.put(&uri, held.into()).await,
                false => storage.put_if_absent(&uri, held.into(), &[]).await.map(drop),
            };
        };
        if !storage.is_local() {
            let finished = async move { upload.finish(last?).await }.await;
            storage.aborts.wait().await;
            return finished;
        }
        let rename = async {
            upload.finish(last?).await?;
            storage.sync(&[&written_uri]).await?;
            let (from, to) = (storage.locate(&written_uri)?, storage.locate(&uri)?);
            match replace {
                true => storage.store.rename(&from, &to).await?,
                false => storage.store.rename_if_not_exists(&from, &to).await?,
            }
            storage.sync(&[&uri]).await
        };
        let renamed = rename.await;
        storage.discard(vec![written_uri]).await;
        renamed
    }
}
