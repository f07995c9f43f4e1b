//! What the processes ask of the table. A new operation joins the workload here, gets its meaning in
//! `model`, and its call in `client`.

use super::Dice;

/// `id`, `k` and `v`. Ids repeat, and `k` may be the partition column.
pub type Row = [i64; 3];
pub const ID: usize = 0;
pub const K: usize = 1;
pub const V: usize = 2;
pub const COLUMNS: [&str; 3] = ["id", "k", "v"];

/// A column that equals a value.
#[derive(Clone, Copy, Debug)]
pub struct Condition(pub usize, pub i64);

#[derive(Clone, Debug)]
pub enum Statement {
    Create,
    /// With an application's name and version, perhaps.
    Append(Vec<Row>, Option<(&'static str, i64)>),
    Overwrite(Vec<Row>),
    OverwritePartitions(Vec<Row>),
    /// A transaction that counts rows, and inserts a row with the count as `v`.
    Count(Condition, Row),
    /// A transaction that replaces two files with one, and records no read.
    Repack,
    /// The same by another engine, which marks it as changing no data.
    Compact,
    /// A transaction that adds one to a number in a domain.
    Increment,
    Checkpoint,
    Scan,
    TimeTravel(u64),
    #[cfg(feature = "engine")]
    Engine(EngineStatement),
}

#[cfg(feature = "engine")]
#[derive(Clone, Debug)]
pub enum EngineStatement {
    Delete(Condition),
    Truncate,
    /// Adds one to `v`.
    Update(Condition),
    /// By `id`. With a condition, other rows that meet it are deleted.
    Merge(Vec<Row>, Option<Condition>),
    /// The rows with this `k`.
    Replace(i64, Vec<Row>),
    /// As `Count`, by `INSERT ... SELECT`.
    InsertCount(Condition, Row),
    AddColumn(i64),
    /// Adds the constraint that `v` is not this.
    Forbid(i64),
    Allow(i64),
    Switch(&'static str, &'static str),
    Query(Condition),
    /// From this many versions back.
    Changes(u64),
    /// A plain one, a z-order by `id` and `v`, or a purge.
    Optimize(i64),
    /// With this many hours of retention.
    Vacuum(u64),
    Restore(u64),
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub is_partitioned: bool,
    pub properties: Vec<(&'static str, &'static str)>,
}

const SWITCHES: [(&str, &str); 6] = [
    ("delta.enableDeletionVectors", "true"),
    ("delta.enableDeletionVectors", "true"),
    ("delta.checkpointPolicy", "v2"),
    ("delta.enableRowTracking", "true"),
    ("delta.enableInCommitTimestamps", "true"),
    ("delta.columnMapping.mode", "name"),
];

impl Layout {
    pub fn roll(dice: &mut Dice) -> Self {
        let mut properties = vec![
            ("delta.checkpointInterval", dice.pick(&["100", "2", "3", "5"])),
            ("delta.logRetentionDuration", "interval 1 hour"),
            ("delta.feature.domainMetadata", "supported"),
            ("delta.enableChangeDataFeed", dice.pick(&["false", "true"])),
        ];
        properties.extend(SWITCHES.into_iter().filter(|_| dice.one_in(4)));
        Self { is_partitioned: dice.one_in(2), properties }
    }
}

pub fn row(dice: &mut Dice) -> Row {
    let id = dice.below(9);
    [id, id % 3, dice.below(8)]
}

/// With distinct ids.
pub fn rows(dice: &mut Dice) -> Vec<Row> {
    let mut rows: Vec<_> = (0..=dice.below(5)).map(|_| row(dice)).collect();
    rows.sort_unstable();
    rows.dedup_by_key(|row| row[ID]);
    rows
}

fn condition(dice: &mut Dice) -> Condition {
    let column = dice.pick(&[ID, ID, K, V]);
    Condition(column, row(dice)[column])
}

impl Statement {
    /// `kind` is below [`Self::KINDS`].
    pub fn roll(kind: i64, dice: &mut Dice) -> Self {
        match kind {
            0 => Self::Append(rows(dice), None),
            1 => Self::Append(rows(dice), Some((dice.pick(&["a", "b"]), dice.below(6)))),
            2 => Self::Overwrite(rows(dice)),
            3 => Self::OverwritePartitions(rows(dice)),
            4 => Self::Count(condition(dice), row(dice)),
            5 => Self::Repack,
            6 => Self::Compact,
            7 => Self::Increment,
            8 => Self::Checkpoint,
            9 => Self::Scan,
            #[cfg(feature = "engine")]
            32.. => Self::Compact,
            #[cfg(feature = "engine")]
            11.. => Self::Engine(EngineStatement::roll(kind - 11, dice)),
            _ => Self::TimeTravel(dice.below(12) as u64),
        }
    }

    pub const KINDS: u8 = if cfg!(feature = "engine") { 34 } else { 11 };
}

#[cfg(feature = "engine")]
impl EngineStatement {
    fn roll(kind: i64, dice: &mut Dice) -> Self {
        match kind {
            0 | 1 if dice.one_in(12) => Self::Truncate,
            0 | 1 => Self::Delete(condition(dice)),
            2 | 3 => Self::Update(condition(dice)),
            4 => Self::Merge(rows(dice), None),
            5 => Self::Merge(rows(dice), Some(condition(dice))),
            6 => {
                let k = dice.below(3);
                Self::Replace(k, rows(dice).into_iter().map(|[id, _, v]| [id, k, v]).collect())
            }
            7 => Self::InsertCount(condition(dice), row(dice)),
            8 => Self::AddColumn(dice.below(6)),
            9 | 10 if dice.one_in(4) => Self::Allow(dice.below(8)),
            9 | 10 => Self::Forbid(dice.below(8)),
            11 | 12 => {
                let (key, value) = dice.pick(&SWITCHES);
                Self::Switch(key, if value == "true" && dice.one_in(4) { "false" } else { value })
            }
            13 => Self::Query(condition(dice)),
            14 => Self::Changes(dice.below(4) as u64),
            15 | 16 => Self::Optimize(dice.below(3)),
            17 | 18 => Self::Vacuum(dice.pick(&[0, 0, 24])),
            _ => Self::Restore(dice.below(5) as u64),
        }
    }
}
