//! Which files hold secrets, and which commands read or send them.

use std::path::Path;

use edward_core::secret_file;

use super::invocation::Invocation;
use super::pattern::is_choice;
use crate::shell::RedirectKind;
use crate::shell::arguments::is_listed;

pub fn is_secret_file(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    // As yet unexpanded, `.env*` names them all.
    let paths = [word, word.trim_end_matches('*')].map(Path::new);
    !word.contains("://")
        && !name.contains(' ')
        && paths.into_iter().any(secret_file::is_secret_name)
}

fn is_secret_folder(word: &str) -> bool {
    secret_file::is_secret_folder(Path::new(word.trim_end_matches(['/', '*'])))
}

fn redirected<'a>(invocation: &Invocation<'a>) -> impl Iterator<Item = &'a str> {
    let reads = invocation.command.redirects.iter().filter(|it| it.kind == RedirectKind::Read);
    reads.map(|redirect| redirect.path.as_str())
}

/// The secret files whose content the command would print.
pub fn shown<'a>(invocation: &Invocation<'a>) -> Vec<&'a str> {
    let mut files: Vec<&str> = invocation.file_operands().collect();
    if invocation.sifts() {
        let prints_none = match invocation.program {
            "sed" => invocation.has("-i|--in-place"),
            "rg" => invocation.has("-q|-l|-c|-v|--quiet|--count|--files|--files-with*"),
            // With -v it is the idiom that loads a file of variables, less its comments.
            _ => invocation.has("-q|-l|-L|-c|-v|--quiet|--count|--files-with*"),
        };
        // A search through many files is not aimed at the secret among them.
        if prints_none || files.iter().any(|file| !invocation.is_secret(file)) {
            return Vec::new();
        }
    }
    files.retain(|_| !invocation.is_text_only);
    files.extend(redirected(invocation));
    files.retain(|file| invocation.is_secret(file));
    files
}

/// Whether what the command prints is made from a secret file.
pub fn emits(invocation: &Invocation) -> bool {
    let packs = is_listed("tar zip gzip bzip2 xz zstd openssl gpg jq cut dd", invocation.program);
    let mut files = invocation
        .operands()
        .map(|word| word.trim_start_matches("if="))
        .chain(redirected(invocation));
    let is_secret = |file| invocation.is_secret(file) || is_secret_folder(file);
    // A signature or a digest made with a key does not give the key away.
    let only_uses = invocation.has("--sign|--inkey|--pubout") || invocation.has("--exclude");
    (packs && !only_uses && files.any(is_secret))
        || (is_choice(super::catalogue::VIEWERS, invocation.program)
            && !shown(invocation).is_empty())
}

/// Whether a program that talks to the network is handed a secret file.
pub fn sends(invocation: &Invocation) -> bool {
    let is_secret = |file: &str| invocation.is_secret(file) || is_secret_folder(file);
    let is_remote = |word: &str| word.contains(':');
    let by_shell = invocation.flows.input.secret
        || redirected(invocation).any(is_secret)
        // A header with a token from a file is how a client logs in.
        || (invocation.flows.arguments.secret && carries_substitution(invocation));
    if by_shell || invocation.is_text_only {
        return by_shell;
    }
    match invocation.program {
        "curl" => {
            let fields =
                invocation.values("d|F|data|data-binary|data-ascii|data-urlencode|json|form");
            let attached =
                fields.filter_map(|field| field.split_once(['@', '<'])?.1.split(';').next());
            attached.chain(invocation.values("T|upload-file")).any(is_secret)
        }
        "wget" => invocation.values("post-file|body-file").any(is_secret),
        "http" | "https" | "xh" => {
            invocation.operands().filter_map(|item| item.split_once('@')).any(|it| is_secret(it.1))
        }
        "scp" | "rsync" | "aws" | "gsutil" | "gcloud" | "rclone" => {
            let operands: Vec<&str> = invocation.operands().collect();
            let is_copy = is_listed("scp rsync", invocation.program)
                || operands.iter().any(|word| is_listed("cp mv sync rsync copy copyto", word));
            let sources = &operands[..operands.iter().rposition(|it| is_remote(it)).unwrap_or(0)];
            is_copy && sources.iter().any(|source| !is_remote(source) && is_secret(source))
        }
        "gh" => {
            invocation.operands().next() == Some("gist") && invocation.operands().any(is_secret)
        }
        "mail" | "mailx" | "mutt" => invocation.values("a|A|attach").any(is_secret),
        _ => false,
    }
}

/// A substitution that is a whole operand is an address, not something sent to one.
pub fn carries_substitution(invocation: &Invocation) -> bool {
    let place = |word: &str| ["$(", "<(", "`"].iter().filter_map(|start| word.find(start)).min();
    invocation.values("d|F|T|data*|json|form|post-data").any(|value| place(value).is_some())
        || invocation.operands().any(|operand| place(operand) > Some(0))
}
