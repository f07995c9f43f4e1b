//! `table sql`.

use std::io::{IsTerminal, Write};
use std::time::Instant;

use arrow::compute::concat_batches;

use super::args::SqlArgs;
use super::output::Output;
use super::progress::Progress;
use super::{is_closed_pipe, shell};
use crate::{Error, ErrorKind, Options, Parameters, Result, Session, Statement};

pub struct Runner {
    pub session: Session,
    parameters: Parameters,
    is_timed: bool,
}

pub async fn run(options: Options, args: SqlArgs, out: &mut Output) -> Result<()> {
    let session = args.warehouse.into_iter().fold(Session::new(options), Session::warehouse);
    let parameters = args
        .parameters
        .into_iter()
        .fold(Parameters::new(), |all, (name, value)| all.named(name, value));
    let runner = Runner { session, parameters, is_timed: args.timing };
    let script = match (args.statements, args.file) {
        (Some(statements), _) => statements,
        (_, Some(file)) => std::fs::read_to_string(&file).map_err(|error| {
            Error::new(ErrorKind::InvalidInput, format!("{}: {error}", file.display()))
        })?,
        _ if std::io::stdin().is_terminal() => return shell::run(&runner, out).await,
        _ => std::io::read_to_string(std::io::stdin())?,
    };
    runner.run(script.trim_start_matches('\u{FEFF}'), out).await
}

impl Runner {
    pub async fn run(&self, script: &str, out: &mut Output) -> Result<()> {
        let statements = Statement::parse_script_with(script, &self.parameters)?;
        if out.takes_one_result() && statements.iter().rev().skip(1).any(Statement::is_query) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "this output has room for one result, so only the last statement may be a query",
            ));
        }
        for (index, statement) in statements.iter().enumerate() {
            let started = Instant::now();
            let run = async {
                let progress = Progress::start("Running");
                let result = self.session.execute(statement).await?;
                drop(progress);
                let is_unwanted = result.schema().fields().is_empty()
                    || (out.takes_one_result() && index + 1 < statements.len());
                if is_unwanted {
                    result.collect().await.map(drop)
                } else if statement.is_query() {
                    out.print(result).await
                } else {
                    let schema = result.schema();
                    out.report(concat_batches(&schema, &result.collect().await?)?).await
                }
            };
            match run.await {
                // The statements that follow may have changes to make, whether or not anyone is reading.
                Err(error) if is_closed_pipe(&error) => {}
                done => done.map_err(|error| statement.locate(error))?,
            }
            if self.is_timed {
                let _ =
                    writeln!(std::io::stderr(), "Time: {:.4} s", started.elapsed().as_secs_f64());
            }
        }
        Ok(())
    }
}
