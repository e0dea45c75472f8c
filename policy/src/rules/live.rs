//! The rules in a live run, where every exec passes through and most must cost microseconds.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use edward_core::host::{EmptyHost, Host};
use edward_core::path::is_under;
use edward_core::{Exec, FileKind};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::check::{View, quote_command};
use super::downloads::Downloads;
use super::invocation::Invocation;
use super::{Effect, Hit, RuleSet, catalogue, exemptions, git_push, prefilter};
use crate::shell::arguments::is_listed;
use crate::shell::programs::{self, Code};
use crate::shell::{
    self, Environment, MAX_BYTES, Redirect, RedirectKind, SimpleCommand, launchers,
};

const MAX_CLEAN_TEXTS: usize = 4096;
const MAX_SOURCED_FILES: usize = 8;

/// Hashes of the texts that had no hit: a build runs the same large script thousands of times.
#[derive(Debug, Default)]
pub(super) struct CleanTexts(Mutex<FxHashSet<u128>>);

impl Clone for CleanTexts {
    /// A copy of the rules may be changed, so it starts afresh.
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What an exec does not show of the process that makes it. It is asked only where a rule needs it.
pub trait Process {
    /// The new program's variables, each as `NAME=value`.
    fn environment(&self) -> Vec<OsString>;
    /// The file that is its standard output.
    fn output_file(&self) -> Option<PathBuf>;
}

/// For an exec that is only predicted.
pub struct NoProcess;

impl Process for NoProcess {
    fn environment(&self) -> Vec<OsString> {
        Vec::new()
    }

    fn output_file(&self) -> Option<PathBuf> {
        None
    }
}

impl RuleSet {
    /// The hits of one exec, the gravest first.
    ///
    /// Its arguments are judged here. Shell text that it runs, by `-c` or from a script in the
    /// workspace, is judged only for what no later exec will show, and never for its syntax.
    pub fn check_exec(
        &self,
        exec: &Exec,
        workspace: &Path,
        process: &dyn Process,
        host: &dyn Host,
    ) -> Vec<Hit> {
        let (argv, real_path) = (lossy_argv(exec), exec.program.to_string_lossy());
        let argv = self.with_push_settings(argv, exec, process, host);
        let mut hits = self.argument_hits(&argv, exec, process);
        // A link, or `exec -a`, gives a program another name. Some programs go by that name.
        let (called, real) = (programs::name(&argv[0]), programs::name(&real_path));
        if hits.is_empty() && called != real && !catalogue::names(called) && catalogue::names(real)
        {
            let renamed = [&[real_path.to_string()], &argv[1..]].concat();
            hits = self.argument_hits(&renamed, exec, process);
        }
        if let Some(text) = shell_text(&argv, exec, workspace, host) {
            hits.extend(self.text_hits(&text, &exec.cwd));
            hits.extend(self.sourced_hits(&text, &exec.cwd, workspace, host));
        }
        hits.sort_by_key(|hit| Reverse(hit.level));
        hits
    }

    /// Builds the tables that the first exec would otherwise wait for.
    pub fn warm_up(&self) {
        let argv = ["sh", "-c", "true"].map(Into::into).into();
        let exec = Exec { program: "/bin/sh".into(), argv, cwd: "/".into() };
        self.check_exec(&exec, Path::new("/"), &NoProcess, &EmptyHost);
    }

    /// Whether the policy's `allow` lists name this exec.
    pub fn allows_exec(&self, exec: &Exec) -> bool {
        !self.allowed.is_empty() && {
            let command = SimpleCommand { argv: lossy_argv(exec), ..SimpleCommand::default() };
            self.allowed.selects(&Invocation::new(&command, &self.not_secret))
        }
    }

    /// Whether no arguments could give this program a hit, as with most that a build starts.
    ///
    /// The rules for any program are about redirects and pipes, which an exec does not show.
    pub(super) fn is_unconcerned_with(&self, program: &str) -> bool {
        self.custom.is_empty()
            && self.denied.is_empty()
            && !catalogue::names(program)
            && !launchers::may_launch(program)
    }

    /// The hit of an exec that runs a download which nothing has looked at, and the run's
    /// downloads as this exec would leave them, where it could change them.
    pub fn check_download(
        &self,
        exec: &Exec,
        downloads: &Downloads,
        process: &dyn Process,
        host: &dyn Host,
    ) -> (Option<Hit>, Option<Downloads>) {
        let called = exec.argv.first().map(|word| word.to_string_lossy()).unwrap_or_default();
        let is_saver = Downloads::are_made_by(programs::name(&called));
        if downloads.is_empty() && !is_saver {
            return (None, None);
        }
        let argv = &lossy_argv(exec)[..];
        let is_script = matches!(programs::code(argv), Some(Code::File(_)));
        let is_launcher = !is_script && launchers::launch(argv).is_some();
        let mut command = SimpleCommand {
            argv: argv.to_vec(),
            directory: exec.cwd.clone(),
            is_launcher,
            ..SimpleCommand::default()
        };
        if is_saver && let Some(file) = process.output_file() {
            let path = file.to_string_lossy().into_owned();
            command.redirects.push(Redirect { kind: RedirectKind::Write, path });
        }
        let invocation = Invocation::new(&command, &self.not_secret);
        if self.allowed.selects(&invocation) {
            return (None, None);
        }
        let is_run = (is_script && downloads.run_by(&invocation).is_some())
            || (downloads.holds(&exec.program) && has_shebang(&exec.program, host));
        let mut after = downloads.clone();
        after.follow(&invocation, false);
        let hit = is_run.then(|| self.hit(&catalogue::DOWNLOAD_EXEC, &quote_command(&command)));
        let is_changed = after != *downloads;
        (hit.flatten(), is_changed.then_some(after))
    }

    /// Spells out, as `-c` options, the settings that change what a `git push` does.
    fn with_push_settings(
        &self,
        argv: Vec<String>,
        exec: &Exec,
        process: &dyn Process,
        host: &dyn Host,
    ) -> Vec<String> {
        if programs::name(&argv[0]) != "git" || !argv.iter().any(|word| word == "push") {
            return argv;
        }
        let command = SimpleCommand { argv, directory: exec.cwd.clone(), ..<_>::default() };
        let invocation = Invocation::new(&command, &self.not_secret);
        // The policy allows a command by the words that it was given.
        if !git_push::is_push(&invocation) || self.allowed.selects(&invocation) {
            return command.argv;
        }
        let settings = git_push::settings(&invocation, &process.environment(), host);
        let mut argv = command.argv;
        argv.splice(1..1, settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
        argv
    }

    fn argument_hits(&self, argv: &[String], exec: &Exec, process: &dyn Process) -> Vec<Hit> {
        if self.is_unconcerned_with(programs::name(&argv[0])) {
            return Vec::new();
        }
        let judge = |environment| {
            let mut script = shell::analyse_argv(argv, environment);
            for command in &mut script.commands {
                command.directory.clone_from(&exec.cwd);
            }
            (self.hits(&script, View::Arguments), script)
        };
        let (mut hits, script) = judge(Environment::default());
        if !hits.is_empty()
            && script.commands.iter().any(|it| exemptions::reads_environment(it.program()))
        {
            let mut environment = Environment::default();
            // Of two entries with one name, a program gets the first.
            for entry in process.environment().iter().rev() {
                environment.assign(&entry.to_string_lossy());
            }
            hits = judge(environment).0;
        }
        // A runner may change directory first, so files are judged when the real program execs.
        let is_runner =
            |it: &SimpleCommand| it.is_launcher && !is_listed(launchers::MULTI_CALL, it.program());
        if script.commands.first().is_some_and(is_runner) {
            hits.retain(|hit| hit.effect.is_none());
        }
        for hit in &mut hits {
            catalogue::explain_live(hit);
            // The rules read text, and a name that is not UTF-8 must get its own bytes back.
            if let Some(Effect::DeletesTrees(paths)) = &mut hit.effect {
                let raw = exec.argv.iter().skip(1).filter(|word| word.to_str().is_none());
                paths.extend(raw.map(|word| exec.cwd.join(word)));
            }
        }
        hits
    }

    /// A script that is read with `.` or `source` has no exec of its own.
    fn sourced_hits(&self, text: &str, cwd: &Path, workspace: &Path, host: &dyn Host) -> Vec<Hit> {
        let hits_of = |name: &str| {
            let path = host.real_path(&cwd.join(name));
            let hits = self.text_hits(&read_script(&path, workspace, false, host)?, cwd);
            let reads_it = |it: &SimpleCommand| matches!(&it.argv[..], [verb, file, ..] if (verb == "." || verb == "source") && file == name);
            (!hits.is_empty() && shell::analyse(text).commands.iter().any(reads_it)).then_some(hits)
        };
        prefilter::sourced_files(text).take(MAX_SOURCED_FILES).find_map(hits_of).unwrap_or_default()
    }

    fn text_hits(&self, text: &str, cwd: &Path) -> Vec<Hit> {
        let hash = xxh3_128(text.as_bytes());
        if self.clean_texts.0.lock().is_ok_and(|clean| clean.contains(&hash)) {
            return Vec::new();
        }
        let mut hits = Vec::new();
        if prefilter::may_cross_a_line(text) {
            let mut script = shell::analyse(text);
            for command in &mut script.commands {
                command.directory = cwd.join(&command.directory);
            }
            hits = self.hits(&script, View::Text);
        }
        if hits.is_empty()
            && let Ok(mut clean) = self.clean_texts.0.lock()
        {
            if clean.len() >= MAX_CLEAN_TEXTS {
                clean.clear();
            }
            clean.insert(hash);
        }
        hits
    }
}

fn lossy_argv(exec: &Exec) -> Vec<String> {
    if exec.argv.is_empty() {
        return vec![exec.program.to_string_lossy().into()];
    }
    exec.argv.iter().map(|word| word.to_string_lossy().into()).collect()
}

fn shell_text<'a>(
    argv: &'a [String],
    exec: &Exec,
    workspace: &Path,
    host: &dyn Host,
) -> Option<Cow<'a, str>> {
    let is_shell = |path: &str| programs::is_shell(programs::name(path.trim_start_matches('-')));
    if !is_shell(&argv[0]) && !is_shell(&exec.program.to_string_lossy()) {
        return read_script(&exec.program, workspace, true, host).map(Cow::Owned);
    }
    match programs::shell_code(argv)? {
        Code::Inline(position) => Some(Cow::Borrowed(&argv[position])),
        Code::File(position) => {
            let path = host.real_path(&exec.cwd.join(exec.argv.get(position)?));
            read_script(&path, workspace, false, host).map(Cow::Owned)
        }
        Code::Module(_) | Code::Input => None,
    }
}

/// A compiled program cannot be read first, so only a script counts.
fn has_shebang(path: &Path, host: &dyn Host) -> bool {
    host.read(path, 2).or(Vec::new()) == b"#!"
}

fn read_script(
    path: &Path,
    workspace: &Path,
    needs_shebang: bool,
    host: &dyn Host,
) -> Option<String> {
    let facts = is_under(path, workspace).then(|| host.facts(path))??;
    if facts.kind != FileKind::File || facts.size > MAX_BYTES as u64 {
        return None;
    }
    if needs_shebang {
        let start = host.read(path, 128).known()?;
        let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        let line = str::from_utf8(line).ok()?;
        // With `#!/usr/bin/env bash`, the shell is exec'd next and gets the script by name.
        programs::is_shell(programs::name(line.split_whitespace().next()?)).then_some(())?;
    }
    Some(String::from_utf8_lossy(&host.read(path, facts.size).known()?).into_owned())
}
