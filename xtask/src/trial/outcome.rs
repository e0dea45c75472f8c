//! Decides how one job fares under edward.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Result, bail};

use super::job::Job;
use super::sandbox::{Mode, Night, PRELUDE, Sandbox};
use super::tools::FETCH;

/// Two bare runs can agree by chance on what is random, so a difference is tried against more.
const MAX_BARE_RUNS: usize = 12;

pub enum Outcome {
    Same {
        refusals: u64,
    },
    Mended {
        hint: Vec<String>,
    },
    Differs(String),
    /// It fails with no supervisor.
    Broken(String),
}

impl Outcome {
    pub fn is_same(&self) -> bool {
        matches!(self, Self::Same { .. })
    }

    pub fn is_mended(&self) -> bool {
        matches!(self, Self::Mended { .. })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Same { refusals: 0 } => write!(f, "same"),
            Self::Same { refusals } => write!(f, "same, with refusals: {refusals}"),
            Self::Mended { hint } => write!(f, "needs {}", hint.join(" ")),
            Self::Differs(how) => write!(f, "DIFFERS: {how}"),
            Self::Broken(why) => write!(f, "BROKEN: {why}"),
        }
    }
}

pub struct Trial<'a> {
    pub sandbox: Sandbox,
    pub folder: &'a Path,
    pub reuse: bool,
}

/// The first night that departs from the bare runs.
struct Departure {
    how: String,
    hint: Vec<String>,
}

impl Trial<'_> {
    pub fn logs(&self) -> PathBuf {
        self.folder.join("logs")
    }

    pub fn judge(&self, job: &Job) -> Result<Outcome> {
        let mut bare = Vec::new();
        if self.reuse && self.record(job).exists() {
            bare = serde_json::from_slice(&fs::read(self.record(job))?)?;
        } else {
            self.add_bare_run(job, &mut bare)?;
        }
        let nights = self.run(job, Mode::Supervised { flags: &[] }, "supervised")?;
        let Some(Departure { how, hint }) = self.departure(job, &nights, &mut bare)? else {
            return Ok(Outcome::Same { refusals: nights.iter().map(|it| it.refusals).sum() });
        };
        if hint.is_empty() {
            return Ok(Outcome::Differs(format!("{how}; there is no hint")));
        }
        let nights = self.run(job, Mode::Supervised { flags: &hint }, "hinted")?;
        Ok(match self.departure(job, &nights, &mut bare)? {
            None => Outcome::Mended { hint },
            Some(still) => {
                Outcome::Differs(format!("{how}; with {}, {}", hint.join(" "), still.how))
            }
        })
    }

    fn departure(
        &self,
        job: &Job,
        nights: &[Night],
        bare: &mut Vec<Vec<Night>>,
    ) -> Result<Option<Departure>> {
        for (index, night) in nights.iter().enumerate() {
            let departure = |how: String| {
                Some(Departure {
                    how: format!("night {}: {how}", index + 1),
                    hint: night.hint.clone(),
                })
            };
            if night.exit_code != 0 {
                return Ok(departure(format!("exit code {}", night.exit_code)));
            }
            loop {
                let expected: Vec<_> = bare.iter().map(|run| &run[index].files).collect();
                let differences = night.files.differences(&expected);
                match differences.as_slice() {
                    [] => break,
                    _ if bare.len() < MAX_BARE_RUNS => self.add_bare_run(job, bare)?,
                    [only] => return Ok(departure(only.clone())),
                    [first, rest @ ..] => {
                        return Ok(departure(format!("{first}, and {} more", rest.len())));
                    }
                }
            }
        }
        Ok(None)
    }

    fn add_bare_run(&self, job: &Job, bare: &mut Vec<Vec<Night>>) -> Result<()> {
        let nights = self.run(job, Mode::Bare, "bare")?;
        if let Some(night) = nights.iter().find(|night| night.exit_code != 0) {
            bail!("night {}: exit code {} with no supervisor", nights.len(), night.exit_code);
        }
        bare.push(nights);
        fs::create_dir_all(self.folder.join("bare"))?;
        Ok(fs::write(self.record(job), serde_json::to_vec(bare)?)?)
    }

    fn run(&self, job: &Job, mode: Mode, label: &str) -> Result<Vec<Night>> {
        let log = self.logs().join(format!("{}.{label}.log", job.file_name()));
        self.sandbox.nights(job, mode, &log)
    }

    /// Where the job's bare runs are kept.
    fn record(&self, job: &Job) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        (job, PRELUDE, FETCH).hash(&mut hasher);
        self.folder.join(format!("bare/{:016x}.json", hasher.finish()))
    }
}
