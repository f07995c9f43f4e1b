//! Why a table is slow or large, and the command that would help.

mod layout;
mod overlap;
mod readers;

use std::collections::BTreeMap;

use super::garbage::Survey;
use super::vacuum::own_retention_ms;
use crate::error::Result;
use crate::format::amounts::{count, show_size};
use crate::log::snapshot::Snapshot;
use crate::table::Table;

/// The outcome of one of [`Table::doctor`]'s checks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// `small files`, `partitions`, `skew`, `overlap`, `statistics`, `deleted rows`, `log`, `storage`
    /// or `readers`.
    pub check: &'static str,
    /// Whether it is worth acting on.
    pub is_problem: bool,
    /// What was found, for people to read.
    pub summary: String,
    /// The command that helps, if there is one.
    pub fix: Option<String>,
    /// The figures behind it: for small files a histogram of sizes, and for overlap the share of the
    /// files that a lookup by each column reads.
    pub figures: Vec<(String, f64)>,
}

impl Finding {
    fn new(check: &'static str, summary: String) -> Self {
        Self { check, is_problem: false, summary, fix: None, figures: Vec::new() }
    }

    fn problem_if(self, is_problem: bool, fix: impl FnOnce() -> String) -> Self {
        Self { is_problem, fix: is_problem.then(fix), ..self }
    }

    fn with<const N: usize>(self, figures: [(&str, u64); N]) -> Self {
        Self {
            figures: figures.map(|(name, figure)| (name.to_owned(), figure as f64)).into(),
            ..self
        }
    }
}

/// `text` as one word for a shell.
fn word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-./:=,@+".contains(c))
        && !text.starts_with('-');
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

fn command(verb: &str, table: &Snapshot, flags: &str) -> String {
    format!("table {verb} {} {flags}", word(&table.storage().name)).trim_end().to_owned()
}

fn log_tail(table: &Snapshot) -> Finding {
    const LONG: u64 = 100;
    const MANY_ACTIONS: u64 = 20_000;
    let (commits, actions) = table.tail_size();
    let summary = format!(
        "opening it replays {} with {} since the last checkpoint",
        count(commits, "commit"),
        count(actions, "file action")
    );
    Finding::new("log", summary)
        .with([("commits", commits), ("fileActions", actions)])
        .problem_if(commits > LONG || actions > MANY_ACTIONS, || command("checkpoint", table, ""))
}

async fn storage(table: &Snapshot) -> Result<Finding> {
    let retention_ms = own_retention_ms(table.definition())?;
    let sorted = Survey::of(table, retention_ms, table.storage().now_ms()).await?.sort();
    let (files, bytes) =
        (sorted.garbage.len() as u64, sorted.garbage.iter().map(|file| file.size).sum());
    let summary = format!(
        "{} in {} can be deleted, and {} is kept for {} hours of time travel",
        show_size(bytes),
        count(files, "file"),
        show_size(sorted.retained_bytes),
        retention_ms / 3_600_000
    );
    Ok(Finding::new("storage", summary)
        .with([
            ("reclaimableFiles", files),
            ("reclaimableBytes", bytes),
            ("retainedBytes", sorted.retained_bytes),
        ])
        .problem_if(files > 0, || command("vacuum", table, "")))
}

impl Table {
    /// Examines the latest version from its log and a listing of its folder. It changes nothing.
    pub async fn doctor(&self) -> Result<Vec<Finding>> {
        let table = self.snapshot().await?;
        let examine = async {
            let files = table.live_files().await?;
            let keys =
                crate::format::partition::keys_of(&files, &table.definition().partition_fields)?;
            let mut partitions = BTreeMap::<_, super::Files>::new();
            keys.into_iter()
                .zip(&files)
                .for_each(|(key, file)| partitions.entry(key).or_default().push(file.clone()));
            let partitions: Vec<_> = partitions.into_values().collect();
            let (overlap, statistics) = overlap::examine(&table, &partitions).await?;
            let mut findings = vec![layout::small_files(&table, &partitions)];
            findings.extend(layout::partitioning(&table, &partitions));
            findings.extend([
                overlap,
                statistics,
                layout::deleted_rows(&table, &files),
                log_tail(&table),
            ]);
            findings.extend([storage(&table).await?, readers::shut_out(table.protocol())]);
            Ok(findings)
        };
        self.log().named(examine.await)
    }
}
