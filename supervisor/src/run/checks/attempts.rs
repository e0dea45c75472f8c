//! Starts each attempt of a check and waits for it, while staying open to signals and orders.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use edward_core::done::{Attempt, Files};
use edward_core::{Action, Actor, Decision, mask, text};
use edward_ledger::{Home, Run};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::Finished;
use super::job::{Command, Job, Reply, Stage};
use crate::control::{Order, Request, Server, Status};
use crate::run::launch::secret_variables;

const POLL: Duration = Duration::from_millis(5);
const KEPT_LINES: usize = 20;
/// A secret that spans lines is masked only if its start is seen.
const MASKED_LINES: usize = 200;
const MAX_LINE_BYTES: u64 = 8 << 10;
const SHOWN_LINE_BYTES: usize = 240;

pub enum Interruption {
    Signal(i32),
    Cancel(Decision),
}

pub struct Tried {
    pub attempt: Attempt,
    /// Its last lines, masked.
    pub output: Vec<String>,
    pub read_past_copy: Option<String>,
    pub is_rewritten: bool,
}

pub struct Attempts<'a> {
    pub finished: &'a Finished<'a>,
    pub interruption: Option<Interruption>,
    /// The next attempt repeats one that failed.
    pub is_second_try: bool,
    pub is_verbatim: bool,
    server: Option<Server>,
    signals: Option<SignalFd>,
    may_mount: bool,
    last_record: Option<String>,
}

impl<'a> Attempts<'a> {
    pub fn new(finished: &'a Finished<'a>) -> Self {
        let folder = &finished.run.folder;
        let server = Server::start(folder, |_| false).ok();
        server.iter().for_each(|it| it.publish(Status::load(folder).unwrap_or_default()));
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        Self {
            finished,
            interruption: finished.was_asked_to_end.then_some(Interruption::Signal(libc::SIGTERM)),
            server,
            signals: SignalFd::with_flags(&ending_signals(), flags).ok(),
            is_second_try: false,
            is_verbatim: false,
            may_mount: true,
            last_record: None,
        }
    }

    pub fn make(&mut self, command: &Command, files: Files) -> Result<Tried> {
        let started = Instant::now();
        let (reply, output) = self.ask_copier(command, files)?;
        let (read_past_copy, is_rewritten) = match reply {
            Reply::NoNamespace => {
                self.may_mount = false;
                return self.make(command, files);
            }
            Reply::Failed(cause) => bail!(cause),
            Reply::Ran { read_past_copy, is_rewritten } => (read_past_copy, is_rewritten),
        };
        let record = Home::of_checks(self.finished.run).runs()?.pop();
        let record = record.filter(|it| self.last_record.as_ref() != Some(&it.id));
        let ending = record.as_ref().and_then(Run::ending);
        let (Some(record), Some(exit_code)) =
            (record, ending.as_ref().and_then(|it| it.exit_code()))
        else {
            let cause = output.last().map_or("its supervisor died", |line| line);
            bail!("{}", cause.trim_start_matches("edward: "));
        };
        if command.is_required() {
            self.sign_refusals(&record)?;
        }
        self.last_record = Some(record.id);
        let stopped_by = ending.and_then(|it| it.rule_id().map(str::to_owned));
        let duration_ms = started.elapsed().as_millis() as u64;
        let attempt =
            Attempt { files, mounted: self.may_mount, exit_code, stopped_by, duration_ms };
        Ok(Tried { attempt, output, read_past_copy, is_rewritten })
    }

    fn ask_copier(&mut self, command: &Command, files: Files) -> Result<(Reply, Vec<String>)> {
        if self.is_interrupted() {
            bail!("edward was told to end");
        }
        let Finished { plan, run, .. } = self.finished;
        let job = Job {
            command: command.on(files),
            files,
            may_mount: self.may_mount,
            is_second_try: self.is_second_try,
            is_verbatim: self.is_verbatim,
            policy: plan.policy.snapshot(),
            home: plan.home.path().into(),
            run_folder: run.folder.clone().into(),
            workspace: plan.workspace.clone().into(),
            off_limits: Vec::new(),
            hidden: crate::run::hiding::entries(plan).into_iter().map(Into::into).collect(),
        };
        let mut copier = Stage::Copy.command(|word| word);
        for name in secret_variables().chain(["EDWARD_AUDIT_LOG"]) {
            copier.env_remove(name);
        }
        if env::current_dir().is_err() {
            copier.current_dir(&plan.workspace);
        }
        // In a group of its own, it outlives a SIGKILL to edward's, and removes the copy.
        copier.env("EDWARD_VERBOSITY", "silent").process_group(0);
        let copier = copier.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut copier = copier.context("cannot start edward again")?;
        let (reply, output) = copier.stdout.take().zip(copier.stderr.take()).context("no pipes")?;
        let output = thread::Builder::new().name("check".into()).spawn(|| last_lines(output))?;
        // A copier that cannot take the job has said why, which the missing reply brings out.
        let _ = job.send(&mut copier);
        self.wait_for(&mut copier)?;
        let output = output.join().unwrap_or_default();
        if self.interruption.is_some() {
            bail!("edward was told to end");
        }
        let cause = || output.last().cloned().unwrap_or_else(|| "its copier died".to_owned());
        Ok((serde_json::from_reader(reply).ok().with_context(cause)?, output))
    }

    fn wait_for(&mut self, copier: &mut Child) -> io::Result<()> {
        while copier.try_wait()?.is_none() {
            if self.is_interrupted() {
                // The copier takes the end of its input as the order to stop.
                copier.stdin = None;
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    fn is_interrupted(&mut self) -> bool {
        if let Some(Ok(Some(signal))) = self.signals.as_ref().map(SignalFd::read_signal) {
            self.interruption.get_or_insert(Interruption::Signal(signal.ssi_signo as i32));
        }
        if let Some(Ok(request)) = self.server.as_ref().map(|it| it.requests().try_recv()) {
            self.obey(request);
        }
        self.interruption.is_some()
    }

    fn obey(&mut self, request: Request) {
        if request.order != Order::Cancel {
            let why = "the agent has finished, and its work is being checked; it can be cancelled";
            return request.answer(Err(why.to_owned()));
        }
        let (by, step) = (&request.by, self.finished.last_step);
        let reason = format!("user {} asked for a cancel", by.user);
        let decision = Decision::new(Action::Cancel, "USER-CANCEL", reason, step).by(Actor::User);
        let decision = decision.with("user", &*by.user).with("uid", by.uid).with("pid", by.pid.0);
        self.interruption.get_or_insert(Interruption::Cancel(decision));
        request.answer(Ok("cancelled".to_owned()));
    }

    /// What was refused in a check is the run's refusal too, once.
    fn sign_refusals(&self, record: &Run) -> Result<()> {
        let Finished { reporter, last_step, .. } = *self.finished;
        for receipt in record.receipts()?.flatten().filter(|it| it.action == Action::Block) {
            let reason = format!("in a done check, {}", receipt.reason);
            if reporter.tally().refusals.iter().all(|signed| signed.reason != reason) {
                let stored = |key| Some(receipt.state.get(key)?.as_str()?.to_owned());
                let (safer_way, allow_with) = (stored("safer_way"), stored("allow_with"));
                let decision = Decision::new(Action::Block, &receipt.rule_id, reason, last_step);
                reporter.record(&Decision { safer_way, allow_with, ..decision })?;
            }
        }
        Ok(())
    }
}

/// They have been blocked since the launch, so one that is ignored, as under `nohup`, would be read.
fn ending_signals() -> SigSet {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    let all = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
    all.into_iter().filter(|&signal| ignored & (1 << (signal as u32 - 1)) == 0).collect()
}

fn last_lines(output: impl Read) -> Vec<String> {
    let (mut output, mut lines) = (BufReader::new(output), VecDeque::new());
    loop {
        let mut line = Vec::new();
        if !matches!(output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line), Ok(1..)) {
            break;
        }
        lines.push_back(line);
        if lines.len() > MASKED_LINES {
            lines.pop_front();
        }
    }
    let tail = Vec::from(lines).concat();
    let tail = mask::secrets(&String::from_utf8_lossy(&tail)).replace('\t', "    ");
    let lines: Vec<_> = tail.lines().map(without_colour).filter(|it| !it.is_empty()).collect();
    let kept = &lines[lines.len().saturating_sub(KEPT_LINES)..];
    // Again, since a colour may have split a secret.
    kept.iter().map(|line| text::clip(&mask::secrets(line), SHOWN_LINE_BYTES).into()).collect()
}

fn without_colour(line: &str) -> String {
    anstream::adapter::strip_str(line.trim_end()).to_string()
}
