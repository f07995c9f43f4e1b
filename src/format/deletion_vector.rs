//! The stored form of a deletion vector: the positions of a data file's deleted rows.

use std::ops::Range;

use roaring::{RoaringBitmap, RoaringTreemap};
use uuid::Uuid;

use super::action::DeletionVector;
use super::limits::check_vector;
use super::partition::encode_path;
use crate::error::{Error, Result};

/// Rows of one data file, counted from zero with the deleted ones included.
pub(crate) type Positions = RoaringTreemap;

/// Several times faster than inserting the rows one by one.
#[cfg(feature = "engine")]
pub(crate) fn positions_of(rows: impl IntoIterator<Item = u64>) -> Positions {
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable();
    rows.dedup();
    let bitmap = |rows: &[u64]| {
        let low_bits = RoaringBitmap::from_sorted_iter(rows.iter().map(|row| *row as u32));
        ((rows[0] >> u32::BITS) as u32, low_bits.expect("they are sorted and distinct"))
    };
    Positions::from_bitmaps(rows.chunk_by(|a, b| (a ^ b) >> u32::BITS == 0).map(bitmap))
}

const FILE_VERSION: u8 = 1;
const PORTABLE_MAGIC: u32 = 1_681_511_377;
/// Of the format before the portable one: a count of 32-bit bitmaps, each after its length.
const NATIVE_MAGIC: u32 = 1_681_511_376;
/// In a file, a vector has its length in front and its checksum behind.
const FRAME_BYTES: u64 = 8;
const ENCODED_UUID_CHARS: usize = 20;

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

fn decode_z85(text: &str) -> Result<Vec<u8>> {
    z85::decode(text).map_err(|_| Error::corrupt("its text is not Z85"))
}

impl DeletionVector {
    /// The URI of its file and its bytes there, or `None` if it is inline.
    pub(crate) fn location(&self) -> Result<Option<(String, Range<u64>)>> {
        let text = &self.path_or_inline_dv;
        let uri = match self.storage_type.as_str() {
            "i" => return Ok(None),
            "p" => text.clone(),
            "u" => {
                let no_id = || Error::corrupt(format!("'{text}' does not end in a UUID"));
                let (directory, id) = text
                    .split_at_checked(text.len().saturating_sub(ENCODED_UUID_CHARS))
                    .ok_or_else(no_id)?;
                let name = file_name(Uuid::from_slice(&decode_z85(id)?).map_err(|_| no_id())?);
                encode_path(&if directory.is_empty() {
                    name
                } else {
                    format!("{directory}/{name}")
                })
            }
            other => return Err(Error::corrupt(format!("'{other}' is not a storage type"))),
        };
        let start = u64::try_from(self.offset.unwrap_or(1))
            .map_err(|_| Error::corrupt("its offset is negative"))?;
        Ok(Some((uri, start..start + self.size()? as u64 + FRAME_BYTES)))
    }

    fn size(&self) -> Result<usize> {
        let size = usize::try_from(self.size_in_bytes);
        check_vector(size.map_err(|_| Error::corrupt("its size is negative"))?)
    }

    pub(crate) fn decode_inline(&self) -> Result<Positions> {
        let padded = decode_z85(&self.path_or_inline_dv)?;
        self.decode(padded.get(..self.size()?).ok_or_else(|| Error::corrupt("it is cut short"))?)
    }

    /// Decodes the bytes at its [location](Self::location).
    pub(crate) fn decode_framed(&self, framed: &[u8]) -> Result<Positions> {
        let parts = framed.split_first_chunk().and_then(|(size, rest)| {
            rest.split_last_chunk().map(|(bytes, checksum)| (size, bytes, checksum))
        });
        match parts.filter(|(size, ..)| i32::from_be_bytes(**size) == self.size_in_bytes) {
            None => Err(Error::corrupt("its size is not the one in the log")),
            Some((_, bytes, checksum)) if crc32fast::hash(bytes).to_be_bytes() != *checksum => {
                Err(Error::corrupt("its checksum is wrong"))
            }
            Some((_, bytes, _)) => self.decode(bytes),
        }
    }

    fn decode(&self, bytes: &[u8]) -> Result<Positions> {
        let positions = bytes.split_first_chunk().and_then(|(magic, rest)| match *magic {
            magic if magic == PORTABLE_MAGIC.to_le_bytes() => {
                Positions::deserialize_from(rest).ok()
            }
            magic if magic == NATIVE_MAGIC.to_le_bytes() => decode_native(rest, u32::from_le_bytes),
            // As in the protocol's own example.
            magic if magic == NATIVE_MAGIC.to_be_bytes() => decode_native(rest, u32::from_be_bytes),
            _ => None,
        });
        match positions {
            None => Err(Error::corrupt("it is not a Roaring bitmap")),
            Some(positions) if positions.len() != self.cardinality => Err(Error::corrupt(format!(
                "it marks {} rows, but the log says {}",
                positions.len(),
                self.cardinality
            ))),
            Some(positions) => Ok(positions),
        }
    }
}

fn decode_native(bytes: &[u8], number: fn([u8; 4]) -> u32) -> Option<Positions> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    let mut bitmaps = Vec::new();
    for high_bits in 0..number(*count) {
        let (length, after) = rest.split_first_chunk()?;
        let (bitmap, after) = after.split_at_checked(number(*length) as usize)?;
        bitmaps.push((high_bits, RoaringBitmap::deserialize_from(bitmap).ok()?));
        rest = after;
    }
    Some(Positions::from_bitmaps(bitmaps.into_iter().filter(|(_, bitmap)| !bitmap.is_empty())))
}

/// A file of vectors that is being put together.
pub(crate) struct VectorFile {
    id: Uuid,
    pub bytes: Vec<u8>,
}

impl VectorFile {
    pub fn new(id: Uuid) -> Self {
        Self { id, bytes: vec![FILE_VERSION] }
    }

    pub fn uri(&self) -> String {
        file_name(self.id)
    }

    pub fn push(&mut self, mut positions: Positions) -> Result<DeletionVector> {
        positions.optimize();
        let mut vector = PORTABLE_MAGIC.to_le_bytes().to_vec();
        positions.serialize_into(&mut vector)?;
        let fit = |bytes: usize| {
            i32::try_from(bytes).map_err(|_| Error::unsupported("a deletion vector exceeds 2 GB"))
        };
        let (offset, size_in_bytes) = (fit(self.bytes.len())?, fit(check_vector(vector.len())?)?);
        self.bytes.extend(size_in_bytes.to_be_bytes());
        self.bytes.extend(&vector);
        self.bytes.extend(crc32fast::hash(&vector).to_be_bytes());
        Ok(DeletionVector {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(self.id.as_bytes()),
            offset: Some(offset),
            size_in_bytes,
            cardinality: positions.len(),
        })
    }
}
