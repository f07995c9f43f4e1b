//! One process's connection to the store, with all that can go wrong on the way.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lakebed::object_store::path::Path;
use lakebed::object_store::*;

use super::files::{Deletion, Put, is_in_log, version_of_commit};
use super::world::{DAY_MS, Process, State};

tokio::task_local! {
    /// The number of the statement that this task is running.
    pub static STATEMENT: usize;
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Refused,
    ReplyLost,
    /// The client sends it again, and sees only the second reply.
    Resent,
    /// The client gives up, and the request takes effect afterwards.
    Late,
    /// Nothing gets through for some seconds after it takes effect.
    Outage,
}

#[derive(Clone, Debug)]
pub struct Connection {
    process: Arc<Process>,
    down_until_ms: Arc<std::sync::Mutex<i64>>,
}

fn timeout() -> Error {
    Error::Generic { store: "simulated", source: "timed out".into() }
}

fn not_simulated(operation: &str) -> Error {
    Error::NotImplemented { operation: operation.into(), implementer: "the simulator".into() }
}

fn delay_ms(state: &mut State, may_stall: bool) -> i64 {
    if state.weather.latency_ms.is_some() {
        return 0;
    }
    if may_stall && state.happens(state.weather.stall) {
        state.count("stalls of days");
        // Longer than the others' pauses, so that they can commit and clean up meanwhile.
        return 5 * DAY_MS;
    }
    state.dice.pick(&[1, 1, 2, 3, 5, 8, 13, 40, 150, 1, 2, 3, 5, 8, 13, 900])
}

impl Connection {
    pub fn new(process: &Arc<Process>) -> Self {
        Self { process: process.clone(), down_until_ms: Arc::default() }
    }

    /// Carries a request to the store, where it has its `effect`, and the reply back. One that
    /// `must_arrive_soon` is on its way for seconds at most, as the protocol assumes.
    async fn request<T>(
        &self,
        (verb, path): (&str, &Path),
        must_arrive_soon: bool,
        effect: impl Fn(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (process, world) = (&self.process, &self.process.world);
        process.stop_if_dead().await;
        let (there_ms, back_ms, fault, crashes) = {
            let state = &mut *world.state();
            let is_commit = verb == "PUT" && version_of_commit(path).is_some();
            // The commit is where it matters most.
            let odds = |usual: u8| if is_commit { usual.div_ceil(8) } else { usual };
            let faults =
                [Fault::Refused, Fault::ReplyLost, Fault::Resent, Fault::Late, Fault::Outage];
            let fault = state.happens(odds(state.weather.fault)).then(|| state.dice.pick(&faults));
            let is_down = state.now_ms < *self.down_until_ms.lock().unwrap();
            let crashes = state.happens(odds(state.weather.crash));
            (
                state.weather.latency_ms.unwrap_or_else(|| delay_ms(state, !must_arrive_soon)),
                delay_ms(state, true),
                if is_down { Some(Fault::Refused) } else { fault },
                crashes,
            )
        };
        world.sleep(there_ms).await;
        process.stop_if_dead().await;
        let reply = {
            let state = &mut *world.state();
            fault.inspect(|_| state.count("faults"));
            let reply = match fault {
                None => effect(state),
                Some(Fault::Refused) => Err(timeout()),
                Some(Fault::ReplyLost) => effect(state).and(Err(timeout())),
                Some(Fault::Resent) => effect(state).and_then(|_| effect(state)),
                Some(Fault::Outage) => {
                    *self.down_until_ms.lock().unwrap() = state.now_ms + 4_000;
                    effect(state).and(Err(timeout()))
                }
                Some(Fault::Late) => {
                    let (world, late_ms) =
                        (world.clone(), state.dice.pick(&[10, 100, 1_000, 20_000]));
                    state.count(if verb == "PUT" { "late puts" } else { "other late requests" });
                    tokio::spawn(async move {
                        world.sleep(late_ms).await;
                        let _ = effect(&mut world.state());
                    });
                    Err(timeout())
                }
            };
            let outcome = if reply.is_ok() { "ok" } else { "error" };
            state.note(format_args!("{process:?} {verb} {path} {fault:?} {outcome}"));
            if crashes {
                state.count("crashes");
                state.note(format_args!("{process:?} crashes"));
                process.crash();
            }
            reply
        };
        world.sleep(back_ms).await;
        process.stop_if_dead().await;
        reply
    }

    /// In no order. A file that comes or goes meanwhile may or may not be in it.
    async fn listing(self, prefix: Option<Path>) -> Result<Vec<ObjectMeta>> {
        let (world, shown) = (&self.process.world, prefix.clone().unwrap_or_default());
        let (earlier, duration_ms) = {
            let state = &mut *world.state();
            (state.files.under(prefix.as_ref()), delay_ms(state, false))
        };
        world.sleep(duration_ms).await;
        let list = move |state: &mut State| {
            let mut listed = state.files.under(prefix.as_ref());
            let has = |files: &[ObjectMeta], file: &ObjectMeta| {
                files.iter().any(|f| f.location == file.location)
            };
            let gone: Vec<_> = earlier.iter().filter(|file| !has(&listed, file)).cloned().collect();
            listed.retain(|file| has(&earlier, file) || !state.dice.one_in(3));
            listed.extend(gone.into_iter().filter(|_| state.dice.one_in(2)));
            fastrand::Rng::with_seed(state.dice.below(255) as u64).shuffle(&mut listed);
            Ok(listed)
        };
        self.request(("LIST", &shown), true, list).await
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.process)
    }
}

#[async_trait]
impl ObjectStore for Connection {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let put = Put {
            path: path.clone(),
            bytes: payload.into(),
            only_if_absent: options.mode == PutMode::Create,
            statement: STATEMENT.try_get().ok(),
        };
        let is_commit = version_of_commit(path).is_some();
        let has_sidecar = put.bytes.windows(18).any(|name| name == b"checkpointMetadata");
        let store = move |state: &mut State| {
            let stored = state.files.put(put.clone(), state.now_ms);
            if is_commit {
                state.count(if stored.is_ok() { "commits" } else { "lost races" });
            }
            stored
        };
        let meta = self.request(("PUT", path), is_commit || has_sidecar, store).await?;
        Ok(PutResult { e_tag: meta.e_tag, version: None, extensions: Default::default() })
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let wanted = path.clone();
        let get = move |state: &mut State| {
            let missing =
                || Error::NotFound { path: wanted.to_string(), source: "no such file".into() };
            state.files.stored.get(&wanted).cloned().ok_or_else(missing)
        };
        let (meta, bytes) = self.request(("GET", path), false, get).await?;
        options.check_preconditions(&meta)?;
        let range = options.range.map_or(0..meta.size, |range| range.as_range(meta.size).unwrap());
        let bytes = bytes.slice(range.start as usize..range.end as usize);
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult {
            payload,
            meta,
            range,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let connection = self.clone();
        let delete = move |path: Path| {
            let (connection, doomed) = (connection.clone(), path.clone());
            let statement = STATEMENT.try_get().ok();
            let remove = move |state: &mut State| {
                match state.files.stored.remove(&doomed) {
                    Some(_) if is_in_log(&doomed) => state.count("log files cleaned up"),
                    Some((_, bytes)) => {
                        state.count("other files deleted");
                        let deletion = Deletion { bytes, statement, time_ms: state.now_ms };
                        state.files.deleted.insert(doomed.clone(), deletion);
                    }
                    None => {}
                }
                Ok(doomed.clone())
            };
            async move { connection.request(("DELETE", &path), false, remove).await }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let listing = stream::once(self.clone().listing(prefix.cloned()));
        listing.map_ok(|files| stream::iter(files).map(Ok)).try_flatten().boxed()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(not_simulated("an upload in parts"))
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(not_simulated("a listing of directories"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(not_simulated("a copy"))
    }
}
