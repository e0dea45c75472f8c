//! Reading a secret file without showing it: only its names are printed, or a command consumes it.

use std::path::Path;
use std::sync::LazyLock;

use edward_core::secret_file;
use regex::Regex;

use super::catalogue::VIEWERS;
use super::invocation::Invocation;
use super::pattern::is_choice;
use super::secrets;
use crate::shell::arguments::is_listed;
use crate::shell::programs::{self, Code};
use crate::shell::{RedirectKind, SimpleCommand};

/// A secret that passes through more commands than this is taken to be shown.
const MAX_CARRIERS: usize = 64;
/// These print nothing of what they read.
const CONSUMERS: &str =
    "export declare typeset local readonly read mapfile readarray source . test [ [[ : true wc cmp";
const PRINTERS: &str = "echo printf cat yes awk gawk sed jq xargs";

/// The positions of the commands that read a secret file, and show none of its values.
pub fn readers(invocations: &[Invocation]) -> Vec<usize> {
    let reads = |it: &Invocation| is_choice(VIEWERS, it.program) && !secrets::shown(it).is_empty();
    let readers = (0..invocations.len()).filter(|&at| reads(&invocations[at])).take(MAX_CARRIERS);
    readers
        .filter(|&at| shows_only_names(&invocations[at]) || is_consumed(invocations, at))
        .collect()
}

/// Whether the command prints the names in files of variables, and none of their values.
pub fn shows_only_names(invocation: &Invocation) -> bool {
    keeps_only_names(invocation) && reads_only_variables(invocation)
}

/// Whether each value in a file of variables ends with its line, which a filter of names relies on.
pub fn has_one_line_values(text: &str) -> bool {
    text.lines().map(str::trim).all(|line| {
        let is_closed = |(_, value): (&str, &str)| {
            let mut rest = value.trim_start().chars();
            rest.next().is_none_or(|first| !"\"'".contains(first) || rest.any(|it| it == first))
        };
        line.is_empty() || line.starts_with('#') || line.split_once('=').is_some_and(is_closed)
    })
}

/// Whether all that the command at `reader` prints ends in commands that do not print it again.
pub fn is_consumed(invocations: &[Invocation], reader: usize) -> bool {
    let is_traced = |it: &Invocation| it.program == "set" && it.has("-x|-o=xtrace");
    if invocations[reader].command.captures == 0 || invocations[..reader].iter().any(is_traced) {
        return false;
    }
    let has_names = reads_only_variables(&invocations[reader]);
    let mut carriers = vec![reader];
    for (position, invocation) in invocations.iter().enumerate().skip(reader + 1) {
        let command = invocation.command;
        // What a deeper capture takes is not part of the output of these commands.
        let carries = |range: &std::ops::Range<usize>| {
            let depth = |at: usize| invocations[at].command.captures;
            carriers.iter().any(|&it| range.contains(&it) && depth(it) <= depth(range.end - 1))
        };
        // A function's body is listed as the last input of a call to it.
        let piped = command.input_from.len() - usize::from(command.calls_function);
        let as_input = command.input_from[..piped].iter().any(carries);
        let as_argument = command.arguments_from.iter().any(carries);
        // What a launcher starts is listed next, but `xargs` prints by itself if it starts nothing.
        if (command.is_launcher && invocation.program != "xargs") || !(as_input || as_argument) {
            continue;
        }
        let as_file = as_argument && command.argv.iter().any(|word| word.starts_with("<("));
        let prints = ((as_input || as_file) && prints_input(invocation, has_names))
            || (as_argument && prints_arguments(invocation, &invocations[..position]));
        if prints && !fills_secret_file(command) {
            if command.captures == 0
                || carriers.len() == MAX_CARRIERS
                || invocation.program == "tee"
            {
                return false;
            }
            carriers.push(position);
        }
    }
    true
}

fn reads_only_variables(invocation: &Invocation) -> bool {
    let files = secrets::shown(invocation);
    !files.is_empty() && files.iter().all(|file| secret_file::is_environment_file(Path::new(file)))
}

fn prints_input(invocation: &Invocation, has_names: bool) -> bool {
    let program = invocation.program;
    if is_listed("echo printf", program) {
        // In a loop that reads the secret, a variable may hold a line of it.
        return !invocation.command.guessed_words.is_empty();
    }
    !(is_listed(CONSUMERS, program)
        || program.ends_with("sum")
        || (program == "grep" && invocation.has("-q|-c|--quiet|--count"))
        || invocation.has("--password-stdin|--with-token")
        || (has_names && keeps_only_names(invocation)))
}

fn prints_arguments(invocation: &Invocation, earlier: &[Invocation]) -> bool {
    let command = invocation.command;
    if command.argv.first().is_some_and(|word| word.starts_with(['$', '`'])) {
        // The shell quotes it as a command that is not found, and so does `env` with nothing to run.
        let takes_it = |it: &Invocation| {
            it.command.offset == command.offset
                && (it.program == "eval" || (it.program == "env" && command.argv.len() > 1))
        };
        return !earlier.iter().any(takes_it);
    }
    is_listed(PRINTERS, invocation.program)
        || command.calls_function
        || matches!(programs::code(&command.argv), Some(Code::Inline(_)))
}

fn fills_secret_file(command: &SimpleCommand) -> bool {
    let mut outputs = command.redirects.iter().filter(|it| it.kind != RedirectKind::Read);
    outputs.any(|it| secrets::is_secret_file(&it.path) || it.path.contains("GITHUB_ENV"))
}

fn keeps_only_names(invocation: &Invocation) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\^(\[\^#?=#?\]|\[[A-Za-z0-9_-]+\]|\\w|\\?[*+])+(=|\(\?==\))?$").unwrap()
    });
    let mut scripts: Vec<&str> = invocation.values("e|regexp|expression").collect();
    if scripts.is_empty() {
        scripts.extend(invocation.operands().next());
    }
    let all = |holds: fn(&str) -> bool| !scripts.is_empty() && scripts.iter().all(|it| holds(it));
    let is_set_to = |option, value| invocation.values(option).eq([value]);
    // The parser takes the sign in `-d=` to stand before an empty value.
    let splits_at_sign = |option, attached: &str| {
        is_set_to(option, "=") || invocation.command.argv.iter().any(|word| word == attached)
    };
    match invocation.program {
        "cut" => {
            splits_at_sign("d|delimiter", "-d=")
                && is_set_to("f|fields", "1")
                && !invocation.has("--complement")
        }
        _ if invocation.has("-f|--file") => false,
        "awk" | "gawk" => splits_at_sign("F", "-F=") && all(prints_first_field),
        "sed" => {
            let commands = scripts.iter().flat_map(|it| it.split([';', '\n'])).map(str::trim);
            let drops_lines =
                |it: &&str| it.is_empty() || (it.starts_with('/') && it.ends_with("/d"));
            let mut edits = commands.filter(|it| !drops_lines(it));
            edits.next().is_some_and(|first| blanks_values(first, invocation.has("-n")))
        }
        "grep" | "egrep" | "ugrep" | "rg" => {
            invocation.has("-o|--only-matching") && all(|pattern| NAME.is_match(pattern))
        }
        _ => false,
    }
}

fn prints_first_field(program: &str) -> bool {
    let program: String = program.split_whitespace().collect();
    let Some((condition, action)) = program.split_once("{print$1") else { return false };
    !condition.contains([';', '{'])
        && action.strip_suffix('}').is_some_and(|rest| !rest.contains(['$', ';', '}']))
}

/// Whether a command of sed's replaces all that follows the first `=` of each line that is printed.
fn blanks_values(command: &str, prints_only_matches: bool) -> bool {
    let Some(rest) = command.strip_prefix('s') else { return false };
    let parts: Vec<&str> = rest.chars().next().map_or(Vec::new(), |it| rest.split(it).collect());
    let ["", pattern, replacement, "" | "g" | "p" | "gp"] = parts[..] else { return false };
    let Some((name, value)) = pattern.rsplit_once('=') else { return false };
    let is_grouped = value.trim_start_matches(['\\', ')']).contains(['(', ')']);
    let is_repeated = replacement.contains('&')
        || replacement.contains("\\0")
        || (is_grouped && replacement.contains('\\'));
    let [name, value] = [name, value].map(|it| it.replace(['\\', '(', ')'], ""));
    let is_any_name = ["", "[^=]*", "[^=]+"].contains(&name.trim_start_matches('^'));
    let is_some_name = name.starts_with('^') && !name.replace("[^=]", "").contains(['.', '=', '|']);
    !is_repeated
        && [".*", ".+", "..*"].contains(&value.trim_end_matches('$'))
        && (is_any_name || (prints_only_matches && is_some_name))
}
