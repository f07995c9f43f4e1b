//! Asks a store for a scan's next files while it reads this one. DataFusion opens them one by one,
//! and would wait for each.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;

use crate::storage::reader::RangeReader;
use crate::storage::{CONCURRENT_REQUESTS, Storage};

pub(super) struct ReadAhead {
    storage: Arc<Storage>,
    files: Vec<ObjectMeta>,
    positions: HashMap<Path, usize>,
    /// By position.
    started: Mutex<BTreeMap<usize, RangeReader>>,
}

impl ReadAhead {
    /// A disk needs none.
    pub fn new<'a>(
        storage: &Arc<Storage>,
        files: impl Iterator<Item = &'a ObjectMeta>,
    ) -> Option<Self> {
        let files: Vec<_> = (!storage.is_local()).then_some(files)?.cloned().collect();
        let positions = files.iter().map(|file| file.location.clone()).zip(0..).collect();
        Some(Self { storage: storage.clone(), files, positions, started: Mutex::default() })
    }

    /// The reader of `file`, which the scan has just reached.
    pub fn reader(&self, file: &ObjectMeta) -> Option<RangeReader> {
        let (position, mut started) = (*self.positions.get(&file.location)?, self.started.lock());
        started
            .extract_if(position.saturating_sub(CONCURRENT_REQUESTS)..position, |_, _| true)
            .for_each(drop);
        for (at, file) in self.files.iter().enumerate().skip(position).take(CONCURRENT_REQUESTS) {
            if let Entry::Vacant(place) = started.entry(at) {
                let reader = self.storage.reader(&file.location, file.size).ok()?;
                if reader.comes_whole() || self.storage.footers.get(file).is_none() {
                    reader.prefetch();
                }
                place.insert(reader);
            }
        }
        started.get(&position).cloned()
    }
}
