//! Tells when a run is about to fill a file system.
//!
//! Free space is compared with the run's own files each time it has fallen by a tenth, so the
//! comparisons are few on a large disk and come closer together as it fills.

use super::{Moment, rules};
use crate::observation::{DiskShortage, Resource};
use crate::{Action, Decision};

/// The time that it may take to notice a writer and stop it.
const REACTION_MS: u64 = 40;

impl Resource {
    /// With more than this left, a run is not paused, however much it has written.
    fn ample(self) -> u64 {
        match self {
            Self::Bytes => 1 << 30,
            Self::Inodes => 10_000,
        }
    }

    /// How much a fast writer can use up in a millisecond.
    fn most_per_ms(self) -> u64 {
        match self {
            Self::Bytes => 4 << 20,
            Self::Inodes => 100,
        }
    }

    fn show(self, amount: u64) -> String {
        match self {
            Self::Inodes => format!("{amount} inodes"),
            Self::Bytes => crate::text::size(amount),
        }
    }
}

/// Follows what is left of one resource on one file system.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    resource: Resource,
    /// What was left at the last comparison, and when that was.
    left: u64,
    at_ms: u64,
    /// How much the run has taken since anything else last took the most.
    taken: u64,
}

impl Gauge {
    pub fn new(resource: Resource, left: u64, at_ms: u64) -> Self {
        Self { resource, left, at_ms, taken: 0 }
    }

    /// How long the next reading can wait.
    pub fn interval_ms(&self) -> u64 {
        if self.left == 0 { u64::MAX } else { self.left / 10 / self.resource.most_per_ms() }
    }

    /// Takes a reading. `growth` is called for a comparison, and says how much the run has added
    /// since it was last called. Returns how much the run has taken, if it must be stopped now.
    pub fn read(&mut self, left: u64, at_ms: u64, growth: impl FnOnce() -> u64) -> Option<u64> {
        let change = self.left.abs_diff(left);
        if change <= self.left / 10 {
            return None;
        }
        let before = std::mem::replace(self, Self::new(self.resource, left, at_ms));
        if left > before.left {
            self.taken = before.taken.saturating_sub(change);
            return None;
        }
        let grown = growth().min(change);
        if grown <= change / 3 {
            return None;
        }
        let taken = before.taken + grown;
        // The reserve is a share of the room that the run had, not of the disk, so that a small
        // job is left alone on a disk that was nearly full already.
        let room = taken + left;
        let overshoot = change.saturating_mul(REACTION_MS) / (at_ms - before.at_ms).max(1);
        let reserve = (room / 20).max(overshoot.min(room / 6)).min(self.resource.ample());
        if left <= reserve {
            return Some(taken);
        }
        self.taken = taken;
        None
    }
}

pub(super) fn verdict(shortage: &DiskShortage, now: &Moment) -> Decision {
    let DiskShortage { mount, resource, left, taken, file } = shortage;
    let mut reason = format!(
        "the file system at {mount} is about to be full: this run has taken {}, which leaves {}",
        resource.show(*taken),
        resource.show(*left)
    );
    if let Some(file) = file {
        reason.push_str(&format!(", and {file} grows fastest"));
    }
    (now.decide(Action::Pause, rules::DISK_FILLING, reason))
        .with("mount", mount.as_str())
        .with("left", *left)
        .with("taken", *taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Each phase is `(MiB written, by the run, milliseconds a MiB)`. Gives the MiB left at each alarm.
    fn alarms(free_mib: u64, phases: &[(u64, bool, u64)]) -> Vec<u64> {
        let mut gauge = Gauge::new(Resource::Bytes, free_mib * MIB, 0);
        let (mut left, mut at_ms, mut grown, mut alarms) = (free_mib, 0, 0, Vec::new());
        for &(written, is_ours, pace_ms) in phases {
            for _ in 0..written {
                (left, at_ms) = (left - 1, at_ms + pace_ms);
                grown += if is_ours { MIB } else { 0 };
                let alarm = gauge.read(left * MIB, at_ms, || std::mem::take(&mut grown));
                alarms.extend(alarm.map(|_| left));
            }
        }
        alarms
    }

    #[test]
    fn a_runaway_writer_is_stopped_with_a_reserve_that_suits_the_disk_and_the_pace() {
        for (free, pace_ms, reserve) in
            [(100_000, 1, 900..1025), (200, 100, 8..11), (200, 1, 28..34)]
        {
            let first = alarms(free, &[(free, true, pace_ms)])[0];
            assert!(reserve.contains(&first), "{first} of {free} MiB");
        }
    }

    #[test]
    fn a_build_that_fits_is_left_alone() {
        assert_eq!(alarms(100_000, &[(98_000, true, 1)]), [0; 0]);
        assert_eq!(alarms(200, &[(160, true, 1)]), [0; 0]);
        assert_eq!(alarms(200, &[(185, true, 100)]), [0; 0]);
    }

    #[test]
    fn only_the_one_who_fills_it_is_stopped() {
        assert_eq!(alarms(1000, &[(600, true, 9), (380, false, 9), (10, true, 9)]), [0; 0]);
        assert_eq!(alarms(1000, &[(600, false, 9), (385, true, 9)]).len(), 1);
    }

    #[test]
    fn after_an_alarm_the_run_has_what_is_left_as_its_room() {
        assert_eq!(alarms(10_000, &[(9_900, true, 9)]).len(), 1);
        assert_eq!(alarms(10_000, &[(9_990, true, 9)]).len(), 2);
    }
}
