//! Prints the findings of `table doctor`.

use std::fmt::Write;

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};
use serde_json::{Map, json};

use super::grid::{escape_line, wrapped};
use super::inspect::rows;
use super::output::Output;
use crate::{Finding, Result};

const INDENT: usize = 18;
const MAX_BAR: usize = 30;
const MAX_LABEL: usize = 24;

/// A bar for each figure, against the largest count or against the whole for a share.
fn bars(figures: &[(String, f64)], are_shares: bool, width: usize) -> Vec<String> {
    let most = if are_shares {
        1.0
    } else {
        figures.iter().map(|(_, figure)| *figure).fold(1.0, f64::max)
    };
    let labels: Vec<_> = figures
        .iter()
        .map(|(label, _)| truncate_str(&escape_line(label), MAX_LABEL, "…").into_owned())
        .collect();
    let label_width = labels.iter().map(|label| measure_text_width(label)).max().unwrap_or(0);
    let room = width.saturating_sub(label_width + 10).min(MAX_BAR) as f64;
    let line = |(label, (_, figure)): (&String, &(String, f64))| {
        let number =
            if are_shares { format!("{:.0}%", figure * 100.0) } else { figure.to_string() };
        let bar = "#".repeat((figure / most * room).ceil() as usize);
        format!("{} {number:>7} {bar}", pad_str(label, label_width, Alignment::Left, None))
            .trim_end()
            .to_owned()
    };
    labels.iter().zip(figures).map(line).collect()
}

pub async fn print(findings: Vec<Finding>, out: &mut Output) -> Result<()> {
    if !out.is_grid() {
        let row = |one: Finding| {
            let figures: Map<_, _> =
                one.figures.into_iter().map(|(name, figure)| (name, figure.into())).collect();
            json!({"check": one.check, "isProblem": one.is_problem, "summary": one.summary, "fix": one.fix, "figures": figures})
        };
        let columns = "`check` STRING, isProblem BOOLEAN, summary STRING, fix STRING, figures MAP<STRING, DOUBLE>";
        return out.report(rows(columns, findings.into_iter().map(row))?).await;
    }
    let (screen, mut text) = (out.screen(), String::new());
    let width = screen.width.unwrap_or(usize::MAX).saturating_sub(INDENT).max(20);
    for Finding { check, is_problem, summary, fix, figures, .. } in findings {
        let mut lines = wrapped(&escape_line(&summary), width);
        match check {
            "small files" => {
                let is_filled = |(_, files): &(String, f64)| *files > 0.0;
                let filled =
                    figures.iter().position(is_filled).zip(figures.iter().rposition(is_filled));
                lines.extend(
                    filled
                        .into_iter()
                        .flat_map(|(first, last)| bars(&figures[first..=last], false, width)),
                )
            }
            "overlap" => lines.extend(bars(&figures, true, width)),
            _ => {}
        }
        // Never wrapped, so that it can be pasted.
        lines.extend(
            fix.map(|fix| screen.paint(&format!("$ {}", escape_line(&fix)), Style::new().bold())),
        );
        let mark = if is_problem {
            screen.paint("FIX", Style::new().yellow().bold())
        } else {
            screen.paint("ok ", Style::new().green())
        };
        let _ = writeln!(text, "{mark}  {check:12} {}", lines.join(&format!("\n{:INDENT$}", "")));
    }
    out.text(&text)
}
