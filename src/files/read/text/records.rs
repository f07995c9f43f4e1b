//! The records of a piece of text, split into cells that have no types yet.

/// A stretch of a piece's text, or past its end a stretch of what was unescaped.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub const NULL: Self = Self { start: u32::MAX, end: 0 };

    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// What spans refer to.
pub(super) struct Texts<'a> {
    pub text: &'a str,
    unescaped: String,
}

impl<'a> Texts<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, unescaped: String::new() }
    }

    #[inline]
    pub fn get(&self, span: Span) -> Option<&str> {
        let (std::ops::Range { start, end }, base) = (span.range(), self.text.len());
        self.text
            .get(start..end)
            .or_else(|| self.unescaped.get(start.checked_sub(base)?..end.checked_sub(base)?))
    }

    /// A span for a value that is not spelled like that in the text.
    pub fn add(&mut self, write: impl FnOnce(&mut String)) -> Span {
        let start = self.text.len() + self.unescaped.len();
        write(&mut self.unescaped);
        Span::new(start, self.text.len() + self.unescaped.len())
    }
}

/// Why a row is bad.
pub(super) struct Fault {
    pub row: usize,
    pub reason: String,
    /// It lacks a value that must be there, so it cannot be loaded even in part.
    pub is_unloadable: bool,
}

#[derive(Default)]
pub(super) struct Findings {
    pub faults: Vec<Fault>,
    /// A value does not fit a schema that was guessed without it.
    pub is_surprised: bool,
}

impl Findings {
    pub fn fault(&mut self, row: usize, reason: String) {
        self.faults.push(Fault { row, reason, is_unloadable: false });
    }
}

pub(super) struct Records<'a> {
    pub texts: Texts<'a>,
    pub width: usize,
    /// Row by row.
    pub cells: Vec<Span>,
    /// Each record as it was written.
    pub rows: Vec<Span>,
    pub findings: Findings,
    /// What follows is the start of a record.
    pub consumed: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, width: usize) -> Self {
        Self {
            texts: Texts::new(text),
            width,
            cells: Vec::new(),
            rows: Vec::new(),
            findings: Findings::default(),
            consumed: text.len(),
        }
    }

    pub fn spans(&self, column: usize) -> impl ExactSizeIterator<Item = Span> + Clone {
        self.cells.chunks_exact(self.width).map(move |row| row[column])
    }

    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = Option<&str>> + Clone {
        self.spans(column).map(|span| self.texts.get(span))
    }

    /// Each line as a record of one cell.
    pub fn lines(text: &'a str) -> Self {
        let (mut records, mut start) = (Self::new(text, 1), 0);
        while start < text.len() {
            let (end, next) = super::pieces::end_of_line(text, start);
            records.rows.push(Span::new(start, end));
            start = next;
        }
        records.cells.clone_from(&records.rows);
        records
    }
}
