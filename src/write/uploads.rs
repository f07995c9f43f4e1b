//! Lets finished files go up to a store together, so that a write does not wait for each in turn.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::error::Result;
use crate::storage::CONCURRENT_REQUESTS;
use crate::storage::task::{self, Task};
use crate::storage::upload::Upload;

/// A file takes a place for each this many of its bytes, which bounds the memory that they hold.
const BYTES_PER_PLACE: u64 = 2 << 20;

pub(super) struct Uploads {
    places: Arc<Semaphore>,
    running: Mutex<Vec<Task<()>>>,
}

impl Uploads {
    pub fn new() -> Self {
        Self { places: Arc::new(Semaphore::new(CONCURRENT_REQUESTS)), running: Mutex::default() }
    }

    /// Starts storing the `last` bytes of a file of `size`. It may fail for an earlier file.
    pub async fn finish(&self, upload: Upload, last: Vec<u8>, size: u64) -> Result<()> {
        if let Upload::Local(_) = upload {
            return upload.finish(last).await;
        }
        let places = size.div_ceil(BYTES_PER_PLACE).clamp(1, CONCURRENT_REQUESTS as u64 / 2);
        let held = self.places.clone().acquire_many_owned(places as u32).await;
        let ended: Vec<_> = {
            let mut running = self.running.lock();
            running
                .push(task::spawn(async move { upload.finish(last).await.map(|()| drop(held)) }));
            running.extract_if(.., |task| task.is_finished()).collect()
        };
        futures::future::try_join_all(ended).await.map(drop)
    }

    /// Waits for all of them, even if one fails.
    pub async fn wait(&self) -> Result<()> {
        let running = std::mem::take(&mut *self.running.lock());
        futures::future::join_all(running).await.into_iter().collect()
    }
}
