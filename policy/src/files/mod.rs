//! Verdicts on changes to files: by their effect, whatever program makes them.

mod attempt;
mod boundaries;
pub mod catalogue;
mod foresight;
mod git;
mod guard;
pub mod known;
mod losses;
pub mod names;
mod paths;
mod pathspecs;
mod places;
mod roles;
mod ruling;
mod sensitive;
mod settings;
#[cfg(test)]
mod tests;
mod tops;
mod tracker;
mod worth;

pub use catalogue::{FileRule, RULES};
pub use foresight::{AtLaunch, Clean};
pub use guard::{BadGlob, Guard};
pub use paths::real as real_path;
pub use places::{Place, Places, Surroundings};
pub use ruling::{Caller, Permit, Refusal, Ruling, Worth};
pub use settings::FileSettings;
