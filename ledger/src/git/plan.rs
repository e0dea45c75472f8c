//! Decides what goes back and what stays. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::history::Track;
use super::key::{Key, Kind};
use super::log::{Change, Value};
use crate::undo::Point;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Set,
    /// Someone else changed it.
    Changed,
    /// It only makes sense beside this, which someone else changed.
    GoesWith(Key),
    Pushed,
}

/// How one key stands.
#[derive(Clone, Debug)]
pub struct Standing {
    pub now: Value,
    pub wanted: Value,
    /// As the run, or the last undo, left it.
    pub left: Value,
    /// Whether something else changed it, during the run or since.
    pub has_drifted: bool,
    pub is_pushed: bool,
}

impl Standing {
    pub fn new(key: &Key, track: &Track, now: Value, point: Point) -> Self {
        // An undo logs a change before it makes it, and may have been stopped in between.
        let done = track.undos.iter().rposition(|change| change.from != now);
        let undos = &track.undos[..done.map_or(0, |last| last + 1)];
        let last = undos.last().or(track.run.last());
        let left = last.map_or_else(|| now.clone(), |change| change.to.clone());
        let since = track.since(point);
        let wanted = since.first().or(undos.first()).map_or(&left, |change| &change.from).clone();
        let has_gap = |changes: &[Change]| changes.windows(2).any(|it| it[0].to != it[1].from);
        // A reflog gains lines only as its reference moves, and loses them by itself.
        let has_drifted = now != left || has_gap(since) && !key.is_reflog();
        // What did not stop an undo does not stop its redo.
        let has_drifted = has_drifted
            && !(point == Point::BeforeUndo
                && undos.is_empty()
                && track.seen.as_ref() == Some(&now));
        let is_pushed = since.iter().any(|change| change.pushed);
        Self { now, wanted, left, has_drifted, is_pushed }
    }

    fn is_due(&self) -> bool {
        self.wanted != self.left && self.wanted != self.now
    }
}

/// The fate of each key that is not as wanted. `checkouts` gives each HEAD that is on a branch.
pub fn decide(
    keys: &BTreeMap<Key, Standing>,
    checkouts: &BTreeMap<Key, Key>,
    force: bool,
) -> BTreeMap<Key, Fate> {
    let has_drifted = |key: &Key| !force && keys.get(key).is_some_and(|it| it.has_drifted);
    let due = || keys.iter().filter(|(_, standing)| standing.is_due());

    // A checkout that someone has worked in stays whole. Staging alone holds only the index,
    // unless it may be the resolution of a conflict, or the work tree itself is to go.
    let is_fragile = |key: &Key| key.kind() == Kind::Operation || key.local() == "gitdir";
    let fragile: BTreeSet<_> =
        due().filter(|(key, _)| is_fragile(key)).map(|(key, _)| key.sibling("HEAD")).collect();
    let mut held: BTreeMap<Key, Key> = BTreeMap::new();
    for (head, branch) in checkouts.iter().filter(|(_, branch)| has_drifted(branch)) {
        held.insert(head.clone(), branch.clone());
    }
    for key in keys.keys().filter(|key| has_drifted(key)) {
        let head = key.sibling("HEAD");
        if matches!(key.kind(), Kind::Head | Kind::Operation)
            || key.kind() == Kind::Index && fragile.contains(&head)
        {
            held.insert(head, key.clone());
        }
    }

    let fate = |key: &Key| {
        let is_in_use = |(head, branch): &(&Key, &Key)| {
            *branch == key && !force && (held.contains_key(head) || !keys.contains_key(head))
        };
        let cause = match key.is_of_checkout() {
            true => held.get(&key.sibling("HEAD")),
            false => checkouts.iter().find(is_in_use).map(|(head, _)| head),
        };
        let stash = Key::new("refs/stash");
        match cause {
            _ if keys.get(key).is_some_and(|standing| standing.is_pushed) => Fate::Pushed,
            _ if has_drifted(key) => Fate::Changed,
            _ if *key == stash && has_drifted(&Key::stashes()) => Fate::Changed,
            Some(cause) => Fate::GoesWith(cause.clone()),
            None => Fate::Set,
        }
    };
    let fates = due().map(|(key, _)| match key.logged().map(|reference| fate(&reference)) {
        None | Some(Fate::Set) => (key.clone(), fate(key)),
        Some(shared) => (key.clone(), shared),
    });
    fates.collect()
}

#[cfg(test)]
mod tests {
    use edward_core::StepId;

    use super::*;

    /// Each row is a key, the run's changes to it as pairs of letters, and its value now.
    fn check(rows: &[(&str, &str, char)], expected: &[(&str, Fate)]) {
        let value = |letter: char| Value::Reference(letter.into());
        let standing = |&(key, changes, now): &(&str, &str, char)| {
            let run = changes.split(' ').map(|pair| {
                let [from, to] = [0, 1].map(|at| value(pair.as_bytes()[at].into()));
                Change { step: StepId(1), from, to, pushed: false }
            });
            let (key, track) = (Key::new(key), Track { run: run.collect(), ..Track::default() });
            let standing = Standing::new(&key, &track, value(now), Point::BeforeRun);
            (key, standing)
        };
        let checkouts = [(Key::new("HEAD"), Key::new("refs/heads/main"))].into();
        let fates = decide(&rows.iter().map(standing).collect(), &checkouts, false);
        assert_eq!(fates, expected.iter().map(|(key, it)| (Key::new(*key), it.clone())).collect());
    }

    #[test]
    fn what_someone_else_moved_stays_with_all_that_depends_on_it() {
        let (main, head) = ("refs/heads/main", ("HEAD", "mm", 'm'));
        let with_main = Fate::GoesWith(Key::new(main));
        check(&[head, (main, "ab bc", 'c')], &[(main, Fate::Set)]);
        check(&[head, (main, "ab ba", 'x')], &[]);
        check(&[head, (main, "ab xc", 'c')], &[(main, Fate::Changed)]);
        check(&[head, (main, "aa xc", 'c')], &[(main, Fate::Set)]);
        check(&[head, (main, "aa", 'x'), ("index", "ij", 'j')], &[("index", with_main)]);
        check(
            &[head, (main, "ab", 'b'), ("index", "ij", 'x')],
            &[(main, Fate::Set), ("index", Fate::Changed)],
        );
        check(&[(main, "ab", 'b')], &[(main, Fate::GoesWith(Key::new("HEAD")))]);
    }
}
