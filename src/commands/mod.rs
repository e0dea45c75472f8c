//! One file a command.

mod audit;
mod cancel;
mod check;
mod completions;
mod demo;
mod diff;
mod doctor;
mod gc;
mod hook;
mod init;
mod keygen;
mod man_pages;
mod mcp;
mod pause;
mod ps;
mod record;
mod replay;
mod resume;
mod rules;
mod run;
mod scan;
mod trust;
mod undo;
mod undo_git;
mod verify;

use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  edward demo                                  See it work, in a scratch folder
  edward run -- claude -p 'fix the tests' --allowedTools Bash,Read,Edit,Write
                                               Guard an agent
  edward audit                                 See what it did
  edward diff                                  See what it changed
  edward undo                                  Take it back

Environment: EDWARD_HOME, EDWARD_RULES_PATH, EDWARD_JUDGE, EDWARD_AUDIT_LOG, EDWARD_VERBOSITY,
EDWARD_SIGNING_KEY, EDWARD_WEBHOOK, EDWARD_BACKEND, NO_COLOR.";

/// Supervises AI coding agents that run unattended
#[derive(clap::Parser)]
#[command(name = "edward", version, max_term_width = 100, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, since building every command's options would slow each start.
#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Supervise a command
    #[command(visible_alias = "wrap")]
    Run(Box<run::Args>),
    /// List runs, with their status, steps and tokens
    Ps(ps::Args),
    /// Stop every process of a live run, at once, until it is resumed
    Pause(pause::Args),
    /// Continue a paused run, and approve the call that it holds, if any
    Resume(resume::Args),
    /// End a live run: SIGTERM to every process, then SIGKILL
    Cancel(cancel::Args),
    /// Put files back as they were before a run or a step
    Undo(undo::Args),
    /// Check that a run's receipts are as they were signed
    Verify(verify::Args),
    /// Show what a run did and why edward acted
    Audit(audit::Args),
    /// Show what a run changed, as a unified diff
    Diff(diff::Args),
    /// Judge one shell command without running it
    Check(check::Args),
    /// Judge prose that describes an action or quotes commands, in English or Chinese
    Scan(scan::Args),
    /// Add a near miss by hand
    Record(record::Args),
    /// Run recorded trajectories through policies and judges, and compare them
    Replay(replay::Args),
    /// Serve the verdicts as an MCP server
    Mcp(mcp::Args),
    /// Answer Claude Code's PreToolUse hook, reading its JSON on standard input
    Hook(hook::Args),
    /// Try each protection on this machine, and the key, the policy and the judge
    Doctor(doctor::Args),
    /// List the rules in force, or explain one
    Rules(rules::Args),
    /// Write a short policy file for this project
    Init(init::Args),
    /// Let this workspace's policy file loosen, for as long as its content stays the same
    Trust(trust::Args),
    /// Show edward at work on real processes, in a scratch folder
    Demo(demo::Args),
    /// Prune the files that runs saved for undo; receipts and journals stay
    Gc(gc::Args),
    /// Make the key that signs receipts, or rotate it
    Keygen(keygen::Args),
    /// Print shell completions
    Completions(completions::Args),
    /// Write a man page for each command
    #[command(hide = true)]
    ManPages(man_pages::Args),
}

impl Cli {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Run(args) => run::execute(*args),
            Command::Ps(args) => ps::execute(args),
            Command::Pause(args) => pause::execute(args),
            Command::Resume(args) => resume::execute(args),
            Command::Cancel(args) => cancel::execute(args),
            Command::Undo(args) => undo::execute(args),
            Command::Verify(args) => verify::execute(args),
            Command::Audit(args) => audit::execute(args),
            Command::Diff(args) => diff::execute(args),
            Command::Check(args) => check::execute(args),
            Command::Scan(args) => scan::execute(args),
            Command::Record(args) => record::execute(args),
            Command::Replay(args) => replay::execute(args),
            Command::Mcp(args) => mcp::execute(args),
            Command::Hook(args) => hook::execute(args),
            Command::Doctor(args) => doctor::execute(args),
            Command::Rules(args) => rules::execute(args),
            Command::Init(args) => init::execute(args),
            Command::Trust(args) => trust::execute(args),
            Command::Demo(args) => demo::execute(args),
            Command::Gc(args) => gc::execute(args),
            Command::Keygen(args) => keygen::execute(args),
            Command::Completions(args) => completions::execute(args),
            Command::ManPages(args) => man_pages::execute(args),
        }
    }
}
