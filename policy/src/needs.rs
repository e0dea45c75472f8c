//! All that some runs were refused, as few grants that will hold on later nights too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use edward_core::secret_file::is_secret_name;
use regex::Regex;

use crate::Grant;

const MAX_GRANTS: usize = 512;
/// Folders that many programs share, so that none should get all of one.
const SHARED_IN_HOME: &[&str] = &[".config", ".local", ".local/share", ".local/state"];
const SHARED: &[&str] = &["/var/tmp", "/dev/shm", "/var/log", "/var/backups", "/var/www"];

/// A date with its time, a process id or a count of seconds, a hash, or a temporary name's end.
static CHANGING: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        r"(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_.T:]?\d+)*Z?",
        r"\d\d[-_.]\d\d[-_.]20\d\d(?:[-_.T:]?\d+)*|20\d\d[-_][01W]\d+",
        r"\b[0-9a-f]*(?:\d[a-f]+\d|[a-f]\d+[a-f])[0-9a-f]{4,}\b|\d{5,}",
        r"(?:^\.?tmp\.?|\.tmp\.?|^sed)(\w{6,10})$",
        r"[-_.]([[:alnum:]]*(?:[A-Z]\d|\d[A-Z]|[a-z][A-Z]{2}|[A-Z][a-z][A-Z])[[:alnum:]]*)$",
    ];
    Regex::new(&format!("(?-u){}", kinds.join("|"))).expect("the pattern is valid")
});

/// `name` as a glob that tomorrow's will match too, if it has a dated or random part.
fn undated(name: &str, escape: fn(&str) -> String) -> Option<String> {
    let parts = CHANGING.captures_iter(name).filter_map(|it| it.iter().flatten().last());
    let parts: Vec<_> = parts.filter(|part| part.len() >= 5).collect();
    let (start, end) = (&name[..parts.first()?.start()], &name[parts.last()?.end()..]);
    let is_number = parts[0].as_str().bytes().take(2).all(|byte| byte.is_ascii_digit())
        && !parts[0].as_str().contains(|it: char| it.is_ascii_lowercase());
    match start.trim_matches('.') {
        // A bare `*` would name everything beside it.
        "" if is_number => Some(format!("{start}[0-9]*{}", escape(end))),
        "" if end.is_empty() => None,
        _ => Some(format!("{}*{}", escape(start), escape(end))),
    }
}

/// Tells the folders that are too wide for a hint to name.
#[derive(Clone, Debug, Default)]
pub struct Bounds(Vec<PathBuf>);

impl Bounds {
    pub fn new(workspace: &Path, home: Option<&Path>, temporary: &[PathBuf]) -> Self {
        let in_home = home.iter().flat_map(|home| SHARED_IN_HOME.iter().map(|it| home.join(it)));
        let others = SHARED.iter().map(PathBuf::from).chain(temporary.iter().cloned());
        Self(in_home.chain(others).chain([workspace.join(".git")]).collect())
    }

    pub fn is_too_wide(&self, path: &Path) -> bool {
        path.iter().count() <= 2 || self.0.iter().any(|bound| bound.starts_with(path))
    }

    /// The grant, with a glob or the folder above in place of each name that changes by the night.
    pub fn lasting(&self, grant: &Grant) -> Grant {
        match (grant, grant.path()) {
            (Grant::All(parts), _) => Grant::all(parts.iter().map(|it| self.lasting(it)).collect()),
            (Grant::Command(command), _) => {
                // Only a date is sure to change, and a wildcard must not stand for a whole word.
                let word = |word: &str| {
                    let is_dated = word.contains("20") && !word.contains(['\'', '"']);
                    let glob =
                        undated(word, str::to_owned).filter(|it| is_dated && !it.contains('['));
                    glob.filter(|it| !it.starts_with('*')).unwrap_or_else(|| word.to_owned())
                };
                Grant::Command(command.split(' ').map(word).collect::<Vec<_>>().join(" "))
            }
            (_, Some(path)) => grant.at(self.lasting_path(path, matches!(grant, Grant::Write(_)))),
            (_, None) => grant.clone(),
        }
    }

    fn lasting_path(&self, path: &Path, prefers_folder: bool) -> PathBuf {
        let mut lasting = PathBuf::new();
        for name in path {
            let plain = name.to_str().filter(|it| !it.contains('*'));
            let changing = plain.filter(|_| !self.is_too_wide(&lasting.join(name)));
            match changing.and_then(|name| undated(name, globset::escape)) {
                Some(_) if prefers_folder && !self.is_too_wide(&lasting) => break,
                Some(glob) => lasting.push(glob),
                None => lasting.push(name),
            }
        }
        lasting
    }
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    bounds: Bounds,
    grants: BTreeSet<Grant>,
}

impl Needs {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, grants: BTreeSet::new() }
    }

    pub fn add(&mut self, grant: &Grant) {
        for part in grant.parts() {
            if self.covering(part).is_some()
                || part.path().is_some_and(|it| self.bounds.is_too_wide(it))
            {
                continue;
            }
            if self.grants.len() == MAX_GRANTS {
                self.grants = self.condensed(2).into_iter().take(MAX_GRANTS / 2).collect();
            }
            self.grants.insert(part.clone());
        }
    }

    /// The need that makes `grant` needless.
    pub fn covering(&self, grant: &Grant) -> Option<&Grant> {
        self.grants.get(grant).or_else(|| around(grant, &self.grants))
    }

    /// The narrower needs that `grant`, one of [`Self::condensed`], is a folder around.
    pub fn inside<'a>(&'a self, grant: &'a Grant) -> impl Iterator<Item = &'a Path> {
        self.grants.iter().filter_map(move |need| {
            let mut folders = need.path()?.ancestors().skip(1);
            folders.any(|folder| need.at(folder.to_owned()) == *grant).then(|| need.path())?
        })
    }

    /// Where more than `max_siblings` paths lie side by side, a glob or their folder stands for them.
    pub fn condensed(&self, max_siblings: usize) -> Vec<Grant> {
        let mut grants: BTreeSet<_> =
            self.grants.iter().map(|it| self.bounds.lasting(it)).collect();
        // `run-41` and `run-42` foretell `run-43`.
        grants = merge(grants, 1, |grant, path| {
            let name =
                path.file_name()?.to_str().filter(|it| !it.contains(['*', '[', '{', '?']))?;
            let start = &name[..name.find(|it: char| it.is_ascii_digit())?];
            let end = name.rsplit(|it: char| it.is_ascii_digit()).next()?;
            Some(grant.at(path.with_file_name(format!("{start}[0-9]*{end}"))))
        });
        loop {
            let count = grants.len();
            grants = merge(grants, max_siblings, |grant, path| {
                let folder = path.parent()?;
                match self.bounds.is_too_wide(folder) || matches!(grant, Grant::File(_)) {
                    true => {
                        Some(grant.at(folder.join(format!("*.{}", path.extension()?.to_str()?))))
                    }
                    false => Some(grant.at(folder.to_owned())),
                }
            });
            if grants.len() == count {
                return grants.iter().filter(|it| around(it, &grants).is_none()).cloned().collect();
            }
        }
    }
}

fn around<'a>(grant: &Grant, grants: &'a BTreeSet<Grant>) -> Option<&'a Grant> {
    // Leave to remove a folder does not reach a secret file in it.
    let path =
        grant.path().filter(|it| !matches!(grant, Grant::Delete(_)) || !is_secret_name(it))?;
    path.ancestors().skip(1).find_map(|above| grants.get(&grant.at(above.to_owned())))
}

/// Replaces each group of more than `max` grants that have the same `wider` one.
fn merge(
    grants: BTreeSet<Grant>,
    max: usize,
    wider: impl Fn(&Grant, &Path) -> Option<Grant>,
) -> BTreeSet<Grant> {
    let mut groups = BTreeMap::<Option<Grant>, Vec<Grant>>::new();
    for grant in grants {
        let path = grant.path().filter(|path| !is_secret_name(path));
        groups.entry(path.and_then(|path| wider(&grant, path))).or_default().push(grant);
    }
    let merged = groups.into_iter().flat_map(|(wider, members)| match wider {
        Some(wider) if members.len() > max => vec![wider],
        _ => members,
    });
    merged.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_outlast_the_night_and_stay_narrow() {
        for (refused, expected) in [
            (
                "--allow-delete /p/w/out/report-2026-03-01.csv",
                "--allow-delete /p/w/out/report-*.csv",
            ),
            ("--allow-delete /p/w/20260301T0200Z", "--allow-delete /p/w/[0-9]*"),
            ("--allow-delete /tmp/job.aB3xYz", "--allow-delete /tmp/job.*"),
            ("--allow-delete /p/w/build-3f9a2c1", "--allow-delete /p/w/build-*"),
            ("--allow-write /u/h/logs/2026-03-01/a", "--allow-write /u/h/logs"),
            ("--allow-write /u/h/dump-1772330400", "--allow-write /u/h/dump-*"),
            ("--allow-delete /p/w/r-1 --allow-delete /p/w/r-2", "--allow-delete /p/w/r-[0-9]*"),
            (
                "--allow-write /u/h/o/a --allow-write /u/h/o/b --allow-write /u/h/o/c",
                "--allow-write /u/h/o",
            ),
            ("--allow-write /u/h --allow-delete /tmp --allow-delete /p/w/.git", ""),
        ] {
            assert_eq!(condense(refused), expected);
        }
        for same in [
            "--allow-delete /p/w/data2024 --allow-delete /p/w/python3.11 --allow-delete /p/w/x86_64",
            "--allow-delete /p/w/a --allow-delete /p/w/a/.env --allow-delete /p/w/my-BigData",
        ] {
            assert_eq!(condense(same), same);
        }
    }

    fn condense(flags: &str) -> String {
        let mut needs = Needs::new(Bounds::new("/p/w".as_ref(), Some("/u/h".as_ref()), &[]));
        needs.add(&Grant::All(Grant::from_arguments(flags.split(' ').map(str::to_owned))));
        Grant::All(needs.condensed(2)).arguments().join(" ".as_ref()).into_string().unwrap()
    }
}
