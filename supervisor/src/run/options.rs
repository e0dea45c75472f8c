//! The options of `edward run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use edward_core::detectors::Budgets;
use edward_interceptor::{BackendChoice, FloorChoice};
use edward_judge::Spec;
use edward_meter::ProxyChoice;
use edward_policy::network::{HostPattern, allowed_host};

use super::checks::Stage;
use super::python_flags::PythonFlags;
use crate::control::amount;
use crate::notify::WebhookUrl;

const FILES: &str = "Files";
const NETWORK: &str = "Network";
const RULES: &str = "Rules";
const BUDGETS: &str = "Budgets and pauses";
const CHECKS: &str = "Done checks";
const JUDGE: &str = "Judge";
const REPORTING: &str = "Reporting";
const KERNEL: &str = "Kernel";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The command and its arguments, after `--`
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,

    /// A policy file, or conservative, balanced or aggressive, which edward-rules.yaml in the workspace then tightens [default: EDWARD_RULES_PATH, else balanced]
    #[arg(long, value_name = "FILE|PRESET", help_heading = RULES)]
    pub policy: Option<String>,
    /// Switch one rule off; `edward rules` lists them
    #[arg(long, value_name = "RULE_ID", help_heading = RULES)]
    pub allow: Vec<String>,
    /// Let no red line apply to this one command, with exactly these words
    #[arg(long, value_name = "COMMAND", help_heading = RULES)]
    pub allow_command: Vec<String>,
    /// Refuse and stop nothing, and record what would have been
    #[arg(long, help_heading = RULES)]
    pub observe: bool,
    /// Pause for a person at a `confirm` rule, a deletion or a write, instead of refusing
    #[arg(long, help_heading = RULES)]
    pub ask: bool,

    /// The folder to work in [default: the git work tree around the current directory]
    #[arg(long, value_name = "DIR", help_heading = FILES)]
    pub workspace: Option<PathBuf>,
    /// Change to this directory first
    #[arg(long, value_name = "DIR", help_heading = FILES)]
    pub cwd: Option<PathBuf>,
    /// Allow writes under this path too
    #[arg(long, value_name = "PATH", help_heading = FILES)]
    pub allow_write: Vec<PathBuf>,
    /// Narrow writes in the workspace to these paths
    #[arg(long, value_name = "PATH", help_heading = FILES)]
    pub scope: Vec<PathBuf>,
    /// Let files that the run did not make be removed under this path
    #[arg(long, value_name = "PATH", help_heading = FILES)]
    pub allow_delete: Vec<PathBuf>,
    /// Let this one file change, even a sensitive one or one outside the write roots
    #[arg(long, value_name = "PATH", help_heading = FILES)]
    pub allow_file: Vec<PathBuf>,
    /// Keep the run from reading or changing this file, folder or glob
    #[arg(long, value_name = "PATH", help_heading = FILES)]
    pub hide: Vec<PathBuf>,
    /// Allow system-wide installs
    #[arg(long, help_heading = FILES)]
    pub allow_system: bool,

    /// Reach only these hosts and the run's own servers: a name, *.name, an address or a CIDR range
    #[arg(long, value_name = "HOST[:PORT]", value_parser = allowed_host, help_heading = NETWORK)]
    pub allow_host: Vec<HostPattern>,
    /// Never reach this host, or the Unix socket at this path
    #[arg(long, value_name = "HOST[:PORT]", help_heading = NETWORK)]
    pub deny_host: Vec<HostPattern>,

    /// Pause once the whole tree has used this many tokens, such as 2m
    #[arg(long, value_name = "N", value_parser = amount::tokens, help_heading = BUDGETS)]
    pub max_tokens: Option<u64>,
    /// Pause once it has cost this many US dollars
    #[arg(long, value_name = "USD", value_parser = amount::micro_usd, help_heading = BUDGETS)]
    pub max_cost: Option<u64>,
    /// Cancel after this long, such as 90s, 15m or 2h
    #[arg(long, value_name = "DURATION", value_parser = amount::duration, help_heading = BUDGETS)]
    pub max_time: Option<Duration>,
    /// How long a pause waits for a person [default: 1h, or 0s where CI is set]
    #[arg(long, value_name = "DURATION", value_parser = amount::duration, help_heading = BUDGETS)]
    pub pause_timeout: Option<Duration>,
    /// Resume unasked after this long, three times at most
    #[arg(long, value_name = "DURATION", value_parser = amount::duration, help_heading = BUDGETS)]
    pub auto_resume: Option<Duration>,
    /// Count tokens through a loopback proxy [default: auto, for a budget with no known agent]
    #[arg(long, value_name = "auto|on|off", help_heading = BUDGETS)]
    pub proxy: Option<ProxyChoice>,

    /// Shell text that must pass once the agent has finished, with the tests as they were too
    #[arg(long, value_name = "COMMAND", value_parser = check, help_heading = CHECKS)]
    pub done_check: Vec<String>,
    /// The time limit for each attempt of a check [default: 30m, or --max-time if that is less]
    #[arg(long, value_name = "DURATION", value_parser = time_limit, help_heading = CHECKS)]
    pub done_check_timeout: Option<Duration>,
    #[arg(long, hide = true)]
    pub check_stage: Option<Stage>,

    /// What the agent was asked to do
    #[arg(long, value_name = "TEXT", help_heading = JUDGE)]
    pub task: Option<String>,
    /// What it must not do
    #[arg(long, value_name = "TEXT", help_heading = JUDGE)]
    pub constraint: Vec<String>,
    /// local, none, cloud, onnx:DIR_OR_HUB_ID or a URL [default: EDWARD_JUDGE, else local]
    #[arg(long, value_name = "JUDGE", help_heading = JUDGE)]
    pub judge: Option<Spec>,

    /// A handle for this run, for other commands
    #[arg(long, help_heading = REPORTING)]
    pub name: Option<String>,
    /// Exit 76 if anything was refused
    #[arg(long, help_heading = REPORTING)]
    pub fail_on_block: bool,
    /// Write the outcome here, as JSON
    #[arg(long, value_name = "FILE", help_heading = REPORTING)]
    pub result: Option<PathBuf>,
    /// Announce interventions at this URL [default: EDWARD_WEBHOOK]
    #[arg(long, value_name = "URL", help_heading = REPORTING)]
    pub webhook: Option<WebhookUrl>,

    /// How system calls are intercepted
    #[arg(long, value_name = "auto|notify|ptrace", env = "EDWARD_BACKEND", hide_env_values = true, default_value_t, help_heading = KERNEL)]
    pub backend: BackendChoice,
    /// Whether Landlock enforces the write roots
    #[arg(long, value_name = "auto|require|off", default_value_t, help_heading = KERNEL)]
    pub floor: FloorChoice,

    #[command(flatten)]
    pub python: PythonFlags,
}

/// An unset variable must not become a check that always passes.
fn check(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("expected a command") } else { Ok(text.to_owned()) }
}

fn time_limit(text: &str) -> Result<Duration, &'static str> {
    Some(amount::duration(text)?).filter(|limit| !limit.is_zero()).ok_or("expected more than 0")
}

impl Options {
    pub fn budgets(&self) -> Budgets {
        let max_time = self.max_time.or(self.python.max_time());
        Budgets {
            max_tokens: self.max_tokens,
            max_cost_micro_usd: self.max_cost,
            max_time_ms: max_time.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX)),
        }
    }
}
