//! The options of a write to files.

use crate::error::Result;
use crate::files::format::Compression;
use crate::files::format::FileFormat::{self, Arrow, Csv, Json, Parquet, Text, Tsv};
use crate::files::options::Known;
use crate::format::setting::Setting;
use crate::format::time_pattern::TimePattern;

const KNOWN: &Known = &[
    (
        &[Csv, Tsv],
        &["header", "sep", "delimiter", "quote", "escape", "quoteAll", "nullValue", "emptyValue"],
    ),
    (&[Json], &["ignoreNullFields"]),
    (&[Csv, Tsv, Json], &["dateFormat", "timestampFormat"]),
    (&[Csv, Tsv, Text], &["lineSep"]),
    (
        &[Csv, Tsv, Json, Text, Parquet],
        &["compression", "maxRecordsPerFile", "partitionOverwriteMode"],
    ),
    (&[Csv, Tsv, Json, Text, Parquet, Arrow], &["singleFile"]),
];

#[derive(Clone)]
pub(super) struct WriteOptions {
    pub format: FileFormat,
    pub header: bool,
    pub separator: String,
    pub quote: char,
    /// What stands before a quote inside quotes.
    pub escape: Option<char>,
    pub quotes_all: bool,
    pub null_value: String,
    /// What the empty string is written as, if not two quotes.
    pub empty_value: Option<String>,
    pub omits_nulls: bool,
    pub date_format: Option<TimePattern>,
    pub timestamp_format: Option<TimePattern>,
    pub line_end: &'static str,
    pub compression: Option<Compression>,
    pub max_rows: Option<u64>,
    pub dynamic_partitions: bool,
    pub single_file: bool,
}

/// Whether a write to files of this format takes the option.
#[cfg(feature = "engine")]
pub(crate) fn is_known(option: &(String, String), format: FileFormat) -> bool {
    Setting::of(option, KNOWN, format).is_ok()
}

impl WriteOptions {
    pub fn parse(options: &[(String, String)], format: FileFormat) -> Result<Self> {
        let mut parsed = Self {
            format,
            header: true,
            separator: if format == Tsv { "\t" } else { "," }.into(),
            quote: '"',
            escape: None,
            quotes_all: false,
            null_value: String::new(),
            empty_value: None,
            omits_nulls: false,
            date_format: None,
            timestamp_format: None,
            line_end: "\n",
            compression: None,
            max_rows: None,
            dynamic_partitions: false,
            single_file: format == Arrow,
        };
        for option in options {
            let setting = Setting::of(option, KNOWN, format)?;
            match setting.name {
                "header" => parsed.header = setting.switch()?,
                "sep" | "delimiter" => parsed.separator = setting.separator()?,
                "quote" => {
                    parsed.quote = setting
                        .character()?
                        .ok_or_else(|| setting.invalid("one ASCII character"))?
                        .into()
                }
                "escape" => parsed.escape = setting.character()?.map(char::from),
                "quoteAll" => parsed.quotes_all = setting.switch()?,
                "nullValue" => parsed.null_value = setting.value.to_owned(),
                "emptyValue" => parsed.empty_value = Some(setting.value.to_owned()),
                "ignoreNullFields" => parsed.omits_nulls = setting.switch()?,
                "dateFormat" => parsed.date_format = setting.pattern()?,
                "timestampFormat" => parsed.timestamp_format = setting.pattern()?,
                "lineSep" => {
                    let escaped = setting.value.escape_default().to_string().replace(r"\\", r"\");
                    parsed.line_end = Setting { value: &escaped, ..setting }
                        .choice(&[(r"\n", "\n"), (r"\r\n", "\r\n")])?
                }
                "compression" if format == Parquet => setting.choice(&[("snappy", ())])?,
                "compression" => {
                    parsed.compression = setting.choice(&[
                        ("none", None),
                        ("gzip", Some(Compression::Gzip)),
                        ("zstd", Some(Compression::Zstd)),
                    ])?
                }
                "maxRecordsPerFile" => {
                    parsed.max_rows = Some(setting.limit()?).filter(|rows| *rows > 0)
                }
                "partitionOverwriteMode" => parsed.dynamic_partitions = setting.is_dynamic()?,
                _ => parsed.single_file = setting.switch()? || format == Arrow,
            }
        }
        Ok(parsed)
    }
}
