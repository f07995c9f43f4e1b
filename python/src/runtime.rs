//! Waits for the library with the GIL released, on threads that belong to this process.

use std::future::IntoFuture;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use lakebed::{Error, ErrorKind, Options};
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::errors::exception;
use crate::warnings;

/// Planning a long SQL expression recurses deeply.
const STACK_BYTES: usize = 256 << 20;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a thread that is reading a caller's stream is waited for.
const PATIENCE: Duration = Duration::from_secs(1);

/// With the process that started it. Only a thread that holds the GIL takes this lock, so no fork
/// finds it taken.
static THREADS: Mutex<Option<(u32, Arc<Runtime>)>> = Mutex::new(None);

/// Every handle's options start from these, and so share their background work.
pub static OPTIONS: LazyLock<Options> = LazyLock::new(Options::default);

/// They stay for as long as this is held.
pub fn threads(_: Python<'_>) -> PyResult<Arc<Runtime>> {
    let (mut current, process) = (THREADS.lock(), std::process::id());
    if let Some((_, runtime)) = current.as_ref().filter(|(owner, _)| *owner == process) {
        return Ok(runtime.clone());
    }
    warnings::start_collecting();
    let runtime =
        Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
    let runtime = Arc::new(runtime);
    // To drop a parent's runtime would be to wait for threads that this process does not have.
    std::mem::forget(current.replace((process, runtime.clone())));
    Ok(runtime)
}

/// Ctrl-C drops `work`, so a commit that was under way lands whole or not at all.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl IntoFuture<Output = lakebed::Result<T>, IntoFuture: Send + 'static>,
) -> PyResult<T> {
    let runtime = threads(py)?;
    let mut task = runtime.spawn(Box::pin(work.into_future()));
    let mut wait_for =
        |period| py.detach(|| runtime.block_on(async { timeout(period, &mut task).await }));
    let interruption = loop {
        if let Ok(finished) = wait_for(SIGNAL_INTERVAL) {
            warnings::issue(py)?;
            let panicked = |panic| Err(Error::new(ErrorKind::Io, format!("{panic}")));
            return finished.unwrap_or_else(panicked).map_err(exception);
        }
        if let Err(interruption) = py.check_signals() {
            break interruption;
        }
    };
    task.abort();
    let _ = py.detach(|| runtime.block_on(async { timeout(PATIENCE, task).await }));
    Err(interruption)
}

/// Waits for the checksums and checkpoints that commits have left to write.
#[pyfunction]
pub fn finish_background_work(py: Python<'_>) -> PyResult<()> {
    if THREADS.lock().as_ref().is_none_or(|(owner, _)| *owner != std::process::id()) {
        return Ok(());
    }
    wait(py, async {
        OPTIONS.finish_background_work().await;
        Ok(())
    })
}

/// Before a fork, so that the child inherits no connection and no lock of a thread that it lacks.
#[pyfunction]
pub fn stop_idle_threads(py: Python<'_>) -> PyResult<()> {
    finish_background_work(py)?;
    let is_idle = |(owner, runtime): &mut (u32, Arc<Runtime>)| {
        *owner == std::process::id() && Arc::strong_count(runtime) == 1
    };
    let idle = THREADS.lock().take_if(is_idle).and_then(|(_, runtime)| Arc::into_inner(runtime));
    py.detach(|| idle.into_iter().for_each(|runtime| runtime.shutdown_timeout(PATIENCE)));
    Ok(())
}
