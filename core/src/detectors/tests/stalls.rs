//! Long waits and long lists of errors, and the stalls that look like them.

use super::*;

impl Run {
    fn wait_once(&mut self, minutes: u64) {
        for tick in 1..=minutes * 12 {
            self.at_ms += 5_000;
            self.see(Observation::Tick(Work { waited_ms: tick * 5_000, ..Work::default() }));
        }
    }
}

#[test]
fn a_batch_job_may_wait_six_hours_for_one_thing() {
    let stops = |run: Run, times, minutes| {
        run.repeat(times, |run, _| run.wait_once(minutes)).stops().first().cloned()
    };
    let idle = Some("STALL-IDLE at 0".to_owned());
    assert_eq!(stops(Run::script(), 1, 11), None);
    assert_eq!(stops(Run::script(), 1, 360), None);
    assert_eq!(stops(Run::script(), 1, 371), idle);
    assert_eq!(stops(Run::script(), 12, 1), idle);
    assert_eq!(stops(Run::agent(), 1, 11), idle);
}

#[test]
fn a_hang_after_a_long_wait_is_paused_as_soon_as_any() {
    let mut run = Run::script();
    run.wait_once(120);
    run.wait(9, Work::default());
    assert_eq!(run.stops(), NONE);
    run.wait(1, Work::default());
    assert_eq!(run.stops(), ["STALL-IDLE at 0"]);
}

#[test]
fn a_check_may_fail_ten_times_as_often_while_edits_move_on() {
    let turn = |run: &mut Run, number: u64| {
        run.step(&format!("edit {number}"), 0, &[(&format!("{number}.py"), "mended")]);
        run.step("mypy .", 1, &[]);
    };
    assert_eq!(Run::agent().repeat(240, turn).stops(), NONE);
    assert_eq!(Run::agent().repeat(241, turn).stops(), ["STALL-FAILING at 482"]);
}

#[test]
fn the_check_s_own_reports_are_no_edits() {
    let turn = |run: &mut Run, number| run.step("check", 1, &[(&format!("{number}.xml"), "bad")]);
    assert_eq!(Run::agent().repeat(25, turn).stops(), ["STALL-FAILING at 25"]);
}
