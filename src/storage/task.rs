//! Work on other threads.

use std::future::Future;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};

use futures::stream::BoxStream;
use tokio::task::JoinHandle;

use crate::error::{Error, ErrorKind, Result};

/// How many threads can run at once.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Work that is already running, and that stops, where it can, when this is dropped.
pub(crate) struct Task<T>(JoinHandle<Result<T>>);

pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Task<T> {
    Task(tokio::spawn(work))
}

pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Task<T> {
    Task(tokio::task::spawn_blocking(work))
}

impl<T> Task<T> {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let joined = ready!(Pin::new(&mut self.0).poll(context));
        Poll::Ready(joined.unwrap_or_else(|error| Err(Error::wrap(ErrorKind::Io, error))))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs a blocking iterator on a thread of its own, starting now, at most `ahead` items ahead.
pub(crate) fn iterate<T: Send + 'static, I: Iterator<Item = Result<T>>>(
    ahead: usize,
    open: impl FnOnce() -> Result<I> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let (sender, receiver) = tokio::sync::mpsc::channel(ahead);
    let producer = blocking(move || {
        for item in open()? {
            if sender.blocking_send(item?).is_err() {
                break;
            }
        }
        Ok(())
    });
    // The producer's result ends the stream, so its failure cannot pass for the end of the input.
    let next = |(mut receiver, producer): (tokio::sync::mpsc::Receiver<T>, Task<()>)| async move {
        match receiver.recv().await {
            Some(item) => Ok(Some((item, (receiver, producer)))),
            None => producer.await.map(|()| None),
        }
    };
    Box::pin(futures::stream::try_unfold((receiver, producer), next))
}
