//! The shell text that an exec runs, judged for what no later exec will show.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use edward_core::host::Host;
use edward_core::path::{below, is_under};
use edward_core::{Exec, FileKind, text};
use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::check::View;
use super::invocation::Invocation;
use super::{Hit, Plan, RuleSet, prefilter};
use crate::files::known::SYSTEM;
use crate::shell::programs::{self, Code};
use crate::shell::{self, MAX_BYTES, SimpleCommand};

const MAX_CLEAN_TEXTS: usize = 4096;
/// More than a plan can hold, so a text with this many is refused whole whatever the rest are.
const MAX_HITS: usize = 256;
const MAX_SOURCED_FILES: usize = 8;

/// Hashes of the texts that had nothing to say: a build runs one large script thousands of times.
#[derive(Debug, Default)]
pub(super) struct CleanTexts(Mutex<FxHashSet<u128>>);

impl Clone for CleanTexts {
    /// A copy of the rules may be changed, so it starts afresh.
    fn clone(&self) -> Self {
        Self::default()
    }
}

pub(super) struct Text<'a> {
    content: Cow<'a, str>,
    /// The script's name in the workspace.
    name: Option<PathBuf>,
    /// A script from elsewhere is read only for what it does with a secret.
    is_judged: bool,
}

impl Text<'_> {
    fn locate(&self, hit: &mut Hit, command: &SimpleCommand) {
        if let Some(name) = &self.name {
            let line =
                1 + self.content.bytes().take(command.offset).filter(|&it| it == b'\n').count();
            hit.reason.push_str(&format!(" at {}:{line}", text::shell_word(name.as_os_str())));
        }
    }
}

impl RuleSet {
    /// The hits that refuse the whole text. Those that can wait go to `plan`.
    pub(super) fn text_hits(&self, text: &Text, cwd: &Path, plan: &mut Plan) -> Vec<Hit> {
        let (content, size_before) = (&*text.content, plan.size());
        if self.is_clean(text) {
            return Vec::new();
        }
        let may_cross = text.is_judged && prefilter::may_cross_a_line(content);
        let may_read = prefilter::may_name_a_secret(content);
        let mut hits = Vec::new();
        if may_cross || may_read {
            let mut script = shell::analyse(content);
            for command in &mut script.commands {
                command.directory = cwd.join(&command.directory);
            }
            let placed = if may_cross { self.placed_hits(&script, View::Text) } else { Vec::new() };
            for (position, mut hit) in placed.into_iter().take(MAX_HITS) {
                text.locate(&mut hit, &script.commands[position]);
                hits.extend(plan.wait_for(hit, &script.commands, position));
            }
            if may_read && script.error.is_none() {
                let commands = script.commands.iter();
                let all: Vec<_> =
                    commands.map(|it| Invocation::new(it, &self.not_secret)).collect();
                plan.add_readers(&all);
            }
        }
        if hits.is_empty()
            && plan.size() == size_before
            && let Ok(mut clean) = self.clean_texts.0.lock()
        {
            if clean.len() >= MAX_CLEAN_TEXTS {
                clean.clear();
            }
            clean.insert(hash(text));
        }
        hits
    }

    /// A script that is read with `.` or `source` has no exec of its own.
    pub(super) fn sourced_texts(
        &self,
        text: &Text,
        cwd: &Path,
        workspace: &Path,
        host: &dyn Host,
    ) -> Vec<Text<'static>> {
        let sourced = |name: &str| {
            let path = host.real_path(&cwd.join(name));
            let inner = is_under(&path, workspace)
                .then(|| read_script(&path, workspace, false, host))??;
            let reads_it = |it: &SimpleCommand| matches!(&it.argv[..], [verb, file, ..] if (verb == "." || verb == "source") && file == name);
            // The outer text is parsed only where the inner one has something to say.
            let mut plan = Plan::default();
            let matters = !self.text_hits(&inner, cwd, &mut plan).is_empty() || !plan.is_empty();
            (matters && shell::analyse(&text.content).commands.iter().any(reads_it))
                .then_some(inner)
        };
        let names = prefilter::sourced_files(&text.content).take(MAX_SOURCED_FILES);
        if text.is_judged { names.filter_map(sourced).collect() } else { Vec::new() }
    }

    fn is_clean(&self, text: &Text) -> bool {
        self.clean_texts.0.lock().is_ok_and(|clean| clean.contains(&hash(text)))
    }
}

fn hash(text: &Text) -> u128 {
    xxh3_128_with_seed(text.content.as_bytes(), text.is_judged.into())
}

pub(super) fn shell_text<'a>(
    argv: &'a [String],
    exec: &Exec,
    workspace: &Path,
    host: &dyn Host,
) -> Option<Text<'a>> {
    let is_shell = |path: &str| programs::is_shell(programs::name(path.trim_start_matches('-')));
    if !is_shell(&argv[0]) && !is_shell(&exec.program.to_string_lossy()) {
        return read_script(&exec.program, workspace, true, host);
    }
    match programs::shell_code(argv)? {
        Code::Inline(at) => {
            Some(Text { content: Cow::Borrowed(&argv[at]), name: None, is_judged: true })
        }
        Code::File(at) => {
            let path = host.real_path(&exec.cwd.join(exec.argv.get(at)?));
            read_script(&path, workspace, false, host)
        }
        Code::Module(_) | Code::Input => None,
    }
}

fn read_script(
    path: &Path,
    workspace: &Path,
    needs_shebang: bool,
    host: &dyn Host,
) -> Option<Text<'static>> {
    let name = below(path, workspace);
    if name.is_none() && SYSTEM.iter().any(|top| is_under(path, Path::new(top))) {
        return None;
    }
    let facts = host.facts(path)?;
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
    let content = String::from_utf8_lossy(&host.read(path, facts.size).known()?).into_owned();
    Some(Text {
        content: content.into(),
        name: name.map(Path::to_owned),
        is_judged: name.is_some(),
    })
}
