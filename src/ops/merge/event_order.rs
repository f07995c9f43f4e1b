//! Reduces change events, sorted by key and sequence, to those that count.

use std::ops::Range;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, partition, take_record_batch};
use arrow::datatypes::UInt32Type;
use futures::{StreamExt, TryStreamExt, stream};

use super::events::{IS_DELETE, SEQUENCE};
use super::source_rows::Rows;
use crate::engine::same::same_rows;
use crate::error::{Error, Result};
use crate::format::cast::{brief, describe_row};
use crate::ops::change::spool::compact;

/// Drops the events that a later or an identical one makes needless.
pub(super) struct Reducer {
    /// The positions of the key columns, and then of the one that sorts as [`SEQUENCE`] does.
    pub order: Vec<usize>,
    /// What two events with the same key and sequence must agree in, unless both are deletes.
    pub compared: Vec<usize>,
    pub keeps_history: bool,
    pub has_sequence: bool,
}

fn runs(batch: &RecordBatch, columns: &[usize]) -> Result<Vec<Range<usize>>> {
    Ok(partition(batch.project(columns)?.columns())?.ranges())
}

impl Reducer {
    /// No key has events in two of the batches that it gives.
    pub fn reduce(self, sorted: Rows) -> Rows {
        let next = |(reducer, mut sorted, mut open): (
            Self,
            stream::Fuse<Rows>,
            Option<RecordBatch>,
        )| async move {
            let batch = match (sorted.try_next().await?, open.take()) {
                (None, None) => return Ok(None),
                (None, Some(last)) => last,
                (Some(batch), earlier) => {
                    let batch = concat_batches(batch.schema_ref(), earlier.iter().chain([&batch]))?;
                    // The last key may go on in the next batch.
                    let last_key = runs(&batch, reducer.keys())?.pop().unwrap_or_default();
                    let pending = match reducer.keeps_history {
                        true => last_key.start,
                        false => runs(&batch, &reducer.order)?.pop().unwrap_or_default().start,
                    };
                    open = Some(compact(&batch.slice(pending, batch.num_rows() - pending))?);
                    batch.slice(0, last_key.start)
                }
            };
            Ok::<_, Error>(Some((reducer.of_whole_keys(&batch)?, (reducer, sorted, open))))
        };
        let batches = stream::try_unfold((self, sorted.fuse(), None), next);
        batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).boxed()
    }

    fn keys(&self) -> &[usize] {
        &self.order[..self.order.len() - 1]
    }

    fn of_whole_keys(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut key_ends = runs(batch, self.keys())?.into_iter().map(|key| key.end).peekable();
        let mut ties = runs(batch, &self.order)?;
        ties.retain(|tie| key_ends.next_if_eq(&tie.end).is_some() || self.keeps_history);
        let repeated = UInt32Array::from_iter_values(
            ties.iter().flat_map(|tie| tie.start as u32 + 1..tie.end as u32),
        );
        if !repeated.is_empty() {
            let before = take_record_batch(batch, &repeated.unary::<_, UInt32Type>(|row| row - 1))?;
            self.check_same(&before, &take_record_batch(batch, &repeated)?)?;
        }
        let kept = UInt32Array::from_iter_values(ties.iter().map(|tie| tie.start as u32));
        compact(&take_record_batch(batch, &kept)?)
    }

    fn check_same(&self, first: &RecordBatch, second: &RecordBatch) -> Result<()> {
        let pairs: Vec<_> = self
            .compared
            .iter()
            .map(|&at| (first.column(at).clone(), second.column(at).clone()))
            .collect();
        let same = same_rows(&pairs, first.num_rows())?;
        let [a, b] = [first, second].map(|batch| batch[IS_DELETE].as_boolean());
        let differs =
            |&row: &usize| a.value(row) != b.value(row) || !(a.value(row) || same.value(row));
        let Some(row) = (0..first.num_rows()).find(differs) else { return Ok(()) };
        let key = describe_row(&first.project(self.keys())?, row);
        Err(Error::invalid(match self.has_sequence {
            true => format!(
                "two different changes to the key {key} both have the sequence {}, so their order \
                 is unknown; sequence by a column that tells them apart",
                brief(&first[SEQUENCE], row)
            ),
            false => format!(
                "the source has two different changes to the key {key}; say which is the later \
                 with --sequence-by"
            ),
        }))
    }
}
