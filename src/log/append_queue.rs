//! The appends that wait to commit through one handle.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::Error;
use crate::format::Version;
use crate::format::action::DataFile;
use crate::format::definition::Definition;

#[derive(Clone)]
pub(crate) enum Fate {
    Waiting,
    /// Another append has taken it into its commit. It stays so if that one is cancelled.
    Taken,
    Committed(Version),
    Failed(Error),
}

pub(crate) struct QueuedAppend {
    pub files: Vec<Arc<DataFile>>,
    pub definition: Arc<Definition>,
    pub operation: String,
    pub metrics: Vec<(&'static str, u64)>,
    pub fate: Mutex<Fate>,
}

#[derive(Default)]
pub(crate) struct AppendQueue {
    /// Held by the append that commits for the others.
    pub lead: tokio::sync::Mutex<()>,
    /// Weak, so that a cancelled append leaves.
    appends: Mutex<Vec<Weak<QueuedAppend>>>,
}

impl AppendQueue {
    pub fn push(&self, append: &Arc<QueuedAppend>) {
        self.appends.lock().push(Arc::downgrade(append));
    }

    /// Marks the waiting appends that `fit` as taken, and gives them.
    pub fn take(&self, fit: impl Fn(&QueuedAppend) -> bool) -> Vec<Arc<QueuedAppend>> {
        let mut taken = Vec::new();
        self.appends.lock().retain(|append| {
            let Some(append) = append.upgrade() else { return false };
            if matches!(*append.fate.lock(), Fate::Waiting) && fit(&append) {
                *append.fate.lock() = Fate::Taken;
                taken.push(append);
            }
            true
        });
        taken
    }
}
