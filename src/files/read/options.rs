//! The options of a read.

use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8};

use crate::error::{Error, Result};
use crate::files::format::FileFormat::{self, Arrow, Csv, Json, Parquet, Text, Tsv};
use crate::files::options::Known;
use crate::format::setting::Setting;
use crate::format::time_pattern::TimePattern;

pub(super) const KNOWN: &Known = &[
    (
        &[Csv, Tsv],
        &[
            "header",
            "inferSchema",
            "sep",
            "delimiter",
            "quote",
            "escape",
            "comment",
            "nullValue",
            "emptyValue",
            "decimal",
            "skipRows",
            "skipRowsAfterHeader",
            "keepEmptyRows",
            "ignoreLeadingWhiteSpace",
            "ignoreTrailingWhiteSpace",
        ],
    ),
    (
        &[Csv, Tsv, Json],
        &[
            "dateFormat",
            "timestampFormat",
            "multiLine",
            "mode",
            "columnNameOfCorruptRecord",
            "rejects",
        ],
    ),
    (&[Json], &["sortColumns"]),
    (&[Json, Parquet, Arrow], &["ignoreOtherColumns"]),
    (&[Csv, Tsv, Json, Text], &["encoding", "charset"]),
    (&[Csv, Tsv, Json, Text, Parquet, Arrow], &["mergeSchema", BASE_PATH, NAME_FILTER]),
];
/// These two choose the files, so they are needed before the format is known.
pub(super) const BASE_PATH: &str = "basePath";
pub(super) const NAME_FILTER: &str = "pathGlobFilter";

/// What becomes of a bad record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    FailFast,
    Permissive,
    DropMalformed,
}

/// Where a field is `None`, the file itself decides.
pub(super) struct ReadOptions {
    pub header: bool,
    pub infer_schema: bool,
    pub separator: Option<String>,
    /// `None` turns quoting off.
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    pub null_value: String,
    /// What `""` is read as, if not NULL.
    pub empty_value: Option<String>,
    pub has_decimal_comma: Option<bool>,
    pub skip_rows: Option<usize>,
    pub skip_rows_after_header: Option<usize>,
    pub keeps_empty_rows: bool,
    pub trims_start: Option<bool>,
    pub trims_end: bool,
    pub date_format: Option<TimePattern>,
    pub timestamp_format: Option<TimePattern>,
    pub multi_line: Option<bool>,
    pub mode: Mode,
    pub corrupt_column: String,
    pub rejects: Option<PathBuf>,
    pub encoding: &'static Encoding,
    pub merge_schema: bool,
    pub sorts_columns: bool,
    /// Columns that a given schema lacks are no error.
    pub ignores_others: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            header: true,
            infer_schema: true,
            sorts_columns: false,
            ignores_others: false,
            separator: None,
            quote: Some(b'"'),
            escape: None,
            comment: None,
            null_value: String::new(),
            empty_value: None,
            has_decimal_comma: None,
            skip_rows: None,
            skip_rows_after_header: None,
            keeps_empty_rows: false,
            trims_start: None,
            trims_end: false,
            date_format: None,
            timestamp_format: None,
            multi_line: None,
            mode: Mode::FailFast,
            corrupt_column: "_corrupt_record".into(),
            rejects: None,
            encoding: UTF_8,
            merge_schema: false,
        }
    }
}

impl ReadOptions {
    pub fn parse(options: &[(String, String)], format: FileFormat) -> Result<Self> {
        let (mut parsed, mut mode) = (Self::default(), None);
        for option in options {
            let setting = Setting::of(option, KNOWN, format)?;
            let text = || setting.value.to_owned();
            match setting.name {
                "header" => parsed.header = setting.switch()?,
                "inferSchema" => parsed.infer_schema = setting.switch()?,
                "sep" | "delimiter" => parsed.separator = Some(setting.separator()?),
                "quote" => parsed.quote = setting.character()?,
                "escape" => parsed.escape = setting.character()?,
                "comment" => parsed.comment = setting.character()?,
                "nullValue" => parsed.null_value = text(),
                "emptyValue" => parsed.empty_value = Some(text()),
                "decimal" => {
                    parsed.has_decimal_comma = Some(setting.choice(&[(".", false), (",", true)])?)
                }
                "skipRows" => parsed.skip_rows = Some(setting.number::<usize>()?),
                "skipRowsAfterHeader" => {
                    parsed.skip_rows_after_header = Some(setting.number::<usize>()?)
                }
                "keepEmptyRows" => parsed.keeps_empty_rows = setting.switch()?,
                "ignoreLeadingWhiteSpace" => parsed.trims_start = Some(setting.switch()?),
                "ignoreTrailingWhiteSpace" => parsed.trims_end = setting.switch()?,
                "dateFormat" => parsed.date_format = setting.pattern()?,
                "timestampFormat" => parsed.timestamp_format = setting.pattern()?,
                "multiLine" => parsed.multi_line = Some(setting.switch()?),
                "mode" => {
                    mode = Some(setting.choice(&[
                        ("FAILFAST", Mode::FailFast),
                        ("PERMISSIVE", Mode::Permissive),
                        ("DROPMALFORMED", Mode::DropMalformed),
                    ])?)
                }
                "columnNameOfCorruptRecord" => parsed.corrupt_column = text(),
                "rejects" => parsed.rejects = Some(text().into()),
                "encoding" | "charset" => {
                    parsed.encoding = Encoding::for_label_no_replacement(setting.value.as_bytes())
                        .ok_or_else(|| {
                        setting.invalid(
                            "an encoding such as utf-8, utf-16le, windows-1252 or shift_jis",
                        )
                    })?
                }
                "sortColumns" => parsed.sorts_columns = setting.switch()?,
                "ignoreOtherColumns" => parsed.ignores_others = setting.switch()?,
                "mergeSchema" => parsed.merge_schema = setting.switch()?,
                _ => {}
            }
        }
        parsed.mode = match (mode, &parsed.rejects) {
            (Some(Mode::FailFast), Some(_)) => {
                return Err(Error::invalid(
                    "with rejects the good rows are loaded, so the mode cannot be FAILFAST",
                ));
            }
            (None, Some(_)) => Mode::DropMalformed,
            (mode, _) => mode.unwrap_or(Mode::FailFast),
        };
        if parsed
            .separator
            .iter()
            .any(|separator| separator.bytes().any(|byte| Some(byte) == parsed.quote))
        {
            return Err(Error::invalid("the options sep and quote must differ"));
        }
        Ok(parsed)
    }
}
