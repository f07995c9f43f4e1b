//! `table read`, `table changes` and `table sql`.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use lakebed::{Error, ErrorKind, Options, Read, Result, Session, Statement, Table};

use crate::args::{ChangesArgs, ReadArgs, ScanArgs, SqlArgs};
use crate::is_closed_pipe;
use crate::output::Output;
use crate::progress::Progress;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub fn scan(table: Table, args: ScanArgs) -> Read {
    args.condition.into_iter().fold(table.read().as_of(args.as_of.get()), Read::filter)
}

pub async fn read(table: Table, args: ReadArgs, out: &mut Output) -> Result<()> {
    let mut read = scan(table, args.scan).pruning(!args.no_pruning);
    read = args.columns.into_iter().fold(read, |read, names| read.select(names.0));
    read = args.limit.into_iter().fold(read, Read::limit);
    out.print(read.stream().await?).await
}

pub async fn changes(table: Table, args: ChangesArgs, out: &mut Output) -> Result<()> {
    let (from, to) = args.range();
    let changes = table.changes(from).to(to);
    match args.follow {
        true => out.follow(changes.follow(POLL_INTERVAL).stream().await?).await,
        false => out.print(changes.stream().await?).await,
    }
}

fn script(args: &SqlArgs) -> Result<String> {
    let invalid = |message: String| Error::new(ErrorKind::InvalidInput, message);
    let script = match (&args.statements, &args.file) {
        (Some(statements), _) => statements.clone(),
        (_, Some(file)) => std::fs::read_to_string(file)
            .map_err(|error| invalid(format!("{}: {error}", file.display())))?,
        _ if std::io::stdin().is_terminal() => {
            return Err(invalid(
                "give the statements as an argument, with -f FILE or on standard input".into(),
            ));
        }
        _ => std::io::read_to_string(std::io::stdin())?,
    };
    Ok(script.trim_start_matches('\u{FEFF}').to_owned())
}

pub async fn sql(options: Options, args: SqlArgs, out: &mut Output) -> Result<()> {
    let (session, statements) = (Session::new(options), Statement::parse_script(&script(&args)?)?);
    if out.is_binary() && statements.iter().rev().skip(1).any(Statement::is_query) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "Parquet and Arrow have room for one result, so only the last statement may be a query",
        ));
    }
    for (index, statement) in statements.iter().enumerate() {
        let started = Instant::now();
        let run = async {
            let progress = Progress::start("Running");
            let result = session.execute(statement).await?;
            drop(progress);

            if out.is_binary() && index + 1 < statements.len() {
                result.collect().await.map(drop)
            } else {
                out.print(result).await
            }
        };
        match run.await {
            // The statements that follow may have changes to make, whether or not anyone is reading.
            Err(error) if is_closed_pipe(&error) => {}
            Err(error) if statements.len() > 1 => {
                return Err(Error::new(
                    error.kind(),
                    format!("line {}: {error}", statement.line()),
                ));
            }
            done => done?,
        }
        if args.timing {
            let _ = writeln!(std::io::stderr(), "Time: {:.4} s", started.elapsed().as_secs_f64());
        }
    }
    Ok(())
}
