//! Decodes a text file, cuts it where records seem to end, and works on the pieces on all cores.

use std::io::Read;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::storage::task;

pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;
/// A piece this size stays in a core's cache while its columns are converted.
pub(super) const PIECE_BYTES: usize = 512 << 10;
/// Pieces of long records are larger, so that a batch has about this many rows.
const PIECE_ROWS: usize = 2048;
const MAX_PIECE_BYTES: usize = 4 << 20;

pub(super) struct Piece {
    /// The position of its file.
    pub file: usize,
    pub text: String,
    pub first_line: u64,
    pub is_last: bool,
}

pub(super) fn count_lines(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone_returns =
        memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Where the line at `start` ends, and where the next one starts.
pub(super) fn end_of_line(text: &str, start: usize) -> (usize, usize) {
    let end = memchr::memchr2(b'\n', b'\r', &text.as_bytes()[start..])
        .map_or(text.len(), |at| start + at);
    (end, after_line_end(text.as_bytes(), end))
}

pub(super) fn after_lines(text: &str, start: usize, lines: usize) -> usize {
    (0..lines.min(text.len())).fold(start, |start, _| end_of_line(text, start).1)
}

#[inline]
pub(super) fn after_line_end(bytes: &[u8], end: usize) -> usize {
    bytes.len().min(end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")))
}

/// After the last line that is certainly whole.
pub(super) fn after_last_line(text: &str) -> Option<usize> {
    // A line feed may yet follow a carriage return.
    let bytes = text.strip_suffix('\r').unwrap_or(text).as_bytes();
    memchr::memrchr2(b'\n', b'\r', bytes).map(|end| end + 1)
}

pub(super) struct Pieces<C> {
    contents: Box<dyn Read + Send>,
    /// `None` after the last piece.
    decoder: Option<Decoder>,
    /// Finds the likely end of the last whole record in some text.
    cut: C,
    bytes: Vec<u8>,
    piece_bytes: usize,
    /// What the next piece starts with.
    next: Piece,
}

impl<C: Fn(&str) -> Option<usize>> Pieces<C> {
    pub fn new(
        file: usize,
        contents: Box<dyn Read + Send>,
        encoding: &'static Encoding,
        cut: C,
    ) -> Self {
        let next = Piece { file, text: String::new(), first_line: 1, is_last: false };
        Self {
            contents,
            decoder: Some(encoding.new_decoder()),
            cut,
            bytes: Vec::new(),
            piece_bytes: PIECE_BYTES,
            next,
        }
    }

    fn read(&mut self, mut decoder: Decoder) -> Result<Piece> {
        let Piece { file, ref mut text, first_line, .. } = self.next;
        loop {
            let wanted =
                self.piece_bytes.max(text.len().min(MAX_RECORD_BYTES.saturating_sub(text.len())))
                    as u64;
            self.bytes.clear();
            let is_last =
                (self.contents.by_ref().take(wanted).read_to_end(&mut self.bytes)? as u64) < wanted;
            text.reserve(
                decoder
                    .max_utf8_buffer_length_without_replacement(self.bytes.len())
                    .unwrap_or_default(),
            );
            if decoder.decode_to_string_without_replacement(&self.bytes, text, is_last).0
                != DecoderResult::InputEmpty
            {
                return Err(Error::invalid(format!(
                    "line {}: the text is not {}; name its encoding with the option encoding, such as windows-1252 or shift_jis",
                    first_line + count_lines(text),
                    decoder.encoding().name()
                )));
            }
            if is_last {
                return Ok(Piece { file, text: std::mem::take(text), first_line, is_last });
            }
            if let Some(end) = (self.cut)(text) {
                let (rest, lines) = (text[end..].to_owned(), count_lines(&text[..end]));
                text.truncate(end);
                let text = std::mem::replace(text, rest);
                self.piece_bytes =
                    (end / lines.max(1) as usize * PIECE_ROWS).clamp(PIECE_BYTES, MAX_PIECE_BYTES);
                (self.next.first_line, self.decoder) = (first_line + lines, Some(decoder));
                return Ok(Piece { file, text, first_line, is_last });
            }
            if text.len() > MAX_RECORD_BYTES {
                return Err(Error::invalid(format!(
                    "line {first_line}: the record is over the limit of {} MB; check the format",
                    MAX_RECORD_BYTES >> 20
                )));
            }
        }
    }
}

impl<C: Fn(&str) -> Option<usize>> Iterator for Pieces<C> {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        self.decoder.take().map(|decoder| self.read(decoder))
    }
}

/// Runs `work` on each piece, and gives its results in order. It says how many bytes it consumed.
///
/// A piece is first taken to start with a record. If the one before it turns out to end inside one,
/// that result is dropped, and the work is done again from where that record starts.
pub(super) fn in_parallel<T: Send + 'static>(
    pieces: BoxStream<'static, Result<Piece>>,
    work: impl Fn(&Piece) -> Result<(T, usize)> + Send + Sync + 'static,
) -> BoxStream<'static, Result<T>> {
    let work = Arc::new(work);
    let attempt = move |piece: Piece| {
        let work = work.clone();
        task::compute(move || Ok((work(&piece), piece)))
    };
    let attempts = pieces.map_ok(attempt.clone()).try_buffered(2 * task::cores()).boxed();
    let next = move |(mut attempts, mut rest): (BoxStream<'static, _>, Option<Piece>)| {
        let attempt = attempt.clone();
        async move {
            let tried_bytes = rest.as_ref().map_or(0, |rest| rest.text.len());
            let (done, piece) = loop {
                let Some((done, piece)): Option<(Result<(T, usize)>, Piece)> =
                    attempts.try_next().await?
                else {
                    return Ok(None);
                };
                let Some(earlier) = rest.take() else { break (done, piece) };
                let joined = Piece {
                    text: earlier.text + &piece.text,
                    first_line: earlier.first_line,
                    ..piece
                };
                // Waiting for it to double keeps a long record from taking quadratic time.
                if joined.is_last || joined.text.len() >= 2 * tried_bytes {
                    break attempt(joined).await?;
                }
                rest = Some(joined);
            };
            let (result, consumed) = done?;
            let rest = (consumed < piece.text.len()).then(|| Piece {
                first_line: piece.first_line + count_lines(&piece.text[..consumed]),
                text: piece.text[consumed..].to_owned(),
                ..piece
            });
            Ok(Some((result, (attempts, rest))))
        }
    };
    stream::try_unfold((attempts, None), next).boxed()
}
