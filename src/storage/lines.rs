//! Reads the log's text files, and gives up early on a line that is too long.

use std::fs::File;
use std::io::Read;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::{FileInfo, Storage};
use crate::error::Result;
use crate::format::limits::{MAX_LINE_BYTES, check_lines};

const FIRST_PIECE_BYTES: usize = 256 << 10;

impl Storage {
    pub async fn read_lines(&self, uri: &str) -> Result<(Bytes, FileInfo)> {
        self.read_lines_until(uri, |_| false).await
    }

    /// The same, which stops once what it has read `is_enough`.
    pub async fn read_lines_until(
        &self,
        uri: &str,
        mut is_enough: impl FnMut(&[u8]) -> bool,
    ) -> Result<(Bytes, FileInfo)> {
        let (path, mut bytes, mut checked) = (self.locate(uri)?, Vec::new(), 0);
        let Some(path) = self.on_disk(&path)? else {
            let found = self.store.get(&path).await?;
            let (info, mut pieces) = (found.meta.clone().into(), found.into_stream());
            while !is_enough(&bytes)
                && let Some(piece) = pieces.try_next().await?
            {
                bytes.extend_from_slice(&piece);
                checked += check_lines(&bytes[checked..])?;
            }
            return Ok((bytes.into(), info));
        };
        let mut file = File::open(path)?;
        let info = FileInfo::local(&file.metadata()?)?;
        while (bytes.len() as u64) < info.size && !is_enough(&bytes) {
            let most = if bytes.is_empty() { FIRST_PIECE_BYTES } else { MAX_LINE_BYTES + 1 };
            let piece = (info.size - bytes.len() as u64).min(most as u64);
            bytes.reserve(piece as usize);
            if (&mut file).take(piece).read_to_end(&mut bytes)? == 0 {
                break;
            }
            checked += check_lines(&bytes[checked..])?;
        }
        Ok((bytes.into(), info))
    }
}
