//! A version's actions as a stream, in memory that does not grow with what they say of each file.
//!
//! The commits are gone through twice: to note which actions later ones supersede, and to give the rest.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parquet::schema::types::TypePtr;
use roaring::RoaringBitmap;

use super::rows::CheckpointRows;
use super::{Checkpoint, Detail};
use crate::error::{Error, Result, optional};
use crate::format::action::{Actions, FileKey, decode_path};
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

/// Orders the actions on one file: by commit, then an add over a remove, then by their numbers.
/// The commits' file actions are numbered as they are read, each piece's removes before its adds.
type Rank = (u32, bool, u32);

/// Stands for a file's key, and is too long to be shared by two.
fn fingerprint(key: FileKey) -> [u64; 2] {
    [0u8, 1].map(|salt| {
        let mut hasher = DefaultHasher::new();
        (salt, &key).hash(&mut hasher);
        hasher.finish()
    })
}

/// The last action that the commits have on each file.
#[derive(Default)]
struct LastActions {
    ranks: HashMap<[u64; 2], Rank>,
    /// The hashes of their paths, which rule out most of a checkpoint's files at less cost.
    paths: HashSet<u64>,
    /// The numbers of the actions that are not the last on their files.
    superseded: RoaringBitmap,
}

impl LastActions {
    fn note(&mut self, file: [u64; 2], rank: Rank) {
        match self.ranks.entry(file) {
            Entry::Vacant(free) => _ = free.insert(rank),
            Entry::Occupied(mut last) => {
                let (_, _, earlier) = if rank > *last.get() { last.insert(rank) } else { rank };
                self.superseded.insert(earlier);
            }
        }
    }

    fn hash(&self, decoded_path: &str) -> u64 {
        self.ranks.hasher().hash_one(decoded_path)
    }

    fn may_have(&self, uri: &str) -> bool {
        self.paths.contains(&self.hash(&decode_path(uri)))
    }

    fn drop_superseded(&self, mut older: Actions) -> Actions {
        let has = |key| self.ranks.contains_key(&fingerprint(key));
        older.removes.retain(|file| !(self.may_have(&file.path) && has(file.key())));
        older.adds.retain(|file| !(self.may_have(&file.path) && has(file.key())));
        older
    }

    /// Whether `stretch` holds only adds, all still in force.
    async fn spare_all_of(&self, stretch: &CheckpointRows) -> Result<bool> {
        if stretch.add_rows().await?.count_set_bits() < stretch.len() {
            return Ok(false);
        }
        let paths = stretch.paths().await?;
        Ok(paths.as_string_view().iter().all(|uri| uri.is_some_and(|uri| !self.may_have(uri))))
    }
}

/// Some of the file actions that are in force.
pub(super) enum InForce {
    Actions(Box<Actions>),
    AllOf(Arc<CheckpointRows>),
}

impl InForce {
    fn of(actions: Actions) -> Self {
        Self::Actions(Box::new(actions))
    }
}

pub(in crate::log) struct State {
    /// Has the version's definition and its other actions, but none of the tail's files.
    pub outline: Snapshot,
    checkpoint: Option<Arc<Checkpoint>>,
    tail: Tail,
    last_actions: Arc<LastActions>,
}

impl State {
    pub async fn read(
        storage: &Arc<Storage>,
        checkpoint: Option<Arc<Checkpoint>>,
        tail: Tail,
    ) -> Result<Self> {
        let (mut last_actions, mut outlines) = (LastActions::default(), Vec::new());
        let (mut pieces, mut numbers) = (tail.pieces(storage), 0..);
        while let Some((commit, actions)) = pieces.try_next().await? {
            let removes = actions.removes.iter().map(|file| (file.key(), false));
            let adds = actions.adds.iter().map(|file| (file.key(), true));
            let files = removes.chain(adds).zip(&mut numbers).map(|((file, is_add), number)| {
                let path = checkpoint.as_ref().map(|_| last_actions.hash(&file.path));
                (path, fingerprint(file), (commit, is_add, number))
            });
            // In a loop of their own, the lookups overlap their waits for memory.
            for (path, file, rank) in files.collect::<Vec<_>>() {
                last_actions.paths.extend(path);
                last_actions.note(file, rank);
            }
            let Actions { protocol, metadata, transactions, domains, .. } = actions;
            let rest = Actions { protocol, metadata, transactions, domains, ..Actions::default() };
            outlines.push(Arc::new(CommitFile::new(tail.version_of(commit), rest, None)));
        }
        let outline = Snapshot::from_log(storage.clone(), checkpoint.clone(), outlines)?;
        Ok(Self { outline, checkpoint, tail, last_actions: Arc::new(last_actions) })
    }

    /// The adds and removes in force, oldest first.
    pub fn file_actions(self, detail: Detail) -> BoxStream<'static, Result<Actions>> {
        let (last, newer) = (self.last_actions.clone(), self.newer());
        let older = stream::iter(self.checkpoint).flat_map(move |older| older.file_actions(detail));
        older.map_ok(move |actions| last.drop_superseded(actions)).chain(newer).boxed()
    }

    /// The same, but the row groups that a checkpoint with `schema` can take over are left whole.
    pub(super) fn files_for(self, schema: TypePtr) -> BoxStream<'static, Result<InForce>> {
        // Only a JSON checkpoint has file actions outside its stretches.
        let is_parquet = |older: &&Arc<Checkpoint>| {
            older.actions.adds.is_empty() && older.actions.removes.is_empty()
        };
        let stretches =
            self.checkpoint.as_ref().filter(is_parquet).map_or(&[][..], |older| &older.stretches);
        if !stretches.iter().any(|stretch| stretch.is_full_group_of(&schema)) {
            return self.file_actions(Detail::Whole).map_ok(InForce::of).boxed();
        }
        let last = self.last_actions.clone();
        let in_force_of = move |stretch: Arc<CheckpointRows>| {
            let (last, is_full) = (last.clone(), stretch.is_full_group_of(&schema));
            async move {
                if is_full && last.spare_all_of(&stretch).await? {
                    return Ok::<_, Error>(stream::iter([Ok(InForce::AllOf(stretch))]).boxed());
                }
                let pieces = stream::iter(stretch.file_actions(Detail::Whole).await?).buffered(2);
                Ok(pieces.map_ok(move |all| InForce::of(last.drop_superseded(all))).boxed())
            }
        };
        let older = stream::iter(stretches.to_vec()).then(in_force_of).try_flatten();
        older.chain(self.newer().map_ok(InForce::of)).boxed()
    }

    fn newer(&self) -> BoxStream<'static, Result<Actions>> {
        let (last, mut numbers) = (self.last_actions.clone(), 0..);
        let in_force = move |(_, mut actions): (u32, Actions)| {
            let mut is_last = || numbers.next().is_some_and(|own| !last.superseded.contains(own));
            actions.removes.retain(|_| is_last());
            actions.adds.retain(|_| is_last());
            Actions { adds: actions.adds, removes: actions.removes, ..Actions::default() }
        };
        self.tail.pieces(self.outline.storage()).map_ok(in_force).boxed()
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
