//! The helper that makes an attempt's copy, starts its supervisor, and removes the copy again.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result};
use edward_core::done::Files;
use edward_core::text;
use edward_host::LocalHost;
use edward_interceptor::Mounts;
use edward_ledger::{Home, Run};
use edward_policy::files::Hidden;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::SigSet;

use super::copy::Copier;
use super::git;
use super::job::{Job, Reply, Stage};
use super::relocation::Relocation;
use super::rewind::Rewind;
use super::view::View;

const POLL: Duration = Duration::from_millis(5);

/// The run's supervisor has died, or wants the attempt to stop.
static IS_OVER: AtomicBool = AtomicBool::new(false);

pub fn serve(job: Job) -> Result<u8> {
    let reply = match job.may_mount.then(Mounts::enter).transpose() {
        Err(_) => Reply::NoNamespace,
        Ok(mounts) => attempt(job, mounts).unwrap_or_else(|it| Reply::Failed(format!("{it:#}"))),
    };
    serde_json::to_writer(io::stdout(), &reply)?;
    Ok(0)
}

fn attempt(mut job: Job, mounts: Option<Mounts>) -> Result<Reply> {
    SigSet::empty().thread_set_mask()?;
    nix::sys::prctl::set_child_subreaper(true)?;
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        IS_OVER.store(true, Ordering::Relaxed);
    })?;
    let (home, run) = (Home::at(&job.home), Run::open(job.run_folder.as_ref())?);
    let (workspace, here) = (&run.info.workspace, env::current_dir()?);
    env::set_current_dir("/")?;
    let rewind = (job.files != Files::Final).then(|| Rewind::of(&home, &run, &job.command.text));
    let hidden = job.hidden.iter().map(Into::into).collect();
    let hidden = Hidden::new(hidden, Vec::new(), &LocalHost::default());
    let copier = Copier { left_out: home.path(), hidden: &hidden, is_over: &IS_OVER };
    let view = View::make(&job, rewind.transpose()?.as_ref(), mounts, &copier)?;
    job.off_limits.extend(git::repository_around(workspace).into_iter().map(Into::into));

    let relocation = view.relocation.as_ref();
    let moved = |text: OsString| relocation.map_or(text.clone(), |it| it.text(&text));
    let mut supervisor = Stage::Supervise.command(moved);
    supervisor.envs(env::vars_os().map(|(name, value)| (name, moved(value))));
    if let Some(relocation) = relocation {
        supervisor.envs(relocate(&mut job, relocation));
    }
    // By its path, which now leads to the copy.
    let here = Some(PathBuf::from(moved(here.into()))).filter(|folder| folder.is_dir());
    supervisor.current_dir(here.unwrap_or_else(|| job.workspace.clone().into()));
    let reads = relocation.map(|_| Reads::watch(workspace, &view.differing)).transpose();
    let reads = reads.context("cannot watch what the check reads")?;
    let mut supervisor = supervisor.stdout(io::stderr()).spawn().context("cannot start edward")?;
    let sent = job.send(&mut supervisor);
    let mut read_past_copy = None;
    wait_for(&mut supervisor, || {
        read_past_copy = reads.as_ref().and_then(Reads::take).or(read_past_copy.take());
    })?;
    sent.map(|()| Reply::Ran { read_past_copy, is_rewritten: view.is_rewritten })
}

/// Points the job at the copy, and returns the variables to add to edward's own.
fn relocate(job: &mut Job, relocation: &Relocation) -> Vec<(&'static str, OsString)> {
    let variables = relocation.variables(job);
    let command = &mut job.command;
    let texts = command.argv.iter_mut().chain(command.environment.iter_mut().flatten());
    for text in texts.chain([&mut command.folder, &mut job.workspace]) {
        *text = relocation.text(text);
    }
    if let Some(environment) = &mut command.environment {
        let entry =
            |(name, value): &(&str, OsString)| [name.as_ref(), &**value].join(OsStr::new("="));
        environment.extend(variables.iter().map(entry));
    }
    job.off_limits.extend(relocation.folders.iter().map(Into::into));
    variables
}

/// Returns once no process is left that could write to the copy.
fn wait_for(supervisor: &mut Child, mut each_round: impl FnMut()) -> io::Result<()> {
    while supervisor.try_wait()?.is_none() {
        if IS_OVER.load(Ordering::Relaxed) {
            // Its reaper then ends the tree.
            supervisor.kill()?;
        }
        each_round();
        thread::sleep(POLL);
    }
    while nix::sys::wait::wait().is_ok() {}
    each_round();
    Ok(())
}

/// Notices a check that gets past a relocated copy, to a file that differs in the workspace.
struct Reads<'a> {
    inotify: Option<Inotify>,
    watches: Vec<(nix::sys::inotify::WatchDescriptor, &'a Path)>,
    differing: &'a [PathBuf],
}

impl<'a> Reads<'a> {
    fn watch(workspace: &Path, differing: &'a [PathBuf]) -> nix::Result<Self> {
        let flags = InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC;
        let inotify = (!differing.is_empty()).then(|| Inotify::init(flags)).transpose()?;
        let folders: BTreeSet<_> = differing.iter().filter_map(|path| path.parent()).collect();
        let mut watches = Vec::new();
        for folder in folders {
            // With fresh bytecode, Python never opens the source.
            for watched in [workspace.join(folder), workspace.join(folder).join("__pycache__")] {
                if let Some(inotify) = inotify.as_ref().filter(|_| watched.is_dir()) {
                    watches.push((inotify.add_watch(&watched, AddWatchFlags::IN_OPEN)?, folder));
                }
            }
        }
        Ok(Self { inotify, watches, differing })
    }

    fn take(&self) -> Option<String> {
        let inotify = self.inotify.as_ref()?;
        let events = std::iter::from_fn(|| inotify.read_events().ok()).flatten();
        let opened = events.filter_map(|event| {
            let (_, folder) = self.watches.iter().find(|(watch, _)| *watch == event.wd)?;
            let name = event.name.filter(|_| !event.mask.contains(AddWatchFlags::IN_ISDIR))?;
            let module = name.as_bytes().split(|&byte| byte == b'.').next()?;
            Some(match name.as_bytes().ends_with(b".pyc") {
                true => folder.join(OsStr::from_bytes(module)).with_extension("py"),
                false => folder.join(&name),
            })
        });
        let differing: Vec<_> = opened.filter(|path| self.differing.contains(path)).collect();
        differing.first().map(|path| text::path(path).into_owned())
    }
}
