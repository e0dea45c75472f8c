//! The tests that face the kernel. `cargo xtask suite` repeats them for each back end and kernel level.

mod control;
mod deletion;
mod differential;
mod disks;
mod faults;
mod hosts;
mod kernel_limits;
mod launcher;
mod no_loss;
mod rules_live;
mod run;
mod run_state;
mod secrets;
mod sensitive_writes;
mod terminal;
mod undo_property;
