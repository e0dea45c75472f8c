//! Names programs, and tells where an interpreter gets its code.

use super::arguments::{Argument, Arguments, Syntax, is_listed};

const SHELLS: &str = "sh bash dash zsh ksh mksh ash fish csh tcsh rbash yash";

/// The files and modules that a program's wrapper hands to an interpreter, and its other names.
const ENTRY_POINTS: &[(&str, &str)] = &[
    ("npm-cli.js npm.js", "npm"),
    ("npx-cli.js npx.js", "npx"),
    ("yarn.js yarn.cjs", "yarn"),
    ("pnpm.js pnpm.cjs pnpm.mjs", "pnpm"),
    ("azure.cli", "az"),
    ("microk8s.kubectl", "kubectl"),
    ("microk8s.helm microk8s.helm3 helm3", "helm"),
];

/// The name that a person would call the program by.
pub fn name(word: &str) -> &str {
    let file = &word[word.bytes().rposition(|byte| byte == b'/').map_or(0, |slash| slash + 1)..];
    if file.bytes().all(|byte| byte.is_ascii_alphabetic()) && !word.contains("node_modules/") {
        return file;
    }
    if let Some((_, name)) = ENTRY_POINTS.iter().find(|(files, _)| is_listed(files, file)) {
        return name;
    }
    if file.starts_with("yarn-") && file.ends_with("js") {
        return "yarn";
    }
    // What a link in node_modules/.bin leads to goes by the name of its package.
    if let Some((_, inside)) = word.rsplit_once("node_modules/")
        && !inside.starts_with('.')
    {
        let mut folders = inside.split('/').skip_while(|folder| folder.starts_with('@'));
        return folders.next().unwrap_or(file);
    }
    let file = file.strip_suffix(".exe").unwrap_or(file);
    let file = file.split_once('@').map_or(file, |(package, _version)| package);
    let unversioned = file.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if matches!(unversioned, "python" | "pypy" | "pip" | "php" | "ruby" | "perl" | "gpg") {
        return unversioned;
    }
    file
}

pub fn is_shell(name: &str) -> bool {
    is_listed(SHELLS, name)
}

/// Where an interpreter's program comes from. Numbers are positions in `argv`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Inline(usize),
    File(usize),
    Module(usize),
    Input,
}

/// Each interpreter's names, the options whose value is code, and its other options with values.
const INTERPRETERS: &[(&str, &str, Syntax)] = &[
    ("python pypy", "c", Syntax::with_values("c m W X")),
    (
        "node nodejs tsx ts-node",
        "e p eval print",
        Syntax::with_values("e p r eval print require import loader env-file"),
    ),
    ("ruby", "e", Syntax::with_values("e r I C")),
    ("perl", "e E", Syntax::with_values("e E I M m")),
    ("php", "r", Syntax::with_values("r d c")),
];

/// Lists of the programs for which [`code`] has an answer.
pub fn running_code() -> impl Iterator<Item = &'static str> {
    INTERPRETERS.iter().map(|(names, ..)| *names).chain([SHELLS, ". source"])
}

pub fn code(argv: &[String]) -> Option<Code> {
    let program = name(argv.first()?);
    if is_shell(program) {
        return shell_code(argv);
    }
    if matches!(argv[0].as_str(), "." | "source") {
        return argv.get(1).map(|path| script(path, 1));
    }
    let (_, inline, syntax) = INTERPRETERS.iter().find(|(names, ..)| is_listed(names, program))?;
    let mut arguments = Arguments::new(argv, *syntax);
    while let Some(argument) = arguments.next() {
        match argument {
            Argument::Option { name, .. } if is_listed(inline, name) => {
                return Some(Code::Inline(arguments.position()));
            }
            Argument::Option { name: "m", .. } if program.starts_with("py") => {
                return Some(Code::Module(arguments.position()));
            }
            Argument::Option { name: "version" | "help" | "check", .. } => return None,
            Argument::Option { .. } => {}
            Argument::Operand(path) => return Some(script(path, arguments.position())),
        }
    }
    Some(Code::Input)
}

fn script(path: &str, position: usize) -> Code {
    let is_input = matches!(path, "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0");
    if is_input { Code::Input } else { Code::File(position) }
}

/// A shell's `-c` takes no value: it makes the first operand the code.
pub fn shell_code(argv: &[String]) -> Option<Code> {
    let (mut is_inline, mut reads_input, mut options_ended) = (false, false, false);
    let mut words = argv.iter().enumerate().skip(1);
    while let Some((position, word)) = words.next() {
        match word.as_str() {
            _ if options_ended && is_inline => return Some(Code::Inline(position)),
            _ if options_ended && reads_input => break,
            path if options_ended => return Some(script(path, position)),
            "--" => options_ended = true,
            "--version" | "--help" => return None,
            "--rcfile" | "--init-file" => drop(words.next()),
            long if long.starts_with("--") || long == "-" => {}
            short if short.starts_with(['-', '+']) => {
                // -n checks the syntax and runs nothing.
                if short.starts_with('-') && short.contains('n') {
                    return None;
                }
                is_inline |= short.contains('c');
                reads_input |= short.contains('s');
                if short.contains(['o', 'O']) {
                    words.next();
                }
            }
            _ if is_inline => return Some(Code::Inline(position)),
            _ if reads_input => break,
            path => return Some(script(path, position)),
        }
    }
    // With `-c` and no text, xargs is about to add the text from its input.
    Some(Code::Input)
}
