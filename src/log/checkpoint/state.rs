//! A version's actions as a stream, in memory that does not grow with what they say of each file.
//!
//! The commits are gone through twice: to note the last action on each file, and to give it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::Checkpoint;
use crate::error::{Error, Result, optional};
use crate::format::action::{Actions, FileKey};
use crate::format::limits::check_lines;
use crate::log::commit_file::{self, CommitFile, Span, missing, uri_of};
use crate::log::snapshot::Snapshot;
use crate::storage::{CONCURRENT_REQUESTS, Storage, task};

const PIECE_BYTES: u64 = 2 << 20;

type Pieces = BoxStream<'static, Result<(u32, Actions)>>;

/// The commits after a checkpoint.
#[derive(Clone)]
pub(in crate::log) enum Tail {
    Loaded(Vec<Arc<CommitFile>>),
    Stored(Vec<Span>),
}

/// Orders the actions on one file: by commit, then an add over a remove, then as they are read.
type Rank = (u32, bool, u32);

/// Stands for a file's key, and is too long to be shared by two.
fn fingerprint(key: FileKey) -> [u64; 2] {
    [0u8, 1].map(|salt| {
        let mut hasher = DefaultHasher::new();
        (salt, &key).hash(&mut hasher);
        hasher.finish()
    })
}

/// Keeps those of the adds and removes that `keep` wants. `count` numbers them across calls.
fn retain_files(
    commit: u32,
    actions: &mut Actions,
    count: &mut u32,
    mut keep: impl FnMut([u64; 2], Rank) -> bool,
) {
    let mut keep = |key, is_add| {
        *count = count.wrapping_add(1);
        keep(fingerprint(key), (commit, is_add, *count))
    };
    actions.removes.retain(|file| keep(file.key(), false));
    actions.adds.retain(|file| keep(file.key(), true));
}

pub(in crate::log) struct State {
    /// Has the version's definition and its other actions, but none of the tail's files.
    pub outline: Snapshot,
    checkpoint: Option<Arc<Checkpoint>>,
    tail: Tail,
    last_actions: HashMap<[u64; 2], Rank>,
}

impl State {
    pub async fn read(
        storage: &Arc<Storage>,
        checkpoint: Option<Arc<Checkpoint>>,
        tail: Tail,
    ) -> Result<Self> {
        let (mut last_actions, mut outlines, mut count) = (HashMap::default(), Vec::new(), 0);
        let mut pieces = tail.pieces(storage);
        while let Some((commit, mut actions)) = pieces.try_next().await? {
            retain_files(commit, &mut actions, &mut count, |file, rank| {
                let last: &mut Rank = last_actions.entry(file).or_insert(rank);
                *last = rank.max(*last);
                false
            });
            let Actions { protocol, metadata, transactions, domains, .. } = actions;
            let rest = Actions { protocol, metadata, transactions, domains, ..Actions::default() };
            outlines.push(Arc::new(CommitFile::new(tail.version_of(commit), rest, None)));
        }
        let outline = Snapshot::from_log(storage.clone(), checkpoint.clone(), outlines)?;
        Ok(Self { outline, checkpoint, tail, last_actions })
    }

    /// The adds and removes in force, oldest first.
    pub fn file_actions(self) -> BoxStream<'static, Result<Actions>> {
        let (last_actions, mut count) = (Arc::new(self.last_actions), 0);
        let superseded = last_actions.clone();
        let older = stream::iter(self.checkpoint).flat_map(|checkpoint| checkpoint.file_actions());
        let older = older.map_ok(move |mut actions| {
            retain_files(0, &mut actions, &mut 0, |file, _| !superseded.contains_key(&file));
            actions
        });
        let newer =
            self.tail.pieces(self.outline.storage()).map_ok(move |(commit, mut actions)| {
                retain_files(commit, &mut actions, &mut count, |file, rank| {
                    last_actions.get(&file) == Some(&rank)
                });
                Actions { adds: actions.adds, removes: actions.removes, ..Actions::default() }
            });
        older.chain(newer).boxed()
    }
}

impl Tail {
    fn version_of(&self, commit: u32) -> u64 {
        match self {
            Self::Loaded(commits) => commits[commit as usize].version,
            Self::Stored(spans) => *spans[commit as usize].end(),
        }
    }

    /// The actions, each piece of them with the position of its commit.
    fn pieces(&self, storage: &Arc<Storage>) -> Pieces {
        let (spans, storage) = match self.clone() {
            Self::Stored(spans) => (spans, storage.clone()),
            Self::Loaded(commits) => {
                let numbered = stream::iter((0..).zip(commits));
                return numbered
                    .map(|(commit, file): (u32, Arc<CommitFile>)| {
                        Ok((commit, file.actions.clone()))
                    })
                    .boxed();
            }
        };
        let open = move |(commit, span): (u32, Span)| {
            let opened = LineReader::open(storage.clone(), span);
            async move {
                Ok::<_, Error>(opened.await?.into_stream().map_ok(move |piece| (commit, piece)))
            }
        };
        let parse = |(commit, (uri, lines)): (u32, (String, Bytes))| {
            task::spawn(async move { Ok((commit, commit_file::parse(lines, &uri).await?)) })
        };
        let lines =
            stream::iter((0..).zip(spans)).map(open).buffered(CONCURRENT_REQUESTS).try_flatten();
        lines.map_ok(parse).try_buffered(task::cores()).boxed()
    }
}

/// Reads a log file in pieces that hold whole actions.
struct LineReader {
    storage: Arc<Storage>,
    span: Span,
    uri: String,
    unread: Range<u64>,
    buffer: Vec<u8>,
}

impl LineReader {
    async fn open(storage: Arc<Storage>, span: Span) -> Result<Self> {
        let uri = uri_of(&span);
        let size = optional(storage.info(&uri).await)?.ok_or_else(|| missing(&span))?.size;
        let mut reader = Self { storage, span, uri, unread: 0..size, buffer: Vec::new() };
        reader.fill().await.map(|()| reader)
    }

    async fn fill(&mut self) -> Result<()> {
        let range = self.unread.start..self.unread.end.min(self.unread.start + PIECE_BYTES);
        if !range.is_empty() {
            self.unread.start = range.end;
            let piece = optional(self.storage.read_range(&self.uri, range).await)?;
            self.buffer.extend(&piece.ok_or_else(|| missing(&self.span))?);
            check_lines(&self.buffer).map_err(|error| error.context(&self.uri))?;
        }
        Ok(())
    }

    fn into_stream(self) -> BoxStream<'static, Result<(String, Bytes)>> {
        let next = |reader: Option<Self>| async move {
            let Some(mut reader) = reader else { return Ok(None) };
            while !reader.unread.is_empty() {
                let next_line =
                    reader.buffer.windows(2).rposition(|pair| pair == b"\n{").filter(|at| *at > 2);
                let rest = next_line.map(|at| reader.buffer.split_off(at + 1));
                let lines = rest.map(|rest| std::mem::replace(&mut reader.buffer, rest));
                reader.fill().await?;
                if let Some(lines) = lines {
                    return Ok(Some(((reader.uri.clone(), lines.into()), Some(reader))));
                }
            }
            Ok(Some(((reader.uri, reader.buffer.into()), None)))
        };
        stream::try_unfold(Some(self), next).boxed()
    }
}
