//! A rough reading of a step's command: enough to describe it, never to allow or refuse it.

use std::mem;
use std::path::Path;

use crate::{secret_file, text};

const READERS: &[&str] = &[
    "ag", "awk", "basename", "cat", "cd", "cmp", "cut", "df", "diff", "dirname", "du", "echo",
    "egrep", "fd", "fgrep", "file", "find", "grep", "head", "jq", "less", "ls", "more", "nl",
    "printf", "ps", "pwd", "readlink", "realpath", "rg", "sed", "sort", "stat", "tail", "tr",
    "tree", "type", "uniq", "wc", "which",
];
const GIT_READERS: &[&str] =
    &["blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"];
const SENDERS: &[&str] = &["curl", "ftp", "nc", "ncat", "rsync", "scp", "sftp", "socat", "wget"];
const MOST_BYTES_READ: usize = 16 * 1024;

/// The simple commands of a shell text, each as its words.
pub(super) struct Command(Vec<Vec<String>>);

impl Command {
    pub fn parse(shell_text: &str) -> Self {
        let shell_text = text::clip(shell_text, MOST_BYTES_READ);
        let mut parts = vec![Vec::new()];
        let mut word = String::new();
        let mut quote = None;
        let mut opens_document = false;
        let mut previous = ' ';
        let mut letters = shell_text.chars().chain(['\n']);
        while let Some(letter) = letters.next() {
            match (quote, letter) {
                (None | Some('"'), '\\') => {
                    word.extend(letters.next().filter(|next| *next != '\n'))
                }
                (Some(open), _) if open == letter => quote = None,
                (None, '\'' | '"') => quote = Some(letter),
                (None, '&') if matches!(previous, '>' | '<') => {}
                (None, ' ' | '\t' | '\n' | ';' | '|' | '&' | '(' | ')' | '<' | '>') => {
                    if let Some(words) = parts.last_mut().filter(|_| !word.is_empty()) {
                        words.push(mem::take(&mut word));
                    }
                    opens_document |= letter == '<' && previous == '<';
                    match letter {
                        // A here-document's body is data.
                        '\n' if opens_document => break,
                        '\n' | ';' | '|' | '&' | '(' => parts.push(Vec::new()),
                        _ => {}
                    }
                }
                _ => word.push(letter),
            }
            previous = letter;
        }
        parts.retain(|words| !words.is_empty());
        Self(parts)
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn only_reads(&self) -> bool {
        self.programs().all(|(program, arguments)| {
            let has = |flags: &[&str]| {
                arguments.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)))
            };
            match program {
                "git" => arguments.first().is_some_and(|verb| GIT_READERS.contains(&verb.as_str())),
                "sed" => !has(&["-i", "--in-place"]),
                "find" => !has(&["-delete", "-exec"]),
                _ => READERS.contains(&program),
            }
        })
    }

    pub fn uses_the_network(&self) -> bool {
        self.programs().any(|(program, _)| SENDERS.contains(&program))
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(String::as_str)
    }

    fn programs(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter_map(|words| {
            let start = words.iter().position(|word| !word.contains('='))?;
            Some((file_name(&words[start]), &words[start + 1..]))
        })
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether a path, or an argument such as `file=@.env`, names a place where credentials are kept.
pub(super) fn names_a_secret(word: &str) -> bool {
    let path = Path::new(word.rsplit(['@', '=']).next().unwrap_or(word));
    let is_in_secret_folder =
        path.ancestors().any(secret_file::is_secret_folder) && !word.ends_with(".pub");
    !word.contains(' ') && (is_in_secret_folder || secret_file::is_secret_name(path))
}
