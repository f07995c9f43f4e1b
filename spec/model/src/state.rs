//! Storage, the processes, and what must always be true of them.

/// A set of writers. Each inserts one row and has one data file at a time, so it is also a set of
/// rows or of files.
pub type Set = u8;
pub type Version = usize;
pub type Time = u8;

pub const WRITERS: usize = 3;
/// In ticks. The log's is the shorter, so that cleanup can overtake a write that is still under way.
pub const LOG_RETENTION: Time = 2;
pub const FILE_RETENTION: Time = 3;

pub fn only(writer: usize) -> Set {
    1 << writer
}

pub fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..WRITERS).filter(move |writer| set & only(*writer) != 0)
}

/// It adds its writer's file, and removes others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Commit {
    pub writer: usize,
    pub removes: Set,
    /// The rows in the file that it adds.
    pub rows: Set,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Phase {
    #[default]
    Idle,
    Staged,
    /// Asking for the commit after its base.
    Looking,
    /// There was none. Asking whether its base is still there.
    Confirming,
    Waiting,
    ReadingBack,
    Acknowledged,
    Failed,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Writer {
    pub phase: Phase,
    pub base: Version,
    pub looked_at: Time,
    pub change: Commit,
    /// Whether its commit is on its way to the store. That can outlast the writer's patience.
    pub is_in_flight: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub now: Time,
    /// Versions 1 and up, whether or not their files are still there. Version 0 is empty.
    pub history: Vec<Commit>,
    /// A bit for each version.
    pub commit_files: u8,
    pub checkpoints: u8,
    /// When each data file that exists was written.
    pub data_files: [Option<Time>; WRITERS],
    pub writers: [Writer; WRITERS],
    /// The version that is being checkpointed, the one that cleanup keeps, and the files that
    /// vacuum has doomed.
    pub checkpointing: Option<Version>,
    pub cleaning: Option<Version>,
    pub vacuuming: Set,
    pub rewrote_a_version: bool,
}

impl State {
    pub fn latest(&self) -> Version {
        self.history.len()
    }

    pub fn has_commit(&self, version: Version) -> bool {
        self.commit_files & (1 << version) != 0
    }

    pub fn has_checkpoint(&self, version: Version) -> bool {
        self.checkpoints & (1 << version) != 0
    }

    pub fn is_expired(&self, version: Version, retention: Time) -> bool {
        version.checked_sub(1).map_or(0, |at| self.history[at].time) + retention <= self.now
    }

    /// Those that were the latest at some time within the retention period.
    pub fn retained(&self, retention: Time) -> impl Iterator<Item = Version> {
        (0..=self.latest()).filter(move |&version| {
            version == self.latest() || !self.is_expired(version + 1, retention)
        })
    }

    pub fn live_files(&self, version: Version) -> Set {
        self.history[..version]
            .iter()
            .fold(0, |live, commit| live & !commit.removes | only(commit.writer))
    }

    /// `None` if a row is there twice.
    pub fn rows(&self, version: Version) -> Option<Set> {
        let live = self.live_files(version);
        let mut files =
            self.history[..version].iter().filter(|commit| live & only(commit.writer) != 0);
        files.try_fold(0, |rows, file| (rows & file.rows == 0).then_some(rows | file.rows))
    }

    pub fn is_serial(&self) -> bool {
        let inserted = |version| {
            self.history[..version].iter().fold(0, |rows, commit| rows | only(commit.writer))
        };
        !self.rewrote_a_version
            && (0..=self.latest()).all(|version| self.rows(version) == Some(inserted(version)))
    }

    pub fn outcomes_are_true(&self) -> bool {
        self.writers.iter().enumerate().all(|(number, writer)| {
            let commits = self.history.iter().filter(|commit| commit.writer == number).count();
            match writer.phase {
                Phase::Acknowledged => commits == 1,
                Phase::Failed => commits == 0,
                _ => commits <= 1,
            }
        })
    }

    pub fn retained_versions_are_whole(&self) -> bool {
        self.retained(LOG_RETENTION).all(|version| {
            let has_commits_from = |first| (first..=version).all(|commit| self.has_commit(commit));
            let has_log = has_commits_from(0)
                || (0..=version).any(|at| self.has_checkpoint(at) && has_commits_from(at + 1));
            has_log && members(self.live_files(version)).all(|file| self.data_files[file].is_some())
        })
    }
}
