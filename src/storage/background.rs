//! Requests that no operation waits for, but that should end before the process does.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

#[derive(Clone, Default)]
pub(crate) struct Background(Arc<Mutex<Vec<JoinHandle<()>>>>);

impl Background {
    /// Without a runtime, as when one is shutting down, the work is dropped.
    pub fn start(&self, work: impl Future<Output = ()> + Send + 'static) {
        let Ok(runtime) = Handle::try_current() else { return };
        let mut tasks = self.0.lock();
        tasks.retain(|task| !task.is_finished());
        tasks.push(runtime.spawn(work));
    }

    pub async fn wait(&self) {
        let tasks = std::mem::take(&mut *self.0.lock());
        futures::future::join_all(tasks).await;
    }
}
