//! A progress bar on standard error, for work that turns out to be long.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::task::JoinHandle;

const SHOW_AFTER: Duration = Duration::from_millis(400);
const REFRESH: Duration = Duration::from_millis(100);

/// Clears its line when dropped. It shows nothing unless standard error is a terminal.
pub struct Progress {
    bar: ProgressBar,
    ticker: Option<JoinHandle<()>>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ")
}

impl Progress {
    pub fn start(activity: &'static str) -> Self {
        let bar = ProgressBar::hidden()
            .with_style(style("{spinner} {msg} ({elapsed})"))
            .with_message(activity);
        let ticking = bar.clone();
        let ticker = std::io::stderr().is_terminal().then(|| {
            tokio::spawn(async move {
                let mut ticks =
                    tokio::time::interval_at((Instant::now() + SHOW_AFTER).into(), REFRESH);
                ticks.tick().await;
                ticking.set_draw_target(ProgressDrawTarget::stderr());
                while !ticking.is_finished() {
                    ticking.tick();
                    ticks.tick().await;
                }
            })
        });
        Self { bar, ticker }
    }

    /// A function that counts rows towards `total`, if that is known.
    pub fn counter(&self, total: Option<u64>) -> impl Fn(usize) + Send + Sync + use<> {
        let bar = self.bar.clone();
        if self.ticker.is_some() {
            total.inspect(|total| bar.set_length(*total));
            bar.set_style(style(match total {
                Some(_) => "{spinner} {msg} [{bar:30}] {human_pos} of {human_len} rows ({elapsed})",
                None => "{spinner} {msg}: {human_pos} rows ({elapsed})",
            }));
        }
        move |rows| bar.inc(rows as u64)
    }

    /// A function that takes how many `things` are done, and how many there are.
    pub fn tracker(&self, things: &str) -> impl Fn(u64, u64) + Send + Sync + use<> {
        let (bar, is_styled) = (self.bar.clone(), std::sync::Once::new());
        let template = format!(
            "{{spinner}} {{msg}} [{{bar:30}}] {{human_pos}} of {{human_len}} {things} ({{elapsed}})"
        );
        move |done, total| {
            is_styled.call_once(|| bar.set_style(style(&template)));
            bar.set_length(total);
            bar.set_position(done);
        }
    }
}

/// Shows `activity` for as long as `work` takes.
pub async fn showing<T>(activity: &'static str, work: impl IntoFuture<Output = T>) -> T {
    let _progress = Progress::start(activity);
    work.await
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.ticker.iter().for_each(JoinHandle::abort);
        self.bar.finish_and_clear();
    }
}
