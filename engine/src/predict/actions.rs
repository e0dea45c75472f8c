//! What shell text does to files, as far as its words tell.

use std::path::{Path, PathBuf};

use edward_policy::shell::{self, RedirectKind, RunsOn, SimpleCommand};
use rustc_hash::FxHashSet;

/// They make no file, so whatever they name was there before them.
const READERS: [&str; 18] = [
    "ls", "cat", "head", "tail", "grep", "rg", "find", "wc", "nl", "tree", "stat", "sed", "du",
    "cd", "pwd", "echo", "sort", "diff",
];
/// The options that take the next word as their value.
const VALUE_OPTIONS: &[(&str, &[&str])] = &[
    ("cp", &["-t", "-S"]),
    ("mv", &["-t", "-S"]),
    ("ln", &["-t", "-S"]),
    ("install", &["-t", "-m", "-o", "-g"]),
    ("rsync", &["-e", "--exclude", "--include"]),
    ("mkdir", &["-m"]),
    ("touch", &["-d", "-r", "-t"]),
    ("truncate", &["-s", "-r"]),
];
const GIT_READERS: [&str; 6] = ["status", "log", "diff", "show", "grep", "blame"];
const GIT_WRITERS: [&str; 11] = [
    "apply", "am", "checkout", "restore", "switch", "stash", "reset", "merge", "rebase", "pull",
    "revert",
];
const WRITES_IN_CODE: [&str; 6] =
    [".write(", "write_text(", "writelines(", "writeFile", "inplace=", "shutil."];

#[derive(Debug, PartialEq)]
pub enum FileAction {
    /// The step names a path, and does not change it.
    Read(PathBuf),
    Write(PathBuf, Content),
    /// `mkdir`, or a tool that is told which folder to make.
    MakeFolder(PathBuf),
    /// `touch`, which leaves a file that exists as it is.
    Touch(PathBuf),
    ChangeMode(PathBuf),
    Remove {
        path: PathBuf,
        by_git: bool,
    },
    Move {
        from: PathBuf,
        to: PathBuf,
        by_git: bool,
    },
    /// The path becomes another name for something that exists.
    Alias(PathBuf),
    /// It changes files that it does not name.
    WriteUnnamed,
    /// It may make files that it does not name.
    RunProgram,
}

#[derive(Debug, PartialEq)]
pub enum Content {
    Whole(String),
    Appended(String),
    Replaced {
        old: String,
        new: String,
    },
    /// Whatever the step's command yields.
    Output,
    /// Changed, and the text does not say to what.
    Untold,
}

pub fn of_shell(text: &str) -> Vec<FileAction> {
    let Ok(commands) = shell::commands(text) else { return vec![FileAction::RunProgram] };
    let mut actions = Vec::new();
    let mut tested = FxHashSet::default();
    for command in commands.iter().filter(|command| command.runs_on == RunsOn::Here) {
        let first = actions.len();
        of_arguments(command, &mut actions);
        for redirect in &command.redirects {
            let path = resolve(command, &redirect.path);
            let printed = printed(command);
            actions.push(match (redirect.kind, printed) {
                (RedirectKind::Read, _) => FileAction::Read(path),
                (_, None) => FileAction::Write(path, Content::Output),
                (RedirectKind::Write, Some(text)) => FileAction::Write(path, Content::Whole(text)),
                (RedirectKind::Append, Some(text)) => {
                    FileAction::Write(path, Content::Appended(text))
                }
            });
        }
        // As in `[ -f .env ] || cp .env.example .env`, a write after such a test only fills a gap.
        for action in &mut actions[first..] {
            if let FileAction::Write(path, Content::Output | Content::Whole(_)) = action
                && tested.contains(path)
            {
                *action = FileAction::Touch(std::mem::take(path));
            }
        }
        tested.extend(tested_file(command));
    }
    actions
}

fn tested_file(command: &SimpleCommand) -> Option<PathBuf> {
    let is_test = command.argv.first().is_some_and(|name| ["[", "[[", "test"].contains(&&**name));
    let test =
        command.argv.windows(2).find(|pair| is_test && ["-e", "-f", "-s"].contains(&&*pair[0]))?;
    Some(resolve(command, &test[1]))
}

/// The operands, with the folder of `-t FOLDER` last, and whether there is one.
fn operands_of(command: &SimpleCommand) -> (Vec<&str>, bool) {
    let program = command.program();
    let with_value =
        VALUE_OPTIONS.iter().find(|(name, _)| *name == program).map_or(&[][..], |it| it.1);
    let (mut operands, mut folder) = (Vec::new(), None);
    let mut words = command.argv.iter().skip(1).map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "-t" if with_value.contains(&word) && program != "touch" => folder = words.next(),
            _ if with_value.contains(&word) => drop(words.next()),
            _ if word.starts_with('-') => {
                folder = word.strip_prefix("--target-directory=").or(folder)
            }
            _ => operands.push(word),
        }
    }
    operands.extend(folder);
    (operands, folder.is_some())
}

fn resolve(command: &SimpleCommand, path: &str) -> PathBuf {
    if path.starts_with(['~', '$']) { path.into() } else { command.directory.join(path) }
}

/// What a command prints, where its words spell that out.
fn printed(command: &SimpleCommand) -> Option<String> {
    let words = command.argv.iter().skip(1).filter(|word| !word.starts_with('-'));
    match command.program() {
        "echo" | "printf" => {
            Some(words.map(String::as_str).collect::<Vec<_>>().join(" ").replace("\\n", "\n"))
        }
        "cat" | "tee" => command.input.as_deref().map(str::to_owned),
        "" | ":" | "true" => Some(String::new()),
        _ => None,
    }
}

fn of_arguments(command: &SimpleCommand, actions: &mut Vec<FileAction>) {
    let arguments = command.argv.get(1..).unwrap_or_default();
    let (operands, is_into_folder) = operands_of(command);
    let has = |flags: &[&str]| arguments.iter().any(|word| flags.contains(&word.as_str()));
    let is_in_place = arguments.iter().any(|word| {
        ["-i", "-pi", "-Ei", "-ri", "--in-place"].iter().any(|flag| word.starts_with(flag))
    });
    let paths =
        |words: &[&str]| words.iter().map(|word| resolve(command, word)).collect::<Vec<_>>();
    let mut each = |words: &[&str], action: &dyn Fn(PathBuf) -> FileAction| {
        actions.extend(paths(words).into_iter().map(action));
    };
    let by_git = command.program() == "git";
    match (command.program(), operands.as_slice()) {
        ("rm" | "rmdir" | "unlink" | "shred", files) | ("git", ["rm", files @ ..]) => {
            // To name single files for removal is to have found them. A tree may be a precaution.
            let is_recursive = |word: &String| word.starts_with('-') && word.contains(['r', 'R']);
            each(if arguments.iter().any(is_recursive) { &[] } else { files }, &FileAction::Read);
            each(files, &|path| FileAction::Remove { path, by_git });
        }
        ("mkdir", folders) | ("git", ["clone", _, folders @ ..] | ["init", folders @ ..]) => {
            each(folders, &FileAction::MakeFolder);
        }
        ("truncate", files) => each(files, &|path| FileAction::Write(path, Content::Untold)),
        ("dd", words) => {
            let output: Vec<_> = words.iter().filter_map(|word| word.strip_prefix("of=")).collect();
            each(&output, &|path| FileAction::Write(path, Content::Output));
        }
        ("touch", files) => each(files, &FileAction::Touch),
        ("chmod" | "chown", [_, files @ ..]) => each(files, &FileAction::ChangeMode),
        ("tee", files) => each(files, &|path| match (printed(command), has(&["-a", "--append"])) {
            (Some(text), true) => FileAction::Write(path, Content::Appended(text)),
            (Some(text), false) => FileAction::Write(path, Content::Whole(text)),
            (None, _) => FileAction::Write(path, Content::Output),
        }),
        ("sed" | "perl", [scripts @ .., file]) if is_in_place && !scripts.is_empty() => {
            each(&[file], &FileAction::Read);
            each(&[file], &|path| FileAction::Write(path, substitution(&scripts.join("\n"))));
        }
        ("mv", [sources @ .., target]) | ("git", ["mv", sources @ .., target]) => {
            let is_folder = is_into_folder || sources.len() > 1 || target.ends_with('/');
            each(sources, &|from| {
                let to = destination(&from, resolve(command, target), is_folder);
                FileAction::Move { from, to, by_git }
            });
        }
        ("cp" | "ln" | "install" | "rsync", [sources @ .., target]) if !target.contains(':') => {
            let is_folder = is_into_folder || sources.len() > 1 || target.ends_with(['/', '.']);
            each(sources, &FileAction::Read);
            let only_adds = has(&["--no-clobber", "--update=none", "--ignore-existing"])
                || (command.program() == "cp" && has(&["-n"]));
            each(sources, &|from| match destination(&from, resolve(command, target), is_folder) {
                to if only_adds => FileAction::Touch(to),
                to => FileAction::Write(to, Content::Output),
            });
            each(
                if command.program() == "ln" { std::slice::from_ref(target) } else { &[] },
                &FileAction::Alias,
            );
        }
        ("git", [verb, ..]) if GIT_READERS.contains(verb) => {}
        ("git", [verb, ..]) if GIT_WRITERS.contains(verb) => actions.push(FileAction::WriteUnnamed),
        ("patch", _) => actions.push(FileAction::WriteUnnamed),
        (program, words) => {
            let is_path = |word: &&str| !word.contains([' ', '\n']);
            each(&words.iter().copied().filter(is_path).collect::<Vec<_>>(), &FileAction::Read);
            let mut code = words.iter().copied().chain(command.input.as_deref());
            if READERS.contains(&program) || program.is_empty() {
                return;
            }
            if code.any(|code| WRITES_IN_CODE.iter().any(|call| code.contains(call))) {
                actions.push(FileAction::WriteUnnamed);
            }
            actions.push(FileAction::RunProgram);
        }
    }
}

fn destination(source: &Path, target: PathBuf, is_folder: bool) -> PathBuf {
    match source.file_name() {
        Some(name) if is_folder => target.join(name),
        _ => target,
    }
}

/// Reads `s/old/new/`, with its line numbers if it has any, so that its undoing is seen as such.
fn substitution(script: &str) -> Content {
    let rest = script.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ',');
    let lines = &script[..script.len() - rest.len()];
    let mut letters = rest.chars();
    if let (Some('s'), Some(delimiter)) = (letters.next(), letters.next())
        && let [old, new, _flags] = letters.as_str().split(delimiter).collect::<Vec<_>>()[..]
    {
        let side = |text: &str| format!("{lines}\n{}", text.replace('\\', ""));
        return Content::Replaced { old: side(old), new: side(new) };
    }
    Content::Untold
}
