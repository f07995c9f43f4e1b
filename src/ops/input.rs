//! The rows of a statement that may have to run again.

use crate::commit::staged::Staged;
use crate::error::Result;
use crate::log::snapshot::Snapshot;
use crate::log::{Log, no_table};
use crate::scan::predicate::Predicate;
use crate::write::source::{Query, Source};

pub(super) struct Input {
    /// `None` once it has been read.
    source: Option<Source>,
    /// If the rows come from the very table that they are written to: the snapshot that `source`
    /// reads, and how to read another. Old rows would undo the commits made since.
    from_table: Option<(Snapshot, Query)>,
}

impl Input {
    pub fn new(mut source: Source, target: &Log) -> Self {
        let from_table = source.query.take().and_then(|query| {
            let target = target.storage.identity();
            Some((
                query.snapshots.iter().find(|read| read.storage().identity() == target)?.clone(),
                query,
            ))
        });
        Self { source: Some(source), from_table }
    }

    /// The rows for an attempt on `snapshot`, or `None` if those of the last attempt still serve.
    pub async fn take_for(&mut self, snapshot: Option<&Snapshot>) -> Result<Option<Source>> {
        let source = self.source.take();
        let Some((read, query)) = &self.from_table else { return Ok(source) };
        let snapshot = snapshot.ok_or_else(no_table)?;
        match source.filter(|_| (read.id(), read.version()) == (snapshot.id(), snapshot.version()))
        {
            Some(source) => Ok(Some(source)),
            None => (query.run)(snapshot.clone()).await.map(Some),
        }
    }

    pub fn reads_own_table(&self) -> bool {
        self.from_table.is_some()
    }

    pub async fn record_reads(&mut self, staged: &mut Staged, snapshot: &Snapshot) -> Result<()> {
        if self.reads_own_table() {
            staged.read(snapshot, Predicate::Constant(true)).await?;
        }
        Ok(())
    }
}
