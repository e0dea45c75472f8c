//! Catches entries of the policy's lists that would load and then match nothing, or everything.

use std::path::{Path, PathBuf};

use super::document::Document;
use crate::files::glob_error;
use crate::rules::Invalid;

type Check = fn(&str) -> Option<&'static str>;

/// Trims the entries, and fails on the first that cannot mean what its writer meant.
pub fn tidy(document: &mut Document) -> Result<(), Invalid> {
    let Document { allow, deny, files, rules, allowed_paths, .. } = document;
    for globs in [&mut allow.paths, &mut deny.paths, &mut files.protected] {
        tidy_each(globs, glob_fault)?;
    }
    // edward writes these from real commands, so only their blanks are tidied.
    tidy_each(&mut allow.exact_commands, |_| None)?;
    let patterns = rules.iter_mut().map(|rule| &mut rule.commands);
    for commands in patterns.chain([&mut allow.commands, &mut deny.commands]) {
        tidy_each(commands, command_fault)?;
    }
    for names in [&mut files.regenerable, &mut files.extra_regenerable] {
        names.iter_mut().for_each(|name| name.truncate(name.trim_end_matches('/').len()));
        tidy_each(names, name_fault)?;
    }
    let lists =
        [allowed_paths, &mut files.write_roots, &mut files.allow_delete, &mut files.allow_files];
    for path in lists.into_iter().chain([&mut files.hidden]).flatten() {
        let written = path.to_string_lossy().into_owned();
        let folder = written.trim().trim_end_matches("/**");
        check(folder, path_fault)?;
        *path = folder.into();
        glob_error(path).map_or(Ok(()), |cause| Err(Invalid::new(&written, cause)))?;
    }
    let of_rules = rules.iter().flat_map(|rule| rule.regex.iter().chain(&rule.phrase));
    let mut regexes = of_rules.chain(&allow.regexes).chain(&deny.regexes);
    regexes.try_for_each(|regex| check(regex, |_| None))
}

fn tidy_each(entries: &mut [String], fault: Check) -> Result<(), Invalid> {
    entries.iter_mut().try_for_each(|entry| {
        *entry = entry.trim().to_owned();
        check(entry, fault)
    })
}

fn check(entry: &str, fault: Check) -> Result<(), Invalid> {
    if entry.trim().is_empty() {
        return Err(Invalid::new(entry, "a list has an empty entry; remove it".to_owned()));
    }
    let fault = if entry.contains(|it: char| it.is_control() && !it.is_whitespace()) {
        Some("holds a control character; write a backslash in single quotes, or double it")
    } else if entry.starts_with(['“', '”', '„', '‘', '’', '«']) {
        Some("is in typographic quotes; use straight ones")
    } else {
        fault(entry)
    };
    fault.map_or(Ok(()), |fault| Err(Invalid::new(entry, format!("`{entry}` {fault}"))))
}

const SEVERAL: &str = "looks like several entries; give each a line of its own, without commas";

fn command_fault(command: &str) -> Option<&'static str> {
    let has_word = |test: fn(&str) -> bool| command.split_whitespace().any(test);
    if has_word(|word| word.starts_with(['–', '—', '−'])) {
        Some("has a typographic dash; write options with - or --")
    } else if has_word(|word| word.ends_with(',')) && !command.contains(['"', '\'']) {
        Some(SEVERAL)
    } else if command.starts_with("$ ") || command.starts_with("Bash(") || command.ends_with(":*") {
        Some("is not a plain command; write only its first words, such as `git push`")
    } else {
        None
    }
}

fn glob_fault(glob: &str) -> Option<&'static str> {
    if glob.starts_with('!') {
        Some("is negated, which globs here cannot be; list what it should cover")
    } else if glob.trim_matches(['.', '/']).is_empty() || glob.split('/').any(|part| part == "..") {
        Some("would match nothing; write `**` for the whole workspace, or an absolute path")
    } else {
        spelling_fault(glob)
    }
}

fn path_fault(path: &str) -> Option<&'static str> {
    match path.starts_with('!') && path.contains('*') {
        true => Some("is negated, which globs here cannot be; list what it should cover"),
        false => spelling_fault(path),
    }
}

fn name_fault(name: &str) -> Option<&'static str> {
    name.contains('/').then_some("is a path, and this key takes the names of folders")
}

fn spelling_fault(path: &str) -> Option<&'static str> {
    if path.starts_with('$') || path.contains("${") {
        Some("has a variable, which is not expanded; use `~/` or write the path out")
    } else if path.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric)) {
        Some("has a backslash; part folders with `/`")
    } else if path.contains(", ") || path.ends_with(',') {
        Some(SEVERAL)
    } else {
        None
    }
}

/// Gives `/data` its meaning in `.gitignore`, the top of the workspace, beside its absolute one.
/// An absolute path also covers where its symlinks lead, since real paths are what is judged.
pub fn anchor(globs: &mut Vec<String>, workspace: &Path) {
    let escaped = |path: &Path| globset::escape(&path.to_string_lossy());
    let mut more = Vec::new();
    for glob in globs.iter() {
        let Some(relative) = glob.strip_prefix('/') else { continue };
        let first = relative.split('/').next().unwrap_or_default();
        if workspace.join(first).exists() || !Path::new("/").join(first).exists() {
            more.push(format!("{}/{relative}", escaped(workspace).trim_end_matches('/')));
        }
        let real =
            Path::new(glob).ancestors().find_map(|top| Some((top, top.canonicalize().ok()?)));
        if let Some((top, real)) = real.filter(|(top, real)| top != real) {
            let rest = glob.get(top.as_os_str().len()..).unwrap_or_default();
            more.push(format!("{}{rest}", escaped(&real)));
        }
    }
    globs.extend(more);
}

/// An allowance is never widened by a guess, so `/build` for the workspace's `build` is an error.
pub fn check_absolute(paths: &[PathBuf], workspace: &Path) -> Result<(), Invalid> {
    for path in paths.iter().filter(|path| !path.exists()) {
        if let Ok(relative) = path.strip_prefix("/")
            && workspace.join(relative).exists()
        {
            let (path, relative) = (path.to_string_lossy(), relative.display());
            let cause = format!("`{path}` does not exist; for the workspace's, write `{relative}`");
            return Err(Invalid::new(&path, cause));
        }
    }
    Ok(())
}
