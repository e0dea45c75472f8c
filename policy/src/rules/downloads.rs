//! Files that were downloaded, and that nothing has looked at since.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::invocation::{Invocation, without_dots};
use super::pattern::is_choice;
use crate::shell::arguments::is_listed;
use crate::shell::programs::{self, Code};
use crate::shell::{RedirectKind, RunsOn};

/// Past this many, the oldest is forgotten.
const MAX_FILES: usize = 64;
const SAVERS: &str = "curl wget aria2c http https xh";
/// These may be given a list of sums or a signature in place of the file.
const VERIFIERS: &str = "sha*sum|b2sum|b3sum|md5sum|cksum|gpg|gpgv|cosign|minisign|signify|\
    slsa-verifier";
/// These are given a file, and learn nothing of what it says.
const BLIND: &str = "chmod chown ls stat test [ touch echo printf wc du file mv cp install";
/// An address with one of these leads to a compiled program, which nobody could read.
const PLATFORMS: &str = "*amd64*|*x86_64*|*x64*|*arm64*|*aarch64*|*uname*|*ARCH*|*/linux/*";

#[derive(Clone, Debug, PartialEq, Eq)]
struct Download {
    runs_on: RunsOn,
    path: PathBuf,
    is_compiled: bool,
}

/// How a command runs a download.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    /// As a program, or as an interpreter's script.
    ByExec,
    /// By `source`, or as standard input.
    WithinShell,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Downloads(VecDeque<Download>);

impl Downloads {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn are_made_by(program: &str) -> bool {
        is_listed(SAVERS, program)
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.0.iter().any(|download| download.path == path)
    }

    fn find(&self, invocation: &Invocation, word: &str) -> Option<&Download> {
        let name = Path::new(word).file_name()?;
        let mut namesakes = self.0.iter().filter(|it| it.path.file_name() == Some(name));
        namesakes.find(|it| {
            it.runs_on == invocation.command.runs_on && it.path == path(invocation, word)
        })
    }

    pub(super) fn run_by(&self, invocation: &Invocation) -> Option<Run> {
        let argv = &invocation.command.argv;
        let is_download = |word: &str| self.find(invocation, word).is_some();
        match programs::code(argv) {
            Some(Code::File(at)) if is_download(&argv[at]) => {
                Some(if is_listed(". source", &argv[0]) { Run::WithinShell } else { Run::ByExec })
            }
            Some(Code::Input) if input_files(invocation).any(is_download) => Some(Run::WithinShell),
            _ => {
                let program = argv.first().filter(|word| word.contains(['/', '$']))?;
                self.find(invocation, program).filter(|it| !it.is_compiled).map(|_| Run::ByExec)
            }
        }
    }

    /// Whether the command prints a download as it is.
    pub(super) fn printed_by(&self, invocation: &Invocation) -> bool {
        let mut files = invocation.operands().chain(input_files(invocation));
        invocation.program == "cat" && files.any(|word| self.find(invocation, word).is_some())
    }

    /// Takes note of what the command downloads, moves, reads or verifies.
    pub(super) fn follow(&mut self, invocation: &Invocation, is_fed_a_download: bool) {
        let (command, program) = (invocation.command, invocation.program);
        let saves = Self::are_made_by(program) || (program == "tee" && is_fed_a_download);
        if command.is_launcher || command.is_script || (self.is_empty() && !saves) {
            return;
        }
        if saves {
            let is_compiled = invocation.operands().any(|word| is_choice(PLATFORMS, word));
            for file in saved_files(invocation) {
                self.add(invocation, &file, is_compiled);
            }
        } else if is_choice(VERIFIERS, program) {
            self.0.clear();
        } else if is_listed("mv cp install", program) {
            self.follow_copy(invocation);
        } else if !is_listed(BLIND, program)
            && !matches!(programs::code(&command.argv), Some(Code::Input))
            && self.run_by(invocation).is_none()
        {
            // The name may stand inside a word, as in a one-line program that hashes the file.
            let redirects = command.redirects.iter().map(|redirect| &redirect.path);
            let words = command.argv.iter().skip(1).chain(redirects);
            let words = words.flat_map(|word| word.split(['\'', '"', '=']).chain([word.as_str()]));
            let seen = words.filter_map(|word| self.find(invocation, word));
            let seen: Vec<PathBuf> = seen.map(|it| it.path.clone()).collect();
            self.0.retain(|it| !seen.contains(&it.path));
        }
    }

    fn follow_copy(&mut self, invocation: &Invocation) {
        let operands: Vec<&str> = invocation.operands().collect();
        let [.., from, to] = operands[..] else { return };
        let Some(is_compiled) = self.find(invocation, from).map(|it| it.is_compiled) else {
            return;
        };
        // The text does not tell whether the target is a folder.
        self.add(invocation, to, is_compiled);
        self.add(invocation, &format!("{to}/{}", last_part(from)), is_compiled);
    }

    fn add(&mut self, invocation: &Invocation, word: &str, is_compiled: bool) {
        if word == "-" || word.starts_with("/dev/") {
            return;
        }
        let (runs_on, path) = (invocation.command.runs_on, path(invocation, word));
        self.0.retain(|it| it.path != path);
        if self.0.len() == MAX_FILES {
            self.0.pop_front();
        }
        self.0.push_back(Download { runs_on, path, is_compiled });
    }
}

fn path(invocation: &Invocation, word: &str) -> PathBuf {
    without_dots(&invocation.path(word))
}

fn last_part(address: &str) -> &str {
    address.rsplit('/').next().unwrap_or(address)
}

fn input_files<'a>(invocation: &Invocation<'a>) -> impl Iterator<Item = &'a str> {
    let reads = invocation.command.redirects.iter().filter(|it| it.kind == RedirectKind::Read);
    reads.map(|redirect| redirect.path.as_str())
}

fn saved_files(invocation: &Invocation) -> Vec<String> {
    let (named, folder, keeps_names) = match invocation.program {
        "curl" => ("o|output", "output-dir", invocation.has("-O|--remote-name|--remote-name-all")),
        "wget" => {
            ("O|output-document", "P|directory-prefix", !invocation.has("-O|--output-document"))
        }
        "aria2c" => ("o|out", "d|dir", !invocation.has("-o|--out")),
        "tee" => return invocation.operands().map(str::to_owned).collect(),
        _ => ("o|output", "", invocation.has("-d|--download")),
    };
    let addresses = invocation.operands().filter(|_| keeps_names);
    let remote_names = addresses.filter_map(|it| it.split(['?', '#']).next()).map(last_part);
    let folder = invocation.values(folder).last().unwrap_or_default();
    let in_folder = |name: &str| Path::new(folder).join(name).to_string_lossy().into_owned();
    let names = invocation.values(named).chain(remote_names).filter(|it| !matches!(*it, "" | "-"));
    let outputs = invocation.command.redirects.iter().filter(|it| it.kind != RedirectKind::Read);
    names.map(in_folder).chain(outputs.map(|redirect| redirect.path.clone())).collect()
}
