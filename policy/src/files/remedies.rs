//! Chooses the grant for a refused change: narrow, and enough for the calls that the refusal hid.
//!
//! These may walk a tree, so they belong on a worker.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::{FileKind, Operation, StepId, Target, text};

use super::allowances::{self, Pattern};
use super::boundaries::{Access, Permission};
use super::catalogue as rules;
use super::delta::Caller;
use super::guard::Guard;
use super::paths::{self, is_under};
use super::preflight::Next;
use super::roles::{Process, Role};
use super::{Place, names};
use crate::{About, Bounds, Finding, Grant};

const MAX_WALKED: usize = 100_000;
const MAX_GRANTS_A_TREE: usize = 32;
const MAX_NAMED_LOSSES: usize = 4;
/// Past this many files, or this size, being tracked is taken to mean that git has the content.
const MAX_COMPARED: (usize, u64) = (500, 4 << 20);
/// What follows a file's name in the name of its lock, its journal or its next version.
const SIDE_ENDINGS: &[&str] =
    &[".lock", ".tmp*", ".temp*", ".new", ".part", ".sw*", "~", "-journal", "-wal", "-shm"];
/// System folders where a job keeps data, which takes no system-wide install.
const SYSTEM_DATA: &[&str] = &["/var/log", "/var/backups", "/var/www", "/opt"];
/// What an install under `~/.local` fills in turn.
const USER_INSTALL: &[&str] = &["lib", "bin", "include", "share/man"];
/// The same for a package manager. To reinstall, pip moves `bin` aside as `~in`.
const USER_PACKAGES: &[&str] = &["lib", "bin", "~*"];

/// The refused call, and what is known of the process that made it.
#[derive(Clone, Copy)]
pub struct Refusal<'a> {
    pub caller: Caller,
    /// The paths that the process's command line names.
    pub named: &'a [PathBuf],
    pub bounds: &'a Bounds,
    pub host: &'a dyn Host,
}

impl Guard {
    /// `None` where nothing should allow it, or only a grant that is too wide to propose.
    pub fn remedy(
        &self,
        finding: &Finding,
        operation: &Operation,
        refusal: Refusal<'_>,
    ) -> Option<Grant> {
        let mut grants = Vec::new();
        if let (Operation::Remove { target }, About::Removal(_)) = (operation, &finding.about)
            && finding.rule_id != rules::TOO_LARGE.id
        {
            return self.remedy_for_removal(target, finding, refusal);
        }
        for (target, access) in ends(operation) {
            if let Some(refused) = self.refusal_of(target, access, refusal) {
                grants.push(self.remedy_for_end(&refused, target, access, refusal)?);
            }
        }
        match (&finding.remedy, operation.target()) {
            _ if !grants.is_empty() => Some(Grant::all(grants)),
            (Some(Grant::Delete(_)), Some(target)) => {
                self.remedy_for_removal(target, finding, refusal)
            }
            (_, Some(Target { via_symlink: Some(symlink), .. })) if is_liftable(finding) => {
                Some(Grant::File(literal(symlink)))
            }
            (remedy, _) => remedy.clone(),
        }
    }

    /// All that removing `top`, with whatever lies in it, would take.
    pub fn remedy_for_tree(&self, top: &Path, refusal: Refusal<'_>) -> Option<Grant> {
        let top = &paths::real_entry(refusal.host, top);
        let own_git = self.places().workspace.join(".git");
        let is_plain_workspace = *top == self.places().workspace
            && self.places().home.as_ref().is_none_or(|home| !is_under(home, top))
            && refusal.host.facts(&own_git).is_none();
        if refusal.bounds.is_too_wide(top) && !is_plain_workspace {
            return None;
        }
        let (mut grants, mut walked) = (vec![Grant::Delete(literal(top))], 0);
        let is_folder = paths::is(refusal.host, top, FileKind::Directory);
        let is_final = self
            .walk(top, false, refusal.host, |classifier, subject, _| {
                let path = subject.path;
                walked += 1;
                let permission =
                    self.boundaries.check(classifier, subject, Access::Remove, Process::default());
                let Permission::Refused(finding) = permission else {
                    return if walked < MAX_WALKED { Next::Descend } else { Next::Yield(false) };
                };
                let is_outside =
                    [rules::OUTSIDE_ROOTS.id, rules::SYSTEM.id].contains(&&*finding.rule_id);
                let grant = match finding.remedy.clone() {
                    None => return Next::Yield(true),
                    // A job that clears a folder is about to fill it.
                    _ if is_outside => is_folder.then(|| Grant::Write(literal(top))),
                    _ if finding.rule_id == rules::SECRET_FILE.id => {
                        Some(Grant::Delete(literal(path)))
                    }
                    _ if subject
                        .in_git
                        .is_some_and(|(it, _)| it != own_git && is_under(it, top)) =>
                    {
                        None
                    }
                    _ if is_liftable(&finding) => {
                        grants.push(Grant::File(literal(path)));
                        return if grants.len() < MAX_GRANTS_A_TREE {
                            Next::Skip
                        } else {
                            Next::Yield(false)
                        };
                    }
                    other => other,
                };
                grants.extend(
                    grant.filter(|it| !grants.contains(it) && grants.len() < MAX_GRANTS_A_TREE),
                );
                if walked < MAX_WALKED { Next::Descend } else { Next::Yield(false) }
            })
            .next();
        (is_final != Some(true)).then(|| Grant::all(grants))
    }

    /// Lets through what a person has approved, and lifts the halt that the refusal put on its step.
    pub fn approve(&self, grant: &Grant, step: StepId, host: &dyn Host) {
        self.places().allowances.approve(grant, step, host);
        let mut state = self.state();
        state.put_back.lift(step);
        state.losses.forgive(|path| self.boundaries.may_delete(path));
    }

    pub fn end_approvals(&self, step: StepId) {
        self.places().allowances.step_ended(step);
    }

    /// What of the user's a yes to `grant` puts at stake. `gone` holds the files that the step has
    /// removed already, with their sizes.
    pub fn stake(&self, grant: &Grant, gone: &[(PathBuf, u64)], host: &dyn Host) -> Option<String> {
        let (mut files, mut walked) = (gone.to_vec(), 0);
        let is_at_stake = |it: &&Grant| matches!(it, Grant::Delete(_) | Grant::File(_));
        for path in grant.parts().iter().filter(is_at_stake).filter_map(Grant::path) {
            let pattern = Pattern::new(path.to_owned(), host);
            self.walk(pattern.base(), false, host, |_, subject, facts| {
                walked += 1;
                let is_named = pattern.top_of(subject.path).is_some();
                if is_named && !subject.is_folder && !subject.is_own {
                    files.push((subject.path.to_owned(), facts.size));
                }
                match walked {
                    MAX_WALKED.. => Next::Yield(()),
                    _ if is_named || subject.path == pattern.base() => Next::Descend,
                    _ => Next::Skip,
                }
            })
            .next();
        }
        files.sort();
        files.dedup_by(|one, other| one.0 == other.0);
        let git_has = |index: usize, path: &Path, size: u64| {
            let Some(work_tree) = host.work_tree_of(path).or(None) else { return false };
            let is_compared =
                index < MAX_COMPARED.0 && size < MAX_COMPARED.1 && host.facts(path).is_some();
            host.tracks(work_tree, path).or(false)
                && (!is_compared || host.has_content_of(work_tree, path).or(false))
        };
        let (kept, only_here): (Vec<_>, Vec<_>) = files
            .iter()
            .enumerate()
            .partition(|(index, (path, size))| git_has(*index, path, *size));
        let named = only_here.iter().chain(&kept).take(MAX_NAMED_LOSSES);
        let mut names: Vec<_> = named.map(|(_, (path, _))| self.boundaries.name(path)).collect();
        names.extend((files.len() > names.len()).then(|| "…".to_owned()));
        let in_git = match kept.len() {
            0 => "none".to_owned(),
            count if count == files.len() => "all".to_owned(),
            count => count.to_string(),
        };
        let at_least = if walked >= MAX_WALKED { "at least " } else { "" };
        let (count, size) =
            (text::count(files.len(), "file"), text::size(files.iter().map(|it| it.1).sum()));
        (!files.is_empty())
            .then(|| format!("{at_least}{count}, {size} ({}); git has {in_git}", names.join(", ")))
    }

    fn refusal_of(&self, target: &Target, access: Access, refusal: Refusal<'_>) -> Option<Finding> {
        let (state, caller) = (self.state(), refusal.caller);
        let classifier = self.classifier(&state, refusal.host);
        let is_folder = is_folder(target, access);
        let subject = classifier.subject(&target.path, target.facts, is_folder, caller.is_agent);
        match self.boundaries.check(
            classifier,
            &subject,
            access,
            state.processes.get(caller.process),
        ) {
            Permission::Refused(finding) => Some(*finding),
            Permission::Open | Permission::BeyondSandbox => None,
        }
    }

    fn remedy_for_end(
        &self,
        refused: &Finding,
        target: &Target,
        access: Access,
        refusal: Refusal<'_>,
    ) -> Option<Grant> {
        let (path, bounds) = (target.path.as_path(), refusal.bounds);
        let (folder, places) = (path.parent()?, self.places());
        let file = || {
            let file = if target.facts.is_none() { saved_file(path, refusal) } else { None };
            let file = file.as_deref().unwrap_or(path);
            (!bounds.is_too_wide(file)).then(|| Grant::File(literal(file)))
        };
        if is_liftable(refused) {
            return file();
        }
        let installs =
            self.state().processes.get(refusal.caller.process).role == Role::PackageManager;
        let is_data = !installs && SYSTEM_DATA.iter().any(|top| path.starts_with(top));
        if refused.rule_id != rules::OUTSIDE_ROOTS.id
            && !(refused.rule_id == rules::SYSTEM.id && is_data)
        {
            return refused.remedy.clone();
        }
        if let Some(prefix) = places.home.as_ref().map(|home| home.join(".local"))
            && (path == prefix
                || ["lib", "include"].iter().any(|it| is_under(path, &prefix.join(it))))
        {
            let folders = if installs { USER_PACKAGES } else { USER_INSTALL };
            return Some(Grant::All(
                folders.iter().map(|it| Grant::Write(prefix.join(it))).collect(),
            ));
        }
        let is_special = target.facts.is_some_and(|it| {
            ![FileKind::File, FileKind::Directory, FileKind::Symlink].contains(&it.kind)
        });
        let is_in_place = matches!(access, Access::Write(_) | Access::SetAttribute);
        if access == Access::Create(FileKind::Directory)
            || is_special
            || places.locate(path).place == Place::Device
        {
            (!bounds.is_too_wide(path)).then(|| Grant::Write(literal(path)))
        } else if bounds.is_too_wide(folder)
            || (is_in_place && path.extension() != Some("log".as_ref()))
        {
            file()
        } else {
            Some(Grant::Write(literal(folder)))
        }
    }

    fn remedy_for_removal(
        &self,
        target: &Target,
        finding: &Finding,
        refusal: Refusal<'_>,
    ) -> Option<Grant> {
        let (Refusal { caller, bounds, host, .. }, path) = (refusal, target.path.as_path());
        let is_folder = target.is(FileKind::Directory);
        let is_around = |top: &&PathBuf| is_under(path, top) && !bounds.is_too_wide(top);
        let length = |top: &&PathBuf| top.as_os_str().len();
        // A program that removes a tree holds its top open, or else was given it by name.
        let open = host.open_paths(caller.process).or(Vec::new());
        let walked = open.iter().filter(is_around).min_by_key(length);
        let known = walked.or_else(|| refusal.named.iter().filter(is_around).max_by_key(length));
        let mut top = known.map_or(path, PathBuf::as_path).to_owned();
        // One that empties a folder entry by entry shows it by what else it has removed.
        let inside = top.join("*");
        let common = self.state().losses.common_folder(caller.step, &inside).to_owned();
        if !bounds.is_too_wide(&common) {
            top = common;
        }
        if top != path || is_folder {
            return self.remedy_for_tree(&top, refusal);
        }
        let folder = path.parent()?;
        match self.refusal_of(target, Access::Remove, refusal) {
            Some(refused) if refused.rule_id == rules::SECRET_FILE.id => {
                Some(Grant::Delete(literal(path)))
            }
            Some(refused) => {
                match self.remedy_for_end(&refused, target, Access::Remove, refusal)? {
                    // Once the folder is open, the limit on lost files would be next.
                    root @ Grant::Write(_) => {
                        Some(Grant::All(vec![root, Grant::Delete(literal(path))]))
                    }
                    other => Some(other),
                }
            }
            None if finding.rule_id != rules::DELETE_MANY.id => Some(Grant::Delete(literal(path))),
            None if !bounds.is_too_wide(folder) => self.remedy_for_tree(folder, refusal),
            None => {
                let name = path.file_name()?.to_string_lossy();
                let glob = match (name.find(|it: char| it.is_ascii_digit()), path.extension()) {
                    (Some(at @ 1..), _) => format!("{}*", globset::escape(&name[..at])),
                    (_, Some(end)) => format!("*.{}", globset::escape(&end.to_string_lossy())),
                    _ => return Some(Grant::Delete(literal(path))),
                };
                Some(Grant::Delete(folder.join(glob)))
            }
        }
    }
}

/// Whether `--allow-file` lifts the rule.
fn is_liftable(finding: &Finding) -> bool {
    finding.rule_id == rules::OUT_OF_SCOPE.id
        || allowances::LIFTED.iter().any(|rule| rule.id == finding.rule_id)
}

fn is_folder(target: &Target, access: Access) -> bool {
    target.is(FileKind::Directory) || access == Access::Create(FileKind::Directory)
}

fn ends(operation: &Operation) -> Vec<(&Target, Access)> {
    match operation {
        Operation::Create { target, kind } => vec![(target, Access::Create(*kind))],
        Operation::Write { target, mode } => vec![(target, Access::Write(*mode))],
        Operation::Remove { target } => vec![(target, Access::Remove)],
        Operation::SetAttribute { target, .. } => vec![(target, Access::SetAttribute)],
        Operation::Rename { from, to, .. } => {
            let from_lock = from.path.extension().is_some_and(|end| end == "lock");
            vec![(from, Access::MoveAway), (to, Access::Replace { from_lock })]
        }
        Operation::Link { from, to } => {
            vec![(from, Access::LinkFrom), (to, Access::Create(FileKind::File))]
        }
        _ => Vec::new(),
    }
}

/// The file that the new file at `path` is a step in saving.
fn saved_file(path: &Path, refusal: Refusal<'_>) -> Option<PathBuf> {
    let name = path.file_name()?;
    let beside = |stem: &[u8]| path.with_file_name(OsStr::from_bytes(stem));
    let has_side_ending = |stem: &&[u8]| {
        let ending = name.as_bytes().strip_prefix(*stem).map(OsStr::from_bytes);
        ending.is_some_and(|ending| names::matches_any(SIDE_ENDINGS, ending))
    };
    if let Some(stem) = allowances::stems(name).find(has_side_ending) {
        return Some(beside(stem));
    }
    let is_sibling =
        |it: &PathBuf| it.parent() == path.parent() && paths::is(refusal.host, it, FileKind::File);
    if !names::matches_any(allowances::SCRATCH_NAMES, name) {
        return None;
    }
    // `sed -i` names its copy at random, and has the file open meanwhile.
    let open = refusal.host.open_paths(refusal.caller.process).or(Vec::new());
    let by_name = allowances::stems(name).map(beside);
    by_name.chain(open).chain(refusal.named.iter().cloned()).find(is_sibling)
}

/// A `*` in a name that the agent chose must not make a glob of the grant.
fn literal(path: &Path) -> PathBuf {
    match path.to_str().filter(|it| it.contains('*')) {
        Some(text) => globset::escape(text).into(),
        None => path.to_owned(),
    }
}
