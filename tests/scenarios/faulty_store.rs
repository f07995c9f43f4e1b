//! An in-memory store that fails, or lets another writer in, at chosen commits.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use lakebed::object_store::memory::InMemory;
use lakebed::object_store::path::Path;
use lakebed::object_store::*;
use lakebed::{Environment, Options, Table};
use tokio::sync::Notify;
use uuid::Uuid;

/// What happens to one attempt to put a commit.
pub enum Fault {
    /// It fails, and is not stored.
    Refused,
    /// It is stored, but the reply is a timeout.
    ReplyLost,
    /// It is stored, then resent by the client, and answered "already exists".
    Resent,
    /// It is stored, and then the store stops answering.
    Outage,
    /// Another writer gets to run first.
    Overtaken(BoxFuture<'static, ()>),
}

#[derive(Default)]
pub struct FaultyStore {
    inner: Arc<InMemory>,
    faults: Mutex<VecDeque<Fault>>,
    is_down: Mutex<bool>,
    pub refuses_checkpoints: Mutex<bool>,
    pub resends_sidecars: Mutex<bool>,
    /// The end of a file's name, and what happens just before that is first read.
    before_read: Mutex<Option<(&'static str, BoxFuture<'static, ()>)>>,
    pub uploads: Arc<Uploads>,
}

/// What becomes of uploads in parts.
#[derive(Debug, Default)]
pub struct Uploads {
    /// The number of a part that fails.
    pub failing_part: Mutex<Option<usize>>,
    /// Completing one never ends, and notifies `is_completing`.
    pub hang: Mutex<bool>,
    pub is_completing: Notify,
    pub open: AtomicUsize,
}

#[derive(Debug)]
struct Upload {
    inner: Box<dyn MultipartUpload>,
    parts: usize,
    all: Arc<Uploads>,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts += 1;
        match *self.all.failing_part.lock().unwrap() == Some(self.parts) {
            true => async { Err(timeout()) }.boxed(),
            false => self.inner.put_part(data),
        }
    }

    async fn complete(&mut self) -> Result<PutResult> {
        if *self.all.hang.lock().unwrap() {
            self.all.is_completing.notify_one();
            std::future::pending::<()>().await;
        }
        self.all.open.fetch_sub(1, Ordering::Relaxed);
        self.inner.complete().await
    }

    async fn abort(&mut self) -> Result<()> {
        self.all.open.fetch_sub(1, Ordering::Relaxed);
        self.inner.abort().await
    }
}

/// Time that passes only when a writer pauses.
#[derive(Debug, Default)]
struct VirtualTime(AtomicI64);

impl Environment for VirtualTime {
    fn now_ms(&self) -> i64 {
        self.0.load(Ordering::Relaxed)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.0.fetch_add(duration.as_millis() as i64 + 1, Ordering::Relaxed);
        async {}.boxed()
    }

    fn unique_id(&self) -> Uuid {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Uuid::from_u128(NEXT.fetch_add(1, Ordering::Relaxed) as u128)
    }
}

fn timeout() -> Error {
    Error::Generic { store: "faulty", source: "timed out".into() }
}

impl FaultyStore {
    pub fn options(self: &Arc<Self>) -> Options {
        Options::default().store(self.clone()).environment(Arc::new(VirtualTime::default()))
    }

    /// A handle that meets the faults.
    pub fn table(self: &Arc<Self>) -> Table {
        Table::at("lake/t", self.options()).unwrap()
    }

    /// A handle on the same table that meets none.
    pub fn rival(&self) -> Table {
        Table::at("lake/t", self.rival_options()).unwrap()
    }

    pub fn rival_options(&self) -> Options {
        Options::default().store(self.inner.clone())
    }

    pub fn inject(&self, fault: Fault) {
        self.faults.lock().unwrap().push_back(fault);
    }

    /// Drops the faults that have not struck.
    pub fn heal(&self) {
        self.faults.lock().unwrap().clear();
    }

    /// Runs `work` just before the next attempt to commit.
    pub fn overtake<T>(
        &self,
        work: impl IntoFuture<Output = lakebed::Result<T>, IntoFuture: Send + 'static>,
    ) {
        self.inject(Fault::Overtaken(work.into_future().map(|done| drop(done.unwrap())).boxed()));
    }

    /// Just before a file whose name has this `end` is read, another writer commits, checkpoints and
    /// cleans up all the log before that.
    pub fn clean_up_before_reading(&self, end: &'static str) {
        let (rival, inner) = (self.rival(), self.inner.clone());
        let clean_up = async move {
            rival.alter().set_property("rival", "here").await.unwrap();
            let kept = format!("lake/t/_delta_log/{:020}", rival.checkpoint().await.unwrap());
            let files: Vec<_> = inner.list(Some(&"lake/t/_delta_log".into())).collect().await;
            for file in
                files.into_iter().flatten().filter(|file| file.location.as_ref() < kept.as_str())
            {
                inner.delete(&file.location).await.unwrap();
            }
        };
        *self.before_read.lock().unwrap() = Some((end, clean_up.boxed()));
    }

    pub async fn data_files(&self) -> usize {
        let files: Vec<_> = self.inner.list(None).collect().await;
        files
            .iter()
            .map(|file| file.as_ref().unwrap().location.as_ref())
            .filter(|path| !path.contains("_delta_log") && !path.ends_with("_probe"))
            .count()
    }

    fn check_up(&self) -> Result<()> {
        if *self.is_down.lock().unwrap() { Err(timeout()) } else { Ok(()) }
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FaultyStore")
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.check_up()?;
        if path.as_ref().contains("checkpoint") && *self.refuses_checkpoints.lock().unwrap() {
            return Err(timeout());
        }
        let fault = path
            .as_ref()
            .ends_with(".json")
            .then(|| self.faults.lock().unwrap().pop_front())
            .flatten();
        let is_resent =
            path.as_ref().contains("_sidecars") && *self.resends_sidecars.lock().unwrap();
        let fault = fault.or(is_resent.then_some(Fault::Resent));
        let put = || self.inner.put_opts(path, payload.clone(), options.clone());
        match fault {
            None => put().await,
            Some(Fault::Refused) => Err(timeout()),
            Some(Fault::ReplyLost) => put().await.and(Err(timeout())),
            Some(Fault::Resent) => put().await.and(put().await),
            Some(Fault::Outage) => {
                *self.is_down.lock().unwrap() = true;
                put().await.and(Err(timeout()))
            }
            Some(Fault::Overtaken(rival)) => {
                rival.await;
                put().await
            }
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.uploads.open.fetch_add(1, Ordering::Relaxed);
        let inner = self.inner.put_multipart_opts(path, options).await?;
        Ok(Box::new(Upload { inner, parts: 0, all: self.uploads.clone() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.check_up()?;

        let hook =
            self.before_read.lock().unwrap().take_if(|(end, _)| path.as_ref().ends_with(*end));
        if let Some((_, work)) = hook {
            work.await;
        }
        self.inner.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}
