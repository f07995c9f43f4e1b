//! Asks a store for a file's next row groups while this one is read. DataFusion asks for them one by
//! one, and would wait for each.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use crate::error::Result;
use crate::format::stored_chunk::byte_range;
use crate::storage::reader::RangeReader;
use crate::storage::task::{self, Task};

const MAX_GROUPS: usize = 16;
const MAX_BYTES: u64 = 32 << 20;

struct Started {
    group: usize,
    chunks: Vec<Range<u64>>,
    bytes: Task<Vec<Bytes>>,
}

pub(super) struct NextGroups {
    /// Those that start in this part of the file are this reader's.
    share: Range<u64>,
    budget_bytes: u64,
    /// How far to go ahead. It grows while no group is skipped.
    depth: usize,
    current: Option<usize>,
    started: VecDeque<Started>,
}

fn total(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end.saturating_sub(range.start)).sum()
}

fn holds(chunk: &Range<u64>, part: &Range<u64>) -> bool {
    chunk.start <= part.start && part.start <= part.end && part.end <= chunk.end
}

fn start_of(group: &RowGroupMetaData) -> Option<u64> {
    Some(byte_range(group.columns().first()?)?.start)
}

impl NextGroups {
    /// `memory_limit` is this reader's share.
    pub fn new(share: Range<u64>, may_skip: bool, memory_limit: Option<usize>) -> Self {
        let budget_bytes = memory_limit.map_or(MAX_BYTES, |limit| MAX_BYTES.min(limit as u64 / 8));
        let depth = if may_skip { 0 } else { MAX_GROUPS };
        Self { share, budget_bytes, depth, current: None, started: VecDeque::new() }
    }

    /// Takes note that `wanted` is read now, and gives it if it was asked for before.
    pub async fn read(
        &mut self,
        wanted: &[Range<u64>],
        footer: &ParquetMetaData,
        reader: &RangeReader,
    ) -> Option<Result<Vec<Bytes>>> {
        let first = wanted.first()?.start;
        let group = footer
            .row_groups()
            .iter()
            .rposition(|group| start_of(group).is_some_and(|at| at <= first))?;
        match self.current.replace(group) {
            Some(previous) if previous == group => return None,
            Some(previous) if previous + 1 == group => {
                self.depth = (self.depth * 2).clamp(2, MAX_GROUPS)
            }
            Some(_) => self.depth = 0,
            None => {}
        }
        self.started.retain(|started| started.group >= group);
        let own = self.started.pop_front_if(|started| started.group == group);
        self.start_after(group, wanted, footer, reader);

        let Started { chunks, bytes, .. } = own?;
        let places = wanted.iter().map(|part| chunks.iter().position(|chunk| holds(chunk, part)));
        let places: Vec<_> = places.collect::<Option<_>>()?;
        let slices = |bytes: Vec<Bytes>| {
            let slice = |(part, at): (&Range<u64>, usize)| {
                bytes[at].slice(
                    (part.start - chunks[at].start) as usize
                        ..(part.end - chunks[at].start) as usize,
                )
            };
            wanted.iter().zip(places).map(slice).collect()
        };
        Some(bytes.await.map(slices))
    }

    fn start_after(
        &mut self,
        group: usize,
        wanted: &[Range<u64>],
        footer: &ParquetMetaData,
        reader: &RangeReader,
    ) {
        let chunk =
            |group: usize, leaf: usize| byte_range(footer.row_group(group).columns().get(leaf)?);
        let is_read = |leaf: &usize| {
            chunk(group, *leaf).is_some_and(|chunk| wanted.iter().any(|part| holds(&chunk, part)))
        };
        let leaves: Vec<_> = (0..footer.row_group(group).num_columns()).filter(is_read).collect();
        let chunks_of =
            |group| leaves.iter().filter_map(|leaf| chunk(group, *leaf)).collect::<Vec<_>>();
        // A scan that picks pages here will do so in the next group too.
        if total(wanted) < total(&chunks_of(group)) / 2 {
            return;
        }
        let mut held: u64 = self.started.iter().map(|started| total(&started.chunks)).sum();
        let next = self.started.back().map_or(group, |started| started.group) + 1;
        for group in next..footer.num_row_groups().min(group + 1 + self.depth) {
            let chunks = chunks_of(group);
            held = held.saturating_add(total(&chunks));
            let is_own =
                start_of(footer.row_group(group)).is_some_and(|at| self.share.contains(&at));
            if !is_own || held > self.budget_bytes {
                break;
            }
            let (reader, ranges) = (reader.clone(), chunks.clone());
            let bytes = task::spawn(async move { reader.read(&ranges).await });
            self.started.push_back(Started { group, chunks, bytes });
        }
    }
}
