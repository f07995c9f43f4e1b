//! One history: processes that race, fail and crash, then a calm in which each must get a write
//! through, and then the verdict.

mod client;
mod dice;
#[cfg(feature = "engine")]
mod engine_client;
pub mod files;
mod judge;
mod model;
mod rows;
mod statement;
pub mod store;
pub mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::future::{Either, join, join_all, select};
use lakebed::ErrorKind;
use tokio::sync::Notify;

use self::client::{Answer, Client};
pub use self::dice::Dice;
use self::judge::Judge;
use self::statement::{ID, Layout, Statement};
use self::store::STATEMENT;
use self::world::{DAY_MS, Process, Weather, World};

const LOCATION: &str = "lake/t";
const NEVER_MS: i64 = 1_000 * DAY_MS;

/// How often each kind of event happened.
pub type Tally = BTreeMap<&'static str, u64>;

#[allow(dead_code, reason = "the fuzzer needs only the verdict")]
pub struct Report {
    pub trace: Vec<String>,
    pub tally: Tally,
}

#[derive(Debug)]
struct Call {
    statement: Statement,
    is_calm: bool,
    /// How many versions the log had when it began.
    versions_before: usize,
    /// Its answer, and how many there were then. `None` if it was cancelled, or its process crashed.
    end: Option<(lakebed::Result<Answer>, usize)>,
}

struct History {
    world: World,
    layout: Layout,
    calls: Mutex<Vec<Call>>,
}

/// Panics, after printing every request, if the library broke a guarantee.
pub fn run(mut dice: Dice) -> Report {
    let layout = Layout::roll(&mut dice);
    let history = Arc::new(History { world: World::new(dice), layout, calls: Mutex::default() });
    let verdict = catch_unwind(AssertUnwindSafe(|| {
        history.world.run(history.clone().play());
        let (state, calls) = (history.world.state(), history.calls.lock().unwrap());
        let judge = Judge { files: &state.files, calls: &calls, layout: &history.layout };
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(judge.judge())
    }));
    let mut state = history.world.state();
    let shared_commits = verdict.unwrap_or_else(|panic| {
        eprintln!("{:?}\n{}", history.layout, state.trace.join("\n"));
        resume_unwind(panic)
    });
    (0..shared_commits).for_each(|_| state.count("shared commits"));
    Report { trace: std::mem::take(&mut state.trace), tally: std::mem::take(&mut state.tally) }
}

impl History {
    async fn play(self: Arc<Self>) {
        let (scripts, weather) = {
            let dice = &mut self.world.state().dice;
            // With few kinds of statement in a history, each two of them meet more often.
            let kinds: Vec<_> =
                (0..2 + dice.below(5)).map(|_| dice.below(Statement::KINDS)).collect();
            let script = |dice: &mut Dice| {
                let mut script: Vec<_> = (0..2 + dice.below(3))
                    .map(|_| Statement::roll(dice.pick(&kinds), dice))
                    .collect();
                script.push(Statement::Append(statement::rows(dice), None));
                script
            };
            let scripts: Vec<_> = (0..2 + dice.below(4)).map(|_| script(dice)).collect();
            let weather = Weather {
                fault: dice.pick(&[0, 200, 60, 25]),
                crash: dice.pick(&[0, 250, 100]),
                stall: dice.pick(&[0, 0, 120, 30]),
                latency_ms: None,
            };
            (scripts, weather)
        };
        self.world.state().weather = weather;
        let processes =
            scripts.into_iter().enumerate().map(|(number, script)| self.process(number, script));
        let clients = join_all(processes).await;
        if self.world.state().dice.one_in(8) {
            self.burst(clients.len()).await;
        }

        self.world.state().weather = Weather::default();
        self.world.sleep(60_000).await;
        let last_write = Statement::Append(vec![[0, 0, 1_000]], None);
        join_all(clients.iter().map(|client| self.call(client, last_write.clone(), true))).await;
    }

    /// Runs a script from its end, in one or two tasks that share a handle. After a crash it goes on
    /// with a new handle.
    async fn process(&self, number: usize, script: Vec<Statement>) -> Client {
        let (script, tasks) = (Mutex::new(script), self.world.state().dice.pick(&[1, 1, 2]));
        loop {
            let client = Client::new(Process::new(&self.world, number), self.layout.clone());
            let next = || script.lock().unwrap().pop();
            let task = |_| async {
                while let Some(statement) = next() {
                    let pause_ms = {
                        let state = &mut *self.world.state();
                        let is_long = state.weather.stall > 0 && state.dice.one_in(5);
                        if is_long { 2 * DAY_MS } else { state.dice.pick(&[0, 0, 30, 2_000]) }
                    };
                    self.world.sleep(pause_ms).await;
                    self.call(&client, statement, false).await;
                }
            };
            let life = async {
                while !self.call(&client, Statement::Create, false).await {}
                join_all((0..tasks).map(task)).await;
            };
            let survived = matches!(
                select(pin!(client.process.crashed()), pin!(life)).await,
                Either::Right(_)
            );
            if survived {
                client.process.make_immortal();
                return client;
            }
        }
    }

    /// Twelve tasks append through one handle, and some are cancelled, while another process works.
    async fn burst(&self, number: usize) {
        let client = Client::new(Process::new(&self.world, number), self.layout.clone());
        let one_ended = Notify::new();
        let append = |_| async {
            let (row, patience_ms) = {
                let dice = &mut self.world.state().dice;
                (statement::row(dice), dice.pick(&[1, 4, 15, NEVER_MS, NEVER_MS, NEVER_MS]))
            };
            // One row, since only a write of one file draws its name in the statement's own task.
            let call = self.call(&client, Statement::Append(vec![row], None), false);
            // Just then the next one starts to commit for the others.
            let give_up = async {
                for _ in 0..=row[ID] % 3 {
                    one_ended.notified().await;
                }
                self.world.sleep(patience_ms).await
            };
            select(pin!(call), pin!(give_up)).await;
            one_ended.notify_waiters();
        };
        let other = {
            let dice = &mut self.world.state().dice;
            Statement::roll(dice.below(Statement::KINDS), dice)
        };
        let appends = async {
            select(pin!(client.process.crashed()), join_all((0..12).map(append))).await;
        };
        join(appends, self.process(number + 1, vec![other])).await;
    }

    /// Whether it succeeded.
    async fn call(&self, client: &Client, statement: Statement, is_calm: bool) -> bool {
        let number = {
            let (mut state, mut calls) = (self.world.state(), self.calls.lock().unwrap());
            state.count("statements");
            state.note(format_args!("{:?} starts {}: {statement:?}", client.process, calls.len()));
            let versions_before = state.files.commits.len();
            calls.push(Call { statement: statement.clone(), is_calm, versions_before, end: None });
            calls.len() - 1
        };
        let answer = STATEMENT.scope(number, Box::pin(client.run(&statement))).await;
        let (mut state, succeeded) = (self.world.state(), answer.is_ok());
        state.note(format_args!(
            "{:?} ends {number}: {:?}",
            client.process,
            answer.as_ref().map_err(ToString::to_string)
        ));
        let is_foreign = matches!(statement, Statement::Compact);
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnknownOutcome)
            && !is_foreign
        {
            state.count("unknown outcomes");
        }
        self.calls.lock().unwrap()[number].end = Some((answer, state.files.commits.len()));
        succeeded
    }
}
