//! Splits a script into statements.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parameters::Parameters;
use super::parse::Command;
use crate::engine::dialect;
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};

/// One SQL statement whose syntax has been checked.
#[derive(Clone, Debug)]
pub struct Statement {
    pub(super) tokens: Vec<TokenWithSpan>,
    is_alone: bool,
}

impl Statement {
    /// Splits a script at its semicolons. A syntax error anywhere fails the whole script.
    pub fn parse_script(sql: &str) -> Result<Vec<Self>> {
        Self::parse_script_with(sql, &Parameters::new())
    }

    /// The same for a script with `?` or `:name` in place of values.
    pub fn parse_script_with(sql: &str, parameters: &Parameters) -> Result<Vec<Self>> {
        let tokens = parameters.bind(dialect::tokenize(sql)?)?;
        let statements: Vec<_> = tokens
            .split(|token| token.token == Token::SemiColon)
            .filter(|tokens| !tokens.is_empty())
            .collect();
        let parse = |tokens: &&[TokenWithSpan]| {
            let statement = Self { tokens: tokens.to_vec(), is_alone: statements.len() == 1 };
            Command::parse(tokens).map_err(|error| statement.locate(error)).map(|_| statement)
        };
        statements.iter().map(parse).collect()
    }

    pub(super) fn alone(sql: &Sql) -> Self {
        Self { tokens: sql.tokens(), is_alone: true }
    }

    pub(crate) fn query(&self) -> Option<Sql> {
        if let Ok(Command::Query(query)) = Command::parse(&self.tokens) {
            Some(query)
        } else {
            None
        }
    }

    /// Whether `sql` ends with a semicolon that is in no string or comment, as a shell waits for.
    pub fn is_finished(sql: &str) -> bool {
        match dialect::tokenize(sql) {
            Ok(tokens) => tokens.last().is_none_or(|last| last.token == Token::SemiColon),
            Err(error) => {
                !["Unterminated", "EOF"].iter().any(|word| error.to_string().contains(word))
            }
        }
    }

    /// Whether the statement gives rows that were asked for, and not a report on a change.
    pub fn is_query(&self) -> bool {
        matches!(
            Command::parse(&self.tokens),
            Ok(Command::Query(_) | Command::Explain(_) | Command::Show(_))
        )
    }

    /// The line of the script on which the statement starts.
    pub fn line(&self) -> u64 {
        self.tokens[0].span.start.line
    }

    /// Names that line in an error of the statement, if its script has others.
    pub fn locate(&self, error: Error) -> Error {
        if self.is_alone {
            error
        } else {
            Error::new(error.kind(), format!("line {}: {error}", self.line()))
        }
    }
}
