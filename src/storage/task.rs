//! Work on other threads.

use std::future::Future;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};

use futures::stream::BoxStream;
use tokio::sync::mpsc;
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
    let task = Task(tokio::spawn(work));
    // Tokio keeps the newest task for the spawning thread, where idle workers cannot take it. An
    // empty one pushes this out to the queue that they can steal from.
    tokio::spawn(async {});
    task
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

/// Computes on the runtime's workers, as DataFusion does. More threads than cores would gain
/// nothing, and each would keep memory of its own.
pub(crate) fn compute<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Task<T> {
    spawn(async move { work() })
}

/// What an iterator spends its time on.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    #[cfg(feature = "files")]
    Computing,
    MayBlock,
}

/// Runs an iterator in the background, starting now, at most `ahead` items ahead.
pub(crate) fn iterate<T: Send + 'static, I: Iterator<Item = Result<T>> + Send>(
    work: Work,
    ahead: usize,
    open: impl FnOnce() -> Result<I> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    iterate_after(work, ahead, async move { open() })
}

/// The same for an iterator that has to be waited for.
pub(crate) fn iterate_after<T: Send + 'static, I: Iterator<Item = Result<T>> + Send>(
    work: Work,
    ahead: usize,
    open: impl Future<Output = Result<I>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let (sender, receiver) = mpsc::channel(ahead);
    let produce = async move {
        let mut items = open.await?;
        while let Ok(place) = sender.reserve().await
            && let Some(item) = items.next()
        {
            place.send(item?);
        }
        Ok(())
    };
    let producer = match work {
        #[cfg(feature = "files")]
        Work::Computing => spawn(produce),
        Work::MayBlock => blocking(move || futures::executor::block_on(produce)),
    };
    received(receiver, producer)
}

/// Runs a stream in the background, starting now, at most `ahead` items ahead.
#[cfg(feature = "engine")]
pub(crate) fn stream_ahead<T: Send + 'static>(
    ahead: usize,
    open: impl Future<Output = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let (sender, receiver) = mpsc::channel(ahead);
    let produce = async move {
        let mut items = open.await?;
        while let Ok(place) = sender.reserve().await
            && let Some(item) = futures::StreamExt::next(&mut items).await
        {
            place.send(item?);
        }
        Ok(())
    };
    received(receiver, spawn(produce))
}

fn received<T: Send + 'static>(
    receiver: mpsc::Receiver<T>,
    producer: Task<()>,
) -> BoxStream<'static, Result<T>> {
    // The producer's result ends the stream, so its failure cannot pass for the end of the input.
    let next = |(mut receiver, producer): (mpsc::Receiver<T>, Task<()>)| async move {
        match receiver.recv().await {
            Some(item) => Ok(Some((item, (receiver, producer)))),
            None => producer.await.map(|()| None),
        }
    };
    Box::pin(futures::stream::try_unfold((receiver, producer), next))
}
