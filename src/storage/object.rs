//! Byte ranges of one file in an object store, in as few requests as will do.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, coalesce_ranges};
use tokio::sync::OnceCell;

use super::Stamp;
use crate::error::{Error, Result};

/// Enough for most footers with their page index, so that a store is asked once.
pub(super) const FOOTER_PREFETCH_BYTES: u64 = 512 << 10;

pub(super) struct Object {
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// If it is known, reads fail once another file has taken the name.
    stamp: Stamp,
    /// The first bytes, if they came with an earlier request.
    start: Bytes,
    /// The last ones, and where they begin.
    end: OnceCell<(u64, Bytes)>,
}

impl Object {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path, stamp: Stamp, start: Bytes) -> Self {
        Self { store, path, stamp, start, end: OnceCell::new() }
    }

    fn held(&self, range: &Range<u64>) -> Option<Bytes> {
        let part_of = |offset: u64, bytes: &Bytes| {
            let within = range.start.checked_sub(offset)? as usize..(range.end - offset) as usize;
            (within.end <= bytes.len()).then(|| bytes.slice(within))
        };
        part_of(0, &self.start)
            .or_else(|| self.end.get().and_then(|(offset, bytes)| part_of(*offset, bytes)))
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let options = GetOptions::new().with_range(Some(range)).with_if_match(self.stamp.clone());
        match self.store.get_opts(&self.path, options).await {
            Err(object_store::Error::Precondition { .. }) => {
                Err(Error::corrupt("it was replaced while it was read"))
            }
            found => Ok(found?.bytes().await?),
        }
    }

    /// Fetches the end of the file, unless that is at hand or on its way.
    pub async fn hold_end(&self, size: u64) -> Result<()> {
        if size <= self.start.len() as u64 {
            return Ok(());
        }
        let offset = size.saturating_sub(FOOTER_PREFETCH_BYTES);
        let fetch = || async { Ok((offset, self.fetch(offset..size).await?)) };
        self.end.get_or_try_init(fetch).await.map(drop)
    }

    /// Ranges that lie close together take one request, and the requests run at once.
    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let at_hand =
            |range: &Range<u64>| self.held(range).or_else(|| range.is_empty().then(Bytes::new));
        let missing: Vec<_> =
            ranges.iter().filter(|range| at_hand(range).is_none()).cloned().collect();
        let fetch = |range: Range<u64>| async move {
            let (length, bytes) = (range.end - range.start, self.fetch(range).await?);
            if bytes.len() as u64 == length { Ok(bytes) } else { Err(cut_short()) }
        };
        let mut fetched = missing
            .iter()
            .zip(coalesce_ranges(&missing, fetch, OBJECT_STORE_COALESCE_DEFAULT).await?)
            .peekable();
        let next = |range| {
            fetched
                .next_if(|(asked, _)| *asked == range)
                .map(|(_, bytes)| bytes)
                .or_else(|| at_hand(range))
        };
        ranges.iter().map(next).collect::<Option<_>>().ok_or_else(cut_short)
    }
}

pub(super) fn cut_short() -> Error {
    Error::corrupt("the file is shorter than its metadata says")
}
