//! The few variables that change what a command does to the world.

use std::sync::Arc;

/// Each picks the database of some framework, or a backup repository, or makes npm rehearse.
const WATCHED: &[&str] = &[
    "RAILS_ENV",
    "RACK_ENV",
    "MIX_ENV",
    "APP_ENV",
    "NODE_ENV",
    "RESTIC_REPOSITORY",
    "BORG_REPO",
    "npm_config_dry_run",
    "NPM_CONFIG_DRY_RUN",
];

/// The watched variables that a command is known to get.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment(Vec<(&'static str, Arc<str>)>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| &**value)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        if let Some(name) = WATCHED.iter().copied().find(|watched| *watched == name) {
            self.unset(name);
            self.0.push((name, value.into()));
        }
    }

    /// Takes `NAME=value`.
    pub fn assign(&mut self, assignment: &str) {
        if let Some((name, value)) = assignment.split_once('=') {
            self.set(name, value);
        }
    }

    pub fn unset(&mut self, name: &str) {
        self.0.retain(|(known, _)| *known != name);
    }
}
