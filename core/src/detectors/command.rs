//! A rough classification of a command's text. It serves the detectors' counts, and never decides
//! whether a command may run.

use xxhash_rust::xxh3::xxh3_64;

use crate::text;

const READERS: [&str; 20] = [
    "ls", "cat", "head", "tail", "less", "grep", "egrep", "fgrep", "rg", "find", "fd", "wc", "nl",
    "tree", "pwd", "stat", "file", "sed", "awk", "sort",
];
const GIT_READERS: [&str; 6] = ["status", "log", "diff", "show", "grep", "blame"];
const CHORES: [&str; 14] = [
    "cd", "echo", "printf", "cp", "mv", "rm", "mkdir", "touch", "tee", "chmod", "ln", "patch",
    "git", "sleep",
];
const QUESTIONS: [&str; 10] =
    ["grep", "egrep", "fgrep", "rg", "test", "[", "cmp", "diff", "which", "pgrep"];
const PROCESS_QUERIES: [&str; 7] = ["ps", "pgrep", "pidof", "pstree", "top", "jobs", "wait"];
/// What a poll is put together with, beside readers and questions.
const POLL_GLUE: [&str; 14] = [
    "cd", "echo", "printf", "sleep", "date", "du", "cut", "tr", "true", "[[", "if", "else", "fi",
    "done",
];
const MAX_OPERANDS: usize = 32;
pub(super) const SHOWN_BYTES: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    Chore,
    Read,
    /// Runs something, and so may check what was written.
    Run,
}

#[derive(Debug)]
pub(super) struct Command {
    pub key: u64,
    pub shown: String,
    pub purpose: Purpose,
    pub sleeps: bool,
    /// Exit status 1 is the answer "no".
    pub is_question: bool,
    /// Scripts run it in case there is something to do, and carry on if it fails.
    pub is_precaution: bool,
    /// It is a `grep` on its standard input, which may differ each time though the command does
    /// not.
    pub is_filter: bool,
    /// It does nothing but read, test or sleep.
    pub only_looks: bool,
    /// It lists processes, reads a background task's output, or does nothing but sleep.
    pub checks_on_jobs: bool,
    /// Hashes of the file names and other words that it is given.
    pub operands: Vec<u64>,
    /// For a command that is only `tee`, the file that it writes.
    pub tees_to: Option<String>,
}

impl Command {
    pub fn of_shell(command: &str) -> Self {
        let command = command.trim();
        let before_document = command.split("<<").next().unwrap_or(command);
        let mut this = Self::named(command, Purpose::Chore);
        let (mut parts, mut only_sleeps) = (0, true);
        this.only_looks = true;
        for part in before_document.split(['\n', ';', '|', '&']) {
            let is_prefix = |word: &&str| {
                word.contains('=') || ["do", "then", "while", "until", "!", "("].contains(word)
            };
            let mut words = part.split_whitespace().skip_while(is_prefix);
            let Some(program) = words.next().and_then(|word| word.rsplit('/').next()) else {
                continue;
            };
            this.purpose = this.purpose.max(purpose(program, words.clone().next()));
            this.sleeps |= program == "sleep";
            this.is_question = QUESTIONS.contains(&program);
            this.is_precaution = is_precaution(program, words.clone());
            parts += usize::from(program != "cd");
            this.is_filter = parts == 1 && program.ends_with("grep") && operands(part) == 1;
            this.tees_to = (parts == 1 && program == "tee")
                .then(|| words.clone().last().map(str::to_owned))
                .flatten();
            let lists_processes = PROCESS_QUERIES.contains(&program)
                || (program == "kill" && words.clone().next() == Some("-0"));
            this.checks_on_jobs |= lists_processes;
            this.only_looks &= lists_processes || looks(program);
            only_sleeps &= ["sleep", "cd", "echo"].contains(&program);
            if program != "cd" {
                words.for_each(|word| this.note_operands(word));
            }
        }
        this.checks_on_jobs |= this.sleeps && only_sleeps;
        this
    }

    pub fn of_tool(name: &str, arguments: &str) -> Self {
        let lower = name.to_ascii_lowercase();
        let reads = ["read", "grep", "glob", "search", "list", "ls", "find", "view", "open"];
        let reads = reads.iter().any(|word| lower.starts_with(word));
        let purpose = if reads { Purpose::Read } else { Purpose::Chore };
        let mut this = Self::named(&format!("{name} {arguments}"), purpose);
        this.only_looks = reads;
        this.note_operands(arguments);
        this
    }

    fn note_operands(&mut self, text: &str) {
        for path in text.split(|letter: char| !letter.is_alphanumeric() && !"/._-".contains(letter))
        {
            // Claude Code keeps a background command's output in such a file.
            self.checks_on_jobs |= path.contains("/tasks/") && path.ends_with(".output");
            let name = path.rsplit('/').next().unwrap_or(path);
            let is_name = name.len() > 2 && !name.starts_with('-') && path != "/dev/null";
            if is_name && name.contains(char::is_alphabetic) && self.operands.len() < MAX_OPERANDS {
                self.operands.push(xxh3_64(name.as_bytes()));
            }
        }
    }

    fn named(words: &str, purpose: Purpose) -> Self {
        Self {
            key: xxh3_64(words.as_bytes()),
            shown: text::clip(words, SHOWN_BYTES).into_owned(),
            purpose,
            sleeps: false,
            is_question: false,
            is_precaution: false,
            is_filter: false,
            only_looks: false,
            checks_on_jobs: false,
            operands: Vec::new(),
            tees_to: None,
        }
    }
}

fn purpose(program: &str, first_argument: Option<&str>) -> Purpose {
    let git_reads = first_argument.is_some_and(|word| GIT_READERS.contains(&word));
    if READERS.contains(&program) || (program == "git" && git_reads) {
        Purpose::Read
    } else if CHORES.contains(&program) || program.starts_with(|c: char| c.is_ascii_digit()) {
        // Splitting `2>&1` at the `&` leaves a part that starts with a digit.
        Purpose::Chore
    } else {
        Purpose::Run
    }
}

fn looks(program: &str) -> bool {
    [&READERS[..], &QUESTIONS, &POLL_GLUE].iter().any(|programs| programs.contains(&program))
        || program.starts_with(|letter: char| letter.is_ascii_digit())
}

fn is_precaution<'a>(program: &str, mut arguments: impl Iterator<Item = &'a str>) -> bool {
    match program {
        "git" => arguments.any(|word| ["diff", "diff-index", "config"].contains(&word)),
        _ => ["mkdir", "rm", "rmdir", "expr"].contains(&program),
    }
}

/// Counts the arguments that are not options. `-r` counts as one, since it makes `grep` read files
/// and not its standard input.
fn operands(part: &str) -> usize {
    let is_recursive = |word: &str| word.starts_with("-r") || word.starts_with("-R");
    let words = shlex::Shlex::new(part).skip(1);
    words.filter(|word| !word.starts_with('-') || is_recursive(word)).count()
}
