//! `table read` and `table changes`.

use std::time::Duration;

use super::args::{ChangesArgs, ReadArgs, ScanArgs};
use super::output::Output;
use crate::{Read, Result, Table};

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
