//! How a table's rows are spread over files and partitions.

use std::sync::Arc;

use super::{Finding, command, count};
use crate::admin::Files;
use crate::format::action::{DataFile, total_size};
use crate::format::amounts::show_size;
use crate::format::buckets::Buckets;
use crate::format::partition;
use crate::format::stats_json;
use crate::log::snapshot::Snapshot;

/// Below this, opening a file takes about as long as reading it.
const TINY_BYTES: u64 = 1 << 20;
const SIZE_STEPS: [u64; 6] = [64 << 10, TINY_BYTES, 8 << 20, 32 << 20, 128 << 20, 1 << 30];

pub(super) fn small_files(table: &Snapshot, partitions: &[Files]) -> Finding {
    let (target, buckets) = (
        table.definition().properties.target_file_bytes,
        Buckets::of(table.definition()).ok().flatten(),
    );
    let (mut histogram, mut small, mut needless) = ([0; SIZE_STEPS.len() + 1], 0, 0);
    for files in partitions {
        files
            .iter()
            .for_each(|file| histogram[SIZE_STEPS.partition_point(|step| *step <= file.size)] += 1);
        let own: Files = files.iter().filter(|file| file.size < target / 2).cloned().collect();
        let needed = total_size(&own)
            .div_ceil(target)
            .max(buckets.as_ref().map_or(1, |buckets| buckets.count.into()));
        small += own.len() as u64;
        needless += (own.len() as u64).saturating_sub(needed);
    }
    let all: u64 = histogram.iter().sum();
    let label = |step: usize| match SIZE_STEPS.get(step) {
        Some(limit) => format!("under {}", show_size(*limit)),
        None => format!("{} or more", show_size(SIZE_STEPS[step - 1])),
    };
    let summary = format!(
        "{small} of {} are under {}; packed, there would be {}",
        count(all, "file"),
        show_size(target / 2),
        all - needless
    );
    Finding {
        figures: histogram
            .iter()
            .enumerate()
            .map(|(step, files)| (label(step), *files as f64))
            .collect(),
        ..Finding::new("small files", summary)
    }
    .problem_if(needless >= 8 && needless * 4 > all, || command("optimize", table, ""))
}

/// Nothing for a table without partitions.
pub(super) fn partitioning(table: &Snapshot, partitions: &[Files]) -> Vec<Finding> {
    const MANY: usize = 100;
    const SKEW: u64 = 10;
    let fields = &table.definition().partition_fields;
    let mut sizes: Vec<_> = partitions.iter().map(|files| (total_size(files), &files[0])).collect();
    sizes.sort_unstable_by_key(|(bytes, _)| *bytes);
    let Some(&(largest, in_largest)) = sizes.last().filter(|_| !fields.is_empty()) else {
        return Vec::new();
    };
    let (median, total) =
        (sizes[(sizes.len() - 1) / 2].0, sizes.iter().map(|(bytes, _)| bytes).sum::<u64>());
    let cluster = || command("optimize", table, "--unpartition");
    let name = fields.iter().map(|field| {
        format!(
            "{}={}",
            field.name,
            partition::lookup(&in_largest.partition_values, field.stored_name()).unwrap_or("NULL")
        )
    });
    let name = name.collect::<Vec<_>>().join(", ");
    vec![
        Finding::new(
            "partitions",
            format!(
                "{}, the median one of {}",
                count(sizes.len() as u64, "partition"),
                show_size(median)
            ),
        )
        .with([("partitions", sizes.len() as u64), ("medianBytes", median)])
        .problem_if(sizes.len() >= MANY && median < TINY_BYTES, cluster),
        Finding::new(
            "skew",
            format!(
                "the largest partition ({name}) has {}, {}% of the table",
                show_size(largest),
                largest as u128 * 100 / total.max(1) as u128
            ),
        )
        .with([("largestBytes", largest), ("medianBytes", median)])
        .problem_if(largest > SKEW * median && largest > total / 4, cluster),
    ]
}

pub(super) fn deleted_rows(table: &Snapshot, files: &[Arc<DataFile>]) -> Finding {
    let deleted: u64 =
        files.iter().filter_map(|file| Some(file.deletion_vector.as_ref()?.cardinality)).sum();
    if deleted == 0 {
        return Finding::new("deleted rows", "no file holds deleted rows".into())
            .with([("deletedRows", 0)]);
    }
    let stored =
        files.iter().filter_map(|file| stats_json::num_records(file)).sum::<u64>().max(deleted);
    let share = deleted as f64 / stored as f64;
    Finding::new(
        "deleted rows",
        format!(
            "{deleted} of the {stored} stored rows ({:.1}%) are deleted, but still read past",
            share * 100.0
        ),
    )
    .with([("deletedRows", deleted), ("storedRows", stored)])
    .problem_if(share > 0.05, || command("optimize", table, "--purge"))
}
