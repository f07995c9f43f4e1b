//! The interactive SQL shell, with history, statements of several lines, and completion.

use std::io::Write;
use std::path::PathBuf;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};
use tokio::runtime::Handle;
use tokio::task::block_in_place;

use super::grid::escape_message;
use super::output::Output;
use super::sql::Runner;
use crate::{Error, ErrorKind, Result, Session, Statement};

const KEYWORDS: &str = "ALTER AND AS BETWEEN BY CASE COLUMNS CREATE DATABASE DATABASES DELETE DESCRIBE \
    DETAIL DISTINCT DROP EXPLAIN FROM GROUP HAVING HISTORY INSERT INTO JOIN LIMIT LOCATION MERGE ORDER \
    OVERWRITE PARTITIONED REPLACE SELECT SHOW TABLE TABLES TBLPROPERTIES TEMPORARY UNION UPDATE USING \
    VALUES VERSION VIEW VIEWS WHERE WITH";
const HISTORY_ENTRIES: usize = 10_000;

struct Assistant(Session);

fn is_goodbye(line: &str) -> bool {
    ["exit", "quit", r"\q"]
        .iter()
        .any(|word| line.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_whole = is_goodbye(context.input()) || Statement::is_finished(context.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let names = Handle::current().block_on(self.0.names_in_reach(line));
        // First as a name with its database, and else as what follows the last dot.
        for has_dots in [true, false] {
            let start = line[..cursor]
                .trim_end_matches(|c: char| {
                    c.is_alphanumeric() || c == '_' || (has_dots && c == '.')
                })
                .len();
            let typed = line[start..cursor].to_lowercase();
            let keywords = KEYWORDS
                .split_whitespace()
                .filter(|_| !typed.is_empty() && !line[..start].ends_with('.'));
            let fits = |name: &&str| {
                name.trim_start_matches('`').to_lowercase().starts_with(&typed)
                    && !name.contains(char::is_control)
            };
            let mut found: Vec<_> =
                names.iter().map(String::as_str).filter(fits).map(str::to_owned).collect();
            found.extend(
                keywords
                    .filter(fits)
                    .filter(|_| found.is_empty())
                    .map(str::to_owned)
                    .collect::<Vec<_>>(),
            );
            if !found.is_empty() {
                return Ok((start, found));
            }
        }
        Ok((cursor, Vec::new()))
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Highlighter for Assistant {}

impl Helper for Assistant {}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    std::fs::create_dir_all(state.join("lakebed")).ok().map(|()| state.join("lakebed/history"))
}

fn failed(error: ReadlineError) -> Error {
    Error::new(ErrorKind::Io, format!("the terminal: {error}"))
}

pub async fn run(runner: &Runner, out: &mut Output) -> Result<()> {
    let config = Config::builder()
        .completion_type(CompletionType::List)
        .history_ignore_space(true)
        .max_history_size(HISTORY_ENTRIES)
        .map_err(failed)?;
    let (mut editor, history) =
        (Editor::<_, FileHistory>::with_config(config.build()).map_err(failed)?, history_file());
    editor.set_helper(Some(Assistant(runner.session.clone())));
    // The shell works without a history, so its failures are let pass.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    let say = |text: &str| drop(writeln!(std::io::stderr(), "{}", escape_message(text)));
    say("End a statement with ';'. Tab completes names, and Ctrl-D leaves.");
    loop {
        let script = match block_in_place(|| editor.readline("sql> ")) {
            Ok(line) if !is_goodbye(&line) => line,
            Ok(_) | Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Interrupted) => continue,
            Err(error) => return Err(failed(error)),
        };
        let _ = editor
            .add_history_entry(&script)
            .map(|_| history.as_ref().map(|file| editor.append_history(file)));
        tokio::select! {
            done = runner.run(&script, out) => done.unwrap_or_else(|error| super::notices::error(&error)),
            _ = tokio::signal::ctrl_c() => say("Interrupted. A change that was under way is committed whole or not at all."),
        }
    }
}
