//! How well the statistics in the log let a filter skip files.

use arrow::array::Array;
use arrow::compute::{concat, rank};

use super::{Finding, command, count, word};
use crate::admin::Files;
use crate::error::Result;
use crate::format::action::total_size;
use crate::format::property_values::column_list;
use crate::format::stats::{ColumnStats, NullCounts, has_bounds};
use crate::log::file_set::FileSet;
use crate::log::snapshot::Snapshot;

/// Their statistics are all loaded at once.
const COLUMNS_AT_ONCE: usize = 8;
/// With fewer files to a partition, there is little to skip.
const MIN_FILES: usize = 4;

/// The share of the files that a lookup reads, for the value that most files of each partition may
/// hold. `sizes` are the numbers of files in each partition.
fn share_read(stats: &ColumnStats, sizes: &[usize]) -> Result<f64> {
    let files = stats.min.len();
    let ranks = rank(&concat(&[&stats.min, &stats.max])?, None)?;
    let (mut start, mut total) = (0, 0.0);
    for &size in sizes {
        let bounded = (start..start + size)
            .filter(|&file| stats.min.is_valid(file) && stats.max.is_valid(file));
        let (mut lows, mut highs): (Vec<_>, Vec<_>) =
            bounded.map(|file| (ranks[file], ranks[files + file])).unzip();
        lows.sort_unstable();
        highs.sort_unstable();
        let holding = |value: &u32| {
            lows.partition_point(|low| low <= value)
                .saturating_sub(highs.partition_point(|high| high < value))
        };
        let deepest = lows.iter().map(holding).max().unwrap_or(0);
        total += (deepest + size - lows.len()) as f64;
        start += size;
    }
    Ok(total / files.max(1) as f64)
}

/// The findings on overlap, and on missing statistics.
pub(super) async fn examine(table: &Snapshot, partitions: &[Files]) -> Result<(Finding, Finding)> {
    let (definition, files) = (table.definition(), partitions.concat());
    let sizes: Vec<_> = partitions.iter().map(Vec::len).collect();
    let leaves: Vec<_> = definition
        .stats_leaves
        .iter()
        .filter(|leaf| has_bounds(&leaf.data_type))
        .cloned()
        .collect();
    let (mut shares, mut is_described) = (Vec::new(), vec![leaves.is_empty(); files.len()]);
    for leaves in leaves.chunks(COLUMNS_AT_ONCE) {
        let stats = FileSet::of(files.clone())
            .stats(leaves, NullCounts::WhereUnbounded, definition)
            .await?;
        for (leaf, column) in leaves.iter().zip(&stats.columns) {
            for (file, is_described) in is_described.iter_mut().enumerate() {
                *is_described |= column.min.is_valid(file) || column.null_count.is_valid(file);
            }
            shares.push((leaf, share_read(column, &sizes)?));
        }
    }

    let bare = is_described.iter().filter(|is| !**is).count() as u64;
    let unindexed =
        definition.data_schema.leaves().iter().filter(|leaf| has_bounds(&leaf.data_type)).count()
            - leaves.len();
    let mut summary = format!("{bare} of {} have no statistics", count(files.len() as u64, "file"));
    if unindexed > 0 {
        summary += &format!(
            ", and {} get none (delta.dataSkippingStatsColumns chooses them)",
            count(unindexed as u64, "column")
        );
    }
    let statistics = Finding::new("statistics", summary)
        .with([("filesWithout", bare), ("columnsWithout", unindexed as u64)])
        .problem_if(bare > 0, || command("optimize", table, "--full"));

    if files.len() < MIN_FILES * partitions.len().max(1) || shares.is_empty() {
        return Ok((
            Finding::new(
                "overlap",
                "there are too few files to a partition for overlap to matter".into(),
            ),
            statistics,
        ));
    }
    let clustering = definition.clustering.as_deref().unwrap_or_default();
    let useful: Vec<_> = shares
        .iter()
        .filter(|(_, share)| *share <= 0.5)
        .map(|(leaf, _)| leaf.path.join("."))
        .collect();
    let summary = match useful.is_empty() {
        true => "a lookup by any column reads most of the files".into(),
        false => format!("a lookup by {} reads at most half of the files", useful.join(" or ")),
    };
    // Less would become one file to a partition.
    let is_large =
        total_size(&files) / partitions.len() as u64 > definition.properties.target_file_bytes;
    let figures = shares.iter().map(|(leaf, share)| (leaf.path.join("."), *share)).collect();
    let finding = Finding { figures, ..Finding::new("overlap", summary) };
    let overlap = match clustering.is_empty() {
        // Which columns are filtered on is for the user to say, so this is a guess.
        true => finding.problem_if(useful.is_empty() && is_large, || {
            command(
                "optimize",
                table,
                &format!(
                    "--zorder-by {}",
                    word(&column_list(std::slice::from_ref(&shares[0].0.path)))
                ),
            )
        }),
        false => finding
            .problem_if(files.iter().any(|file| file.clustering_provider.is_none()), || {
                command("optimize", table, "")
            }),
    };
    Ok((overlap, statistics))
}
