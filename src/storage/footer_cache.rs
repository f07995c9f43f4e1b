//! Parsed Parquet footers of data files, which never change once written.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaData;

use crate::format::page_index::LazyPageIndex;

const CAPACITY_BYTES: usize = 64 << 20;

/// Size and time are part of the key, in case a table is recreated with the same file names.
type Key = (Path, u64, i64);

#[derive(Default)]
pub(crate) struct FooterCache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    footers: HashMap<Key, (Arc<ParquetMetaData>, usize)>,
    oldest_first: VecDeque<Key>,
    bytes: usize,
}

fn key(file: &ObjectMeta) -> Key {
    (file.location.clone(), file.size, file.last_modified.timestamp_millis())
}

impl FooterCache {
    pub fn get(&self, file: &ObjectMeta) -> Option<Arc<ParquetMetaData>> {
        self.0.lock().footers.get(&key(file)).map(|(footer, _)| footer.clone())
    }

    pub fn insert(&self, file: &ObjectMeta, footer: Arc<ParquetMetaData>) {
        let bytes = footer.memory_size() + LazyPageIndex::memory_size_in(&footer);
        let mut entries = self.0.lock();
        entries.bytes += bytes;
        match entries.footers.insert(key(file), (footer, bytes)) {
            Some((_, replaced)) => entries.bytes -= replaced,
            None => entries.oldest_first.push_back(key(file)),
        }
        while entries.bytes > CAPACITY_BYTES
            && let Some(oldest) = entries.oldest_first.pop_front()
        {
            entries.bytes -= entries.footers.remove(&oldest).map_or(0, |(_, bytes)| bytes);
        }
    }
}
