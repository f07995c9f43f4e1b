//! One file to read, on a disk or in an object store. It can be read more than once.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::path::Path;
use parquet::arrow::async_reader::AsyncFileReader;
use tempfile::TempPath;

use crate::error::{Error, ErrorKind, Result};
use crate::files::format::Compression;
use crate::storage::Storage;
use crate::storage::reader::RangeReader;
use crate::storage::task;

const REQUEST_BYTES: u64 = 8 << 20;
const REQUESTS_AHEAD: usize = 4;

#[derive(Clone)]
pub(super) enum Place {
    Disk(PathBuf),
    /// Of what can be read only once.
    Copy(Arc<TempPath>),
    Store(Arc<Storage>, Path, u64),
}

#[derive(Clone)]
pub(super) struct Input {
    /// For messages.
    pub name: String,
    pub place: Place,
    /// The `key=value` folders that lead to it.
    pub partition: Vec<(String, Option<String>)>,
}

impl Place {
    pub fn copy_of(mut contents: impl Read) -> Result<Self> {
        let mut copy = tempfile::NamedTempFile::new()?;
        io::copy(&mut contents, &mut copy)?;
        Ok(Self::Copy(Arc::new(copy.into_temp_path())))
    }

    /// `None` in a store.
    pub fn file(&self) -> Result<Option<File>> {
        Ok(match self {
            Self::Disk(path) => Some(File::open(path)?),
            Self::Copy(path) => Some(File::open(&**path)?),
            Self::Store(..) => None,
        })
    }

    /// `None` on a disk.
    pub fn object(&self) -> Result<Option<RangeReader>> {
        let Self::Store(storage, path, size) = self else { return Ok(None) };
        storage.reader(path, *size).map(Some)
    }

    /// Its contents, decompressed. Reading them may block.
    pub fn contents(&self, requests_ahead: Ahead) -> Result<Box<dyn Read + Send>> {
        let stored: Box<dyn Read + Send> = match self {
            Self::Store(storage, path, size) => {
                Box::new(Download::new(storage.reader(path, *size)?, *size, requests_ahead))
            }
            _ => Box::new(self.file()?.expect("it is on a disk")),
        };
        let mut stored = BufReader::new(stored);
        Ok(match Compression::of_start(stored.fill_buf()?) {
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(stored)?),
            None => Box::new(stored),
        })
    }
}

/// How much of a file will be read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ahead {
    JustTheStart,
    ToTheEnd,
}

impl Input {
    /// Names this file in a result's error. Whatever is wrong with it, the table is not damaged.
    pub fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error.kind() {
            ErrorKind::Corrupt => error.with_kind(ErrorKind::InvalidInput).context(&self.name),
            _ => error.context(&self.name),
        })
    }
}

/// An object, fetched by several requests at once.
struct Download {
    ranges: BoxStream<'static, Result<Bytes>>,
    at_hand: Bytes,
}

impl Download {
    fn new(object: RangeReader, size: u64, ahead: Ahead) -> Self {
        let (step, at_once) = match ahead {
            Ahead::JustTheStart => (REQUEST_BYTES / 8, 1),
            Ahead::ToTheEnd => (REQUEST_BYTES, REQUESTS_AHEAD),
        };
        let ranges =
            (0..size).step_by(step as usize).map(move |start| start..size.min(start + step));
        let fetch = move |range: Range<u64>| {
            let mut object = object.clone();
            task::spawn(async move { Ok(object.get_bytes(range).await?) })
        };
        Self {
            ranges: stream::iter(ranges).map(fetch).buffered(at_once).fuse().boxed(),
            at_hand: Bytes::new(),
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.at_hand.is_empty() {
            let next = tokio::runtime::Handle::current().block_on(self.ranges.next());
            self.at_hand = next.transpose().map_err(io::Error::other::<Error>)?.unwrap_or_default();
        }
        (&mut self.at_hand).reader().read(buffer)
    }
}
