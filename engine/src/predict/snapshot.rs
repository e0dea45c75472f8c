//! The files as they are before a text runs.

use std::path::{Component, Path, PathBuf};

use edward_core::host::Host;
use globset::Glob;

use super::{FileAction, Scene};

/// What the text itself makes is not there yet, so it is free to remove, as a run's own files are.
pub struct Snapshot<'a> {
    host: &'a dyn Host,
    directory: PathBuf,
    home: Option<PathBuf>,
    /// The text moves or links something here, so the host cannot tell what is at stake there.
    changed: Vec<PathBuf>,
    made: Vec<PathBuf>,
}

impl<'a> Snapshot<'a> {
    /// `directory` is where the text starts.
    pub fn new(host: &'a dyn Host, directory: PathBuf, home: Option<PathBuf>) -> Self {
        Self { host, directory, home, changed: Vec::new(), made: Vec::new() }
    }

    fn absolute(&self, word: &Path) -> Option<PathBuf> {
        let mut whole = self.directory.clone();
        for (at, part) in word.components().enumerate() {
            match part.as_os_str().to_string_lossy().as_ref() {
                "~" | "$HOME" | "${HOME}" if at == 0 => whole.clone_from(self.home.as_ref()?),
                name if name.contains(['$', '`', '{']) || name.starts_with('~') => return None,
                _ => whole.push(part),
            }
        }
        // `rm -r link/` removes what the link leads to.
        let is_followed = word.to_string_lossy().trim_end_matches('.').ends_with('/');
        Some(if is_followed { self.host.real_path(&whole) } else { whole })
    }
}

impl Scene for Snapshot<'_> {
    fn host(&self) -> &dyn Host {
        self.host
    }

    fn expand(&self, word: &Path) -> Option<Vec<PathBuf>> {
        let paths = glob_matches(&self.absolute(word)?, self.host)?;
        let is_changed = |path: &PathBuf| {
            let path = self.host.real_path(path);
            self.changed.iter().any(|it| it.starts_with(&path) || path.starts_with(it))
        };
        (self.changed.is_empty() || !paths.iter().any(is_changed)).then_some(paths)
    }

    fn is_missing(&self, path: &Path) -> bool {
        self.host.facts(path).is_none()
            && !self.made.iter().any(|made| made.starts_with(path) || path.starts_with(made))
    }

    fn apply(&mut self, action: &FileAction) {
        if let FileAction::MakeFolder(word) | FileAction::Touch(word) | FileAction::Write(word, _) =
            action
        {
            self.made.extend(self.absolute(word));
        }
        if let FileAction::Move { to, .. } | FileAction::Alias(to) = action {
            // Where it goes is not known, so it may be anywhere.
            let to = self.absolute(to).map_or_else(|| "/".into(), |to| self.host.real_path(&to));
            self.changed.push(to);
        }
    }
}

/// The paths that a shell would put in the place of an absolute pattern.
pub fn glob_matches(pattern: &Path, host: &dyn Host) -> Option<Vec<PathBuf>> {
    let mut found = vec![PathBuf::new()];
    for part in pattern.components() {
        let name = part.as_os_str().to_string_lossy();
        if !matches!(part, Component::Normal(_)) || !name.contains(['*', '?', '[']) {
            found.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let glob = Glob::new(&name).ok()?.compile_matcher();
        let is_match = |entry: &PathBuf| {
            entry.file_name().is_some_and(|entry| {
                glob.is_match(entry)
                    && (name.starts_with('.') || !entry.as_encoded_bytes().starts_with(b"."))
            })
        };
        let mut next = Vec::new();
        for folder in &found {
            let entries = host.list(folder).known()?.into_iter().map(|(path, _)| path);
            let matches: Vec<_> = entries.filter(is_match).collect();
            // The shell leaves a pattern that matches nothing as it is.
            next.extend(matches.is_empty().then(|| folder.join(part)).into_iter().chain(matches));
        }
        found = next;
    }
    Some(found)
}
