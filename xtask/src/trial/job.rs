//! The list of jobs: one TOML file in `jobs/` for each kind, and one table in it for each job.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::project;

/// Its texts are bash, and run in the workspace. All but `script` can call `prelude.sh`.
#[derive(Default, Deserialize, Hash)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// `kind/name`.
    #[serde(skip)]
    pub name: String,
    /// Which of the projects in `fetch.sh` the workspace is a checkout of.
    pub project: String,
    /// What people did before the first night.
    pub setup: String,
    /// What others do before each night: servers that they start, and files that they leave.
    pub before: String,
    /// The job itself, and all that edward supervises.
    pub script: String,
    /// It is in the short form.
    pub short: bool,
    /// It waits for minutes.
    pub slow: bool,
}

impl Job {
    pub fn kind(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    pub fn file_name(&self) -> String {
        self.name.replace('/', ".")
    }
}

pub fn all() -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for entry in fs::read_dir(project::root().join("xtask/src/trial/jobs"))? {
        let path = entry?.path();
        let kind = path.file_stem().unwrap_or_default().to_string_lossy();
        let listed: BTreeMap<String, Job> = toml::from_str(&fs::read_to_string(&path)?)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let named = |(name, job)| Job { name: format!("{kind}/{name}"), ..job };
        jobs.extend(listed.into_iter().map(named));
    }
    jobs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(jobs)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_list_loads_and_each_job_has_a_project_and_a_script() {
        let jobs = super::all().unwrap();
        assert!(jobs.len() >= 100);
        for job in jobs {
            assert!(!job.project.is_empty() && !job.script.is_empty(), "{}", job.name);
        }
    }
}
