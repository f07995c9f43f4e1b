//! The tables that statements name by path.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;
use crate::log::Log;
use crate::storage::Storage;
use crate::storage::options::Options;

/// Keeps each table's log, and so its caches. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    pub options: Options,
    logs: Arc<Mutex<HashMap<String, Arc<Log>>>>,
}

impl Catalog {
    pub fn new(options: Options) -> Self {
        Self { options, logs: Arc::default() }
    }

    pub fn log(&self, path: &str) -> Result<Arc<Log>> {
        let mut logs = self.logs.lock();
        if !logs.contains_key(path) {
            let storage = Storage::new(path, self.options.clone())?;
            logs.insert(path.to_owned(), Arc::new(Log::new(storage)));
        }
        Ok(logs[path].clone())
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.logs.lock().keys()).finish()
    }
}
