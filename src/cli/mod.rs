//! The `table` command: arguments and printing. Everything it does is a call to the library.

mod admin;
mod admin_args;
mod args;
mod change;
mod doctor;
mod grid;
mod human;
mod inspect;
mod notices;
mod output;
mod progress;
mod query;
mod shell;
mod sql;

use std::error::Error as _;
use std::ffi::OsString;
use std::time::Duration;

use clap::{CommandFactory, Parser};

use self::args::{Cli, Command};
use self::output::Output;
use crate::{Error, ErrorKind, Options, Result, Table};

/// Planning a long SQL expression recurses deeply.
const STACK_BYTES: usize = 256 << 20;

/// Runs the command, and gives its exit status. It takes over the process's tracing, and exits it on
/// bad usage. `save_memory` is called first if the command is to stay within a memory limit.
pub fn main(arguments: Vec<OsString>, save_memory: fn()) -> u8 {
    let cli = Cli::parse_from(arguments);
    if cli.memory_limit.is_some() {
        save_memory();
    }
    notices::start(cli.verbose);
    let finished = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
        .map_err(Error::from)
        .and_then(|runtime| {
            let finished = runtime.block_on(runtime.spawn(run(cli)));
            // A thread may still be reading input that is no longer wanted.
            runtime.shutdown_background();
            finished.unwrap_or_else(|panic| Err(Error::new(ErrorKind::Io, panic.to_string())))
        });
    match finished {
        Ok(()) => 0,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            notices::error(&error);
            if error.kind() == ErrorKind::Conflict { 3 } else { 1 }
        }
    }
}

fn is_closed_pipe(error: &Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}

async fn run(cli: Cli) -> Result<()> {
    let mut options = cli.memory_limit.into_iter().fold(Options::default(), Options::memory_limit);
    options = cli
        .commit_deadline
        .map(Duration::from_secs)
        .into_iter()
        .fold(options, Options::commit_deadline);
    for option in &cli.storage_option {
        // Not left to the argument parser, whose message would repeat a secret.
        let Some((key, value)) = option.split_once('=') else {
            return Err(Error::new(ErrorKind::InvalidInput, "--storage-option takes KEY=VALUE"));
        };
        options = options.storage_option(key.trim(), value);
    }
    let table = |location: &str| Table::at(location, options.clone());
    // Opened first, so that a bad path stops a command before it commits.
    let export = match &cli.command {
        Command::Read(args) => Some(args.export.clone()),
        Command::Sql(args) => Some(args.export.clone()),
        _ => None,
    };
    let mut output = Output::open(cli.output, cli.format, export, &options)?;
    let out = &mut output;
    let done = match cli.command {
        Command::Write(args) => change::write(options.clone(), args, out).await,
        Command::Merge(args) => change::merge(options.clone(), args, out).await,
        Command::Update(args) => change::update(table(&args.rows.table)?, args, out).await,
        Command::Delete(args) => change::delete(table(&args.table)?, args, out).await,
        Command::Changes(args) => query::changes(table(&args.table)?, args, out).await,
        Command::Read(args) => query::read(table(&args.scan.table)?, args, out).await,
        Command::Sql(args) => sql::run(options.clone(), args, out).await,
        Command::Describe { table: location, as_of } => {
            inspect::describe(table(&location)?, as_of.get(), out).await
        }
        Command::History { table: location, limit } => {
            inspect::history(table(&location)?, limit, out).await
        }
        Command::Files(args) => {
            inspect::files(query::scan(table(&args.table)?, args).plan().await?, out).await
        }
        Command::Explain(args) => {
            inspect::explain(query::scan(table(&args.table)?, args).plan().await?, out).await
        }
        Command::Admin(command) => admin::run(&options, command, out).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "table", &mut script);
            out.text(&String::from_utf8_lossy(&script))
        }
        Command::Checkpoint { table: location } => {
            inspect::checkpoint(table(&location)?, out).await
        }
    };
    options.finish_background_work().await;
    done.and_then(|()| output.finish())
}
