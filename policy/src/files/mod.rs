//! The guard on files: it judges a change by its effect, whatever program makes it.
//!
//! Nothing here does I/O. Facts come from a [`Host`](edward_core::host::Host), an assessment changes
//! nothing, and its [`Delta`] is committed only for a call that goes ahead.

mod agent_state;
mod allowances;
mod attempt;
mod backup;
mod backups;
mod boundaries;
pub mod catalogue;
mod classifier;
mod delta;
mod footprint;
mod git_preflight;
mod gnupg;
mod guard;
mod hidden;
mod hooks;
mod inheritance;
pub mod known;
mod losses;
pub mod names;
mod operands;
mod outputs;
mod paths;
mod pathspecs;
mod places;
mod prefix_set;
mod preflight;
mod processes;
mod pushes;
mod put_back;
mod queues;
mod remedies;
mod requests;
mod roles;
mod running_script;
mod sensitive;
mod settings;
mod surroundings;
mod task;
mod tracker;

pub use allowances::glob_error;
pub use catalogue::{FileRule, RULES};
pub use delta::{Caller, Delta};
pub use git_preflight::{Clean, Loss};
pub use guard::{Assessment, BadGlob, Guard};
pub use hidden::{HIDDEN, Hidden, WITHOUT_HIDDEN};
pub use places::{MissingRoot, Place, Places};
pub use pushes::{Overwrites, Push};
pub use remedies::Refusal;
pub use running_script::RunningScript;
pub use settings::FileSettings;
pub use surroundings::Surroundings;
