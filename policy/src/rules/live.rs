//! The rules in a live run, where every exec passes through and most must cost microseconds.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use edward_core::host::{EmptyHost, Host};
use edward_core::{Exec, path};

use super::check::{View, quote_command};
use super::downloads::Downloads;
use super::invocation::Invocation;
use super::texts::shell_text;
use super::{Effect, Hit, Plan, RuleSet, catalogue, conceal, effects, exemptions, git_push};
use crate::files::Push;
use crate::shell::arguments::is_listed;
use crate::shell::programs::{self, Code};
use crate::shell::{
    self, Environment, MAX_BYTES, Redirect, RedirectKind, SimpleCommand, launchers,
};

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
        let (mut hits, plan) = self.read_exec(exec, workspace, process, host);
        hits.extend(plan.into_hits());
        hits.sort_by_key(|hit| Reverse(hit.level));
        hits
    }

    /// As [`Self::check_exec`], for a caller that sees the later execs: a red line on a branch that
    /// may never run is left to the plan.
    pub fn read_exec(
        &self,
        exec: &Exec,
        workspace: &Path,
        process: &dyn Process,
        host: &dyn Host,
    ) -> (Vec<Hit>, Plan) {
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
        hits.retain(|hit| !self.shows_only_names(hit, &argv, host));
        let mut plan = Plan::default();
        if let Some(text) = shell_text(&argv, exec, workspace, host) {
            hits.extend(self.text_hits(&text, &exec.cwd, &mut plan));
            for sourced in self.sourced_texts(&text, &exec.cwd, workspace, host) {
                hits.extend(self.text_hits(&sourced, &exec.cwd, &mut plan));
            }
        }
        (hits, plan)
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

    /// The push that this exec is, forced or not.
    pub fn push_of(&self, exec: &Exec) -> Option<Push> {
        (path::name(&exec.program) == "git" && exec.argv.iter().any(|it| it == "push"))
            .then_some(())?;
        let command =
            SimpleCommand { argv: lossy_argv(exec), directory: exec.cwd.clone(), ..<_>::default() };
        let invocation = Invocation::new(&command, &self.not_secret);
        git_push::is_push(&invocation).then(|| effects::push(&invocation))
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

    fn shows_only_names(&self, hit: &Hit, argv: &[String], host: &dyn Host) -> bool {
        let Some(Effect::ReadsSecrets(files)) = &hit.effect else { return false };
        let command = SimpleCommand { argv: argv.to_vec(), ..SimpleCommand::default() };
        let is_plain = |file: &PathBuf| {
            let content = host.read(file, MAX_BYTES as u64).or(Vec::new());
            conceal::has_one_line_values(&String::from_utf8_lossy(&content))
        };
        conceal::shows_only_names(&Invocation::new(&command, &self.not_secret))
            && files.iter().all(is_plain)
    }
}

pub(super) fn lossy_argv(exec: &Exec) -> Vec<String> {
    if exec.argv.is_empty() {
        return vec![exec.program.to_string_lossy().into()];
    }
    exec.argv.iter().map(|word| word.to_string_lossy().into()).collect()
}

/// A compiled program cannot be read first, so only a script counts.
fn has_shebang(path: &Path, host: &dyn Host) -> bool {
    host.read(path, 2).or(Vec::new()) == b"#!"
}
