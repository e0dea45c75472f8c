//! What shell text says of the programs that it will start, kept until they do.
//!
//! An exec shows neither the pipe that it is part of nor the here-document that it reads, and the
//! text does not show which branches run. Together they tell a red line at the moment it is crossed.

use std::collections::VecDeque;
use std::path::Path;

use edward_core::{Exec, secret_file};
use xxhash_rust::xxh3::xxh3_64;

use super::catalogue::{DOWNLOAD_EXEC, VIEWERS};
use super::flow::{DECODERS, DOWNLOADERS};
use super::invocation::Invocation;
use super::pattern::is_choice;
use super::{Hit, conceal, secrets, sql};
use crate::shell::arguments::is_listed;
use crate::shell::programs::{self, Code};
use crate::shell::{RunsOn, SimpleCommand, launchers};

/// Across all the scripts of a run. Past it, a script is refused whole for any red line in it.
const MAX_PATTERNS: usize = 4096;
/// In one script: red lines that wait, readers of files, and commands followed back from a shell.
const MAX_FOLLOWED: usize = 64;
const MAX_WORDS: usize = 16;
const MAX_WORD_BYTES: usize = 256;
/// These have no exec.
const BUILTINS: &str = "kill eval source . exec echo printf";

/// The words of a command that the text is sure of.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Pattern {
    program: String,
    words: Vec<String>,
    runs_input: bool,
}

impl Pattern {
    fn of(command: &SimpleCommand) -> Self {
        let is_sure = |(at, word): &(usize, &String)| {
            word.len() <= MAX_WORD_BYTES && !command.guessed_words.contains(at)
        };
        let words = command.argv.iter().enumerate().skip(1).filter(is_sure).take(MAX_WORDS);
        Self {
            program: command.program().to_owned(),
            words: words.map(|(_, word)| word.clone()).collect(),
            runs_input: programs::code(&command.argv) == Some(Code::Input),
        }
    }

    fn matches(&self, argv: &[String]) -> bool {
        let mut given = argv.iter().skip(1);
        argv.first().is_some_and(|name| programs::name(name) == self.program)
            && self.words.iter().all(|word| given.any(|it| it == word))
            && self.runs_input == (programs::code(argv) == Some(Code::Input))
    }
}

/// What one shell's text says of the execs to come.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Red lines on branches that may never run, each with the command that crosses it.
    waiting: Vec<(Hit, String)>,
    /// The commands that show one of those to be running, by its position, and their namesakes.
    triggers: Vec<(Pattern, Option<usize>)>,
    /// Commands that may read a secret file, and whether the text consumes what they print.
    readers: Vec<(Pattern, bool)>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.readers.is_empty()
    }

    /// The red lines that wait, for a caller that will not see the execs.
    pub fn into_hits(self) -> impl Iterator<Item = Hit> {
        self.waiting.into_iter().map(|(hit, _)| hit)
    }

    pub fn id(&self) -> u64 {
        xxh3_64(format!("{self:?}").as_bytes())
    }

    /// The red line that this exec is part of, with its command. The closest description wins.
    pub fn crossed_by(&self, exec: &Exec) -> Option<(Hit, String)> {
        let argv = super::live::lossy_argv(exec);
        let matching = self.triggers.iter().filter(|(pattern, _)| pattern.matches(&argv));
        let (_, line) = matching.max_by_key(|(pattern, line)| (pattern.words.len(), *line))?;
        Some(self.waiting[(*line)?].clone())
    }

    /// Whether the text consumes the output of each command that this exec could be.
    pub fn consumes_output_of(&self, exec: &Exec) -> bool {
        let argv = super::live::lossy_argv(exec);
        let mut matching = self.readers.iter().filter(|(it, _)| it.matches(&argv)).peekable();
        matching.peek().is_some() && matching.all(|(_, is_consumed)| *is_consumed)
    }

    /// Whether the program that this exec starts still carries out the text, as `timeout` does.
    pub fn passes_through(exec: &Exec) -> bool {
        let argv = super::live::lossy_argv(exec);
        launchers::launch(&argv).is_some()
            && !matches!(programs::code(&argv), Some(Code::File(_) | Code::Module(_)))
    }

    /// Leaves `hit` until the command at `position` runs. Gives it back where that would not show.
    pub(super) fn wait_for(
        &mut self,
        hit: Hit,
        commands: &[SimpleCommand],
        position: usize,
    ) -> Option<Hit> {
        let command = &commands[position];
        // A job in the background may outlive its shell, and then nothing ties it to the text.
        let can_wait = !command.is_background && self.waiting.len() < MAX_FOLLOWED;
        // Whose a table is shows only when the client starts, and its input is read again then.
        let is_read_later = sql::is_read_at_start(command, &hit);
        let waits = can_wait && (command.is_conditional || is_read_later);
        let triggers = if waits { triggers(commands, position, &hit) } else { Vec::new() };
        if triggers.is_empty() {
            return (!is_read_later).then_some(hit);
        }
        for trigger in triggers.into_iter().map(|at| Pattern::of(&commands[at])) {
            let namesakes = commands.iter().filter(|it| it.program() == trigger.program);
            for namesake in namesakes.take(MAX_FOLLOWED).map(|it| (Pattern::of(it), None)) {
                if !self.triggers.contains(&namesake) {
                    self.triggers.push(namesake);
                }
            }
            self.triggers.push((trigger, Some(self.waiting.len())));
        }
        self.waiting.push((hit, edward_core::text::shell_join(&command.argv)));
        None
    }

    pub(super) fn add_readers(&mut self, invocations: &[Invocation]) {
        let may_read_a_secret = |it: &Invocation| {
            let is_unknown = |word: &str| word.contains(['$', '`']);
            is_choice(VIEWERS, it.program)
                && !it.command.is_dormant
                && (!secrets::shown(it).is_empty()
                    || (it.command.captures > 0 && it.file_operands().any(is_unknown)))
        };
        let readers = (0..invocations.len()).filter(|&at| may_read_a_secret(&invocations[at]));
        let readers: Vec<_> = readers.take(MAX_FOLLOWED + 1).collect();
        if readers.len() <= MAX_FOLLOWED {
            self.readers.extend(readers.into_iter().map(|at| {
                (Pattern::of(invocations[at].command), conceal::is_consumed(invocations, at))
            }));
        }
    }

    pub(super) fn size(&self) -> usize {
        self.triggers.len() + self.readers.len()
    }
}

/// Whether what is written to `output` is thrown away, or is a secret file itself.
pub fn hides_output(output: &Path) -> bool {
    output == Path::new("/dev/null") || secret_file::is_environment_file(output)
}

/// The commands to refuse for the hit at `position`: itself, so that its pipeline fails, and those
/// that fetch its code. One that also stands elsewhere in the text is the last choice.
fn triggers(commands: &[SimpleCommand], position: usize, hit: &Hit) -> Vec<usize> {
    let execs = |&at: &usize| {
        let (command, launcher) = (&commands[at], at.checked_sub(1).map(|it| &commands[it]));
        command.runs_on == RunsOn::Here
            && !command.calls_function
            && !is_listed(BUILTINS, command.program())
            && command.argv.first().is_some_and(|word| !word.contains(['$', '`']))
            && !launcher
                .is_some_and(|it| it.is_launcher && is_listed("xargs parallel", it.program()))
    };
    let statement = commands[position].statement;
    let is_unmistakable = |&at: &usize| {
        let pattern = Pattern::of(&commands[at]);
        let mut namesakes = commands.iter().filter(|it| it.program() == pattern.program);
        commands[at].statement == statement
            && namesakes.all(|it| it.statement == statement || Pattern::of(it) != pattern)
    };
    let mut candidates = code_sources(commands, position);
    if candidates.is_empty() && hit.rule_id == DOWNLOAD_EXEC.id {
        // The download was saved, and is now sourced.
        let fetches = |&at: &usize| is_listed(DOWNLOADERS, commands[at].program());
        candidates.extend((0..position).rev().find(fetches));
    }
    candidates.push(position);
    candidates.retain(execs);
    let sure: Vec<_> = candidates.iter().copied().filter(is_unmistakable).collect();
    if sure.is_empty() { candidates } else { sure }
}

/// The downloaders and decoders whose output the command at `position` runs.
fn code_sources(commands: &[SimpleCommand], position: usize) -> Vec<usize> {
    let (mut seen, mut feeds) = (Vec::new(), commands[position].code_from.clone());
    while let Some(range) = feeds.pop() {
        for at in range {
            if seen.len() == MAX_FOLLOWED {
                return Vec::new();
            } else if !seen.contains(&at) {
                seen.push(at);
                let SimpleCommand { input_from, arguments_from, .. } = &commands[at];
                feeds.extend(input_from.iter().chain(arguments_from).cloned());
            }
        }
    }
    let makes_code = |program| is_listed(DOWNLOADERS, program) || is_listed(DECODERS, program);
    seen.retain(|&at| makes_code(commands[at].program()));
    seen
}

/// The plans of a run's shells, by their ids.
#[derive(Debug, Default)]
pub struct Plans(VecDeque<(u64, Plan)>);

impl Plans {
    pub fn get(&self, id: u64) -> Option<&Plan> {
        self.0.iter().find(|(known, _)| *known == id).map(|(_, plan)| plan)
    }

    /// A red line that waits is never forgotten, so those alone can use the room up.
    pub fn has_room_for(&self, plan: &Plan) -> bool {
        let kept = self.0.iter().filter(|(_, it)| !it.waiting.is_empty());
        kept.map(|(_, it)| it.size()).sum::<usize>() + plan.size() <= MAX_PATTERNS
    }

    pub fn insert(&mut self, id: u64, plan: Plan) {
        self.0.retain(|(known, _)| *known != id);
        let mut size = plan.size() + self.0.iter().map(|(_, it)| it.size()).sum::<usize>();
        self.0.retain(|(_, it)| {
            let goes = size > MAX_PATTERNS && it.waiting.is_empty();
            size -= if goes { it.size() } else { 0 };
            !goes
        });
        self.0.push_back((id, plan));
    }
}
