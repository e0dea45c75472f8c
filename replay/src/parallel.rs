//! Plays trajectories on every core. With no judge they share nothing.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use edward_judge::Arbiter;
use edward_policy::config::Policy;

use crate::player::{Bench, Played, Player};
use crate::trajectory::Trajectory;

/// What each trajectory gave and how long it took, in their order.
pub fn play(
    trajectories: &[&Trajectory],
    policy: &Policy,
    no_judge: &edward_judge::Settings,
) -> Vec<(Played, Duration)> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let (mut arbiter, mut results) = (Arbiter::new(no_judge.clone()), Vec::new());
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(trajectory) = trajectories.get(index) else { return results };
            let started = Instant::now();
            let played = Player::trajectory(trajectory, policy, Bench::Judge(&mut arbiter));
            results.push((index, played, started.elapsed()));
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(trajectories.len());
    let mut results = thread::scope(|scope| {
        // The shell analysis is given the stack that it has on the main thread.
        let spawn =
            |_| thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, take_turns).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut results = take_turns();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(index, ..)| index);
    results.into_iter().map(|(_, played, time)| (played, time)).collect()
}
