//! The commit, checkpoint, cleanup and vacuum protocol of `spec/commit.md`, checked in every
//! interleaving of three writers, each of which may stop for ever at any step.

mod state;

use stateright::{Model, Property};

use self::state::{
    Commit, FILE_RETENTION, LOG_RETENTION, Phase, State, Time, WRITERS, Writer, members, only,
};

const LAST_TICK: Time = 3;

/// A safeguard to leave out, to see that the checker notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    UnconditionalPut,
    NoConflictCheck,
    NoSecondLook,
    BaseNotConfirmed,
    NoReadBack,
    DiscardInDoubt,
    CleanupNewestFirst,
    CleanupOfYoungCommits,
    VacuumOfYoungFiles,
    CommitOfOldFiles,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Tick,
    /// It either appends its row, or rewrites the whole table with it.
    Stage {
        writer: usize,
        rewrites: bool,
    },
    Step(usize),
    /// The writer's put reaches the store.
    Land(usize),
    /// The writer stops waiting for the reply, or for the read that would settle it.
    TimeOut(usize),
    Checkpoint,
    CleanUp,
    Vacuum,
}

pub struct Protocol(pub Option<Flaw>);

impl Protocol {
    fn has(&self, flaw: Flaw) -> bool {
        self.0 == Some(flaw)
    }

    fn end(state: &mut State, number: usize, phase: Phase) {
        if phase != Phase::Acknowledged {
            state.data_files[number] = None;
        }
        state.writers[number] = Writer { phase, ..Writer::default() };
    }

    fn step(&self, state: &mut State, number: usize) -> Option<()> {
        let (mut writer, now) = (state.writers[number], state.now);
        let next =
            state.history.get(writer.base).copied().filter(|_| state.has_commit(writer.base + 1));
        let is_fresh = writer.looked_at == now || self.has(Flaw::NoSecondLook);
        let end = match writer.phase {
            // By assumption, no write outlasts the time for which vacuum spares its files.
            Phase::Staged
                if writer.change.time + FILE_RETENTION <= now
                    && !self.has(Flaw::CommitOfOldFiles) =>
            {
                Some(Phase::Failed)
            }
            Phase::Staged if is_fresh => {
                (writer.phase, writer.is_in_flight) = (Phase::Waiting, true);
                None
            }
            Phase::Staged => {
                (writer.phase, writer.looked_at) = (Phase::Looking, now);
                None
            }
            // A rewrite has read every row, and an append none.
            Phase::Looking if next.is_some() => {
                writer.base += 1;
                (writer.change.removes != 0 && !self.has(Flaw::NoConflictCheck))
                    .then_some(Phase::Idle)
            }
            Phase::Looking => {
                writer.phase = Phase::Confirming;
                None
            }
            Phase::Confirming => {
                writer.phase = Phase::Staged;
                (!state.has_commit(writer.base) && !self.has(Flaw::BaseNotConfirmed))
                    .then_some(Phase::Idle)
            }
            Phase::ReadingBack => match next {
                Some(found) if found.writer == number && !self.has(Flaw::NoReadBack) => {
                    Some(Phase::Acknowledged)
                }
                Some(_) => {
                    (writer.phase, writer.looked_at, writer.is_in_flight) =
                        (Phase::Looking, now, false);
                    None
                }
                None => {
                    writer.phase = if is_fresh { Phase::Waiting } else { Phase::Unknown };
                    writer.is_in_flight |= is_fresh;
                    None
                }
            },
            _ => return None,
        };
        state.writers[number] = writer;
        end.into_iter().for_each(|phase| Self::end(state, number, phase));
        Some(())
    }

    fn land(&self, state: &mut State, number: usize) {
        let writer = &mut state.writers[number];
        writer.is_in_flight = false;
        let (version, change, is_waiting) =
            (writer.base + 1, writer.change, writer.phase == Phase::Waiting);
        if state.has_commit(version) && !self.has(Flaw::UnconditionalPut) {
            if is_waiting {
                state.writers[number].phase = Phase::ReadingBack;
            }
            return;
        }
        state.rewrote_a_version |= version <= state.latest();
        state.history.push(Commit { time: state.now, ..change });
        state.commit_files |= 1 << version;
        if is_waiting {
            Self::end(state, number, Phase::Acknowledged);
        }
    }

    fn clean_up(&self, state: &mut State) -> Option<()> {
        let Some(kept) = state.cleaning else {
            let may_keep = |&at: &usize| {
                state.has_checkpoint(at)
                    && (state.is_expired(at, LOG_RETENTION)
                        || self.has(Flaw::CleanupOfYoungCommits))
            };
            state.cleaning = Some((0..=state.latest()).rev().find(may_keep)?);
            return Some(());
        };
        let mut older = (0..kept).filter(|&at| state.has_commit(at) || state.has_checkpoint(at));
        match if self.has(Flaw::CleanupNewestFirst) { older.next_back() } else { older.next() } {
            Some(at) if state.has_checkpoint(at) => state.checkpoints &= !(1 << at),
            Some(at) => state.commit_files &= !(1 << at),
            None => state.cleaning = None,
        }
        Some(())
    }

    fn vacuum(&self, state: &mut State) {
        if let Some(file) = members(state.vacuuming).next() {
            state.data_files[file] = None;
            state.vacuuming &= !only(file);
            return;
        }
        let needed = state
            .retained(FILE_RETENTION)
            .fold(0, |files, version| files | state.live_files(version));
        let is_old = |written: Time| {
            written + FILE_RETENTION <= state.now || self.has(Flaw::VacuumOfYoungFiles)
        };
        let doomed = members(!needed).filter(|&file| state.data_files[file].is_some_and(is_old));
        state.vacuuming = doomed.map(only).sum();
    }
}

impl Model for Protocol {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State { commit_files: 1, ..State::default() }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        // The one assumption about time: a put lands, if at all, within a tick of being sent.
        if state.now < LAST_TICK && state.writers.iter().all(|writer| !writer.is_in_flight) {
            actions.push(Action::Tick);
        }
        for (number, writer) in state.writers.iter().enumerate() {
            match writer.phase {
                // Writers are alike, so they may as well start in order.
                Phase::Idle if number > 0 && state.writers[number - 1].phase == Phase::Idle => {}
                Phase::Idle => actions.extend(
                    [false, true].map(|rewrites| Action::Stage { writer: number, rewrites }),
                ),
                Phase::Waiting | Phase::ReadingBack => {
                    actions.extend([Action::TimeOut(number), Action::Step(number)])
                }
                _ => actions.push(Action::Step(number)),
            }
            actions.extend(writer.is_in_flight.then_some(Action::Land(number)));
        }
        actions.extend([Action::Checkpoint, Action::CleanUp, Action::Vacuum]);
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let (mut state, latest, now) = (before.clone(), before.latest(), before.now);
        match action {
            Action::Tick => state.now += 1,
            Action::Stage { writer, rewrites } => {
                let (removes, read) =
                    if rewrites { (state.live_files(latest), state.rows(latest)?) } else { (0, 0) };
                let change = Commit { writer, removes, rows: read | only(writer), time: now };
                state.writers[writer] = Writer {
                    phase: Phase::Staged,
                    base: latest,
                    looked_at: now,
                    change,
                    is_in_flight: false,
                };
                // The new file has a new name.
                state.data_files[writer] = Some(now);
                state.vacuuming &= !only(writer);
            }
            Action::Step(number) => self.step(&mut state, number)?,
            Action::Land(number) => self.land(&mut state, number),
            Action::TimeOut(number) if state.writers[number].phase == Phase::Waiting => {
                state.writers[number].phase = Phase::ReadingBack
            }
            Action::TimeOut(number) => {
                state.writers[number].phase = Phase::Unknown;
                state.data_files[number].take_if(|_| self.has(Flaw::DiscardInDoubt));
            }
            Action::Checkpoint => match state.checkpointing.take() {
                Some(version) => state.checkpoints |= 1 << version,
                None if latest > 0 && !state.has_checkpoint(latest) => {
                    state.checkpointing = Some(latest)
                }
                None => return None,
            },
            Action::CleanUp => self.clean_up(&mut state)?,
            Action::Vacuum => self.vacuum(&mut state),
        }
        // Past a violation of this there is nothing more to learn.
        (before.is_serial() && state.latest() <= WRITERS + 1).then_some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("each version is written once, and is serial", |_, state: &State| {
                state.is_serial()
            }),
            Property::always("what a writer reports is true", |_, state: &State| {
                state.outcomes_are_true()
            }),
            Property::always("retained versions can be read whole", |_, state: &State| {
                state.retained_versions_are_whole()
            }),
            Property::sometimes(
                "all commit, and both kinds of file are deleted",
                |_, state: &State| {
                    let all_commit =
                        state.writers.iter().all(|writer| writer.phase == Phase::Acknowledged);
                    all_commit && !state.has_commit(1) && state.data_files.contains(&None)
                },
            ),
        ]
    }
}

#[cfg(test)]
mod tests {
    use stateright::{Checker, HasDiscoveries};

    use super::*;

    #[test]
    fn the_protocol_keeps_its_guarantees_in_every_state() {
        let checker = Protocol(None).checker().spawn_dfs().join();
        println!("{} states", checker.unique_state_count());
        checker.assert_properties();
    }

    #[test]
    fn each_safeguard_is_needed() {
        use Flaw::*;
        let holds = |flaw: &Flaw| {
            let checker = Protocol(Some(*flaw))
                .checker()
                .finish_when(HasDiscoveries::AnyFailures)
                .spawn_dfs()
                .join();
            checker.discoveries().keys().all(|name| name.starts_with("all commit"))
        };
        let flaws = [
            UnconditionalPut,
            NoConflictCheck,
            NoSecondLook,
            BaseNotConfirmed,
            NoReadBack,
            DiscardInDoubt,
            CleanupNewestFirst,
            CleanupOfYoungCommits,
            VacuumOfYoungFiles,
            CommitOfOldFiles,
        ];
        assert_eq!(flaws.into_iter().filter(holds).collect::<Vec<_>>(), []);
    }
}
