//! Whether a file may be touched at all: write roots, scope and sensitive files.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::{FileKind, WriteMode, mask, secret_file, text};

use super::allowances::{Kind, LIFTED};
use super::catalogue::{self as rules, FileRule};
use super::classifier::{Classifier, Subject};
use super::paths::{self, is_under};
use super::places::{Place, Places};
use super::roles::{Process, Role};
use super::sensitive::{self, Sensitive};
use super::{gnupg, known, names};
use crate::{About, Finding, Grant};

/// What a repository cannot do without.
const GIT_CORE: &[&str] = &[
    "HEAD",
    "config",
    "index",
    "packed-refs",
    "shallow",
    "objects",
    "refs",
    "reftable",
    "logs",
    "modules",
    "worktrees",
    "lfs",
];
const GIT_SCRATCH: &[&str] = &["*.lock", "tmp_*", "*.tmp"];
const SAVE_SCRATCH: &[&str] = &[".*", "sed*", "*tmp*", "*~"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Create(FileKind),
    Write(WriteMode),
    Remove,
    MoveAway,
    /// A rename puts another file there. Git libraries commit a `.lock` file this way.
    Replace {
        from_lock: bool,
    },
    LinkFrom,
    SetAttribute,
}

impl Access {
    fn verb(self) -> &'static str {
        match self {
            Self::Create(_) => "creating",
            Self::Write(_) => "writing to",
            Self::Remove => "removing",
            Self::MoveAway => "moving",
            Self::Replace { .. } => "moving a file onto",
            Self::LinkFrom => "making a hard link to",
            Self::SetAttribute => "changing the attributes of",
        }
    }
}

#[derive(Debug)]
pub enum Permission {
    Open,
    /// Allowed, though the Landlock sandbox does not cover it.
    BeyondSandbox,
    Refused(Box<Finding>),
}

impl Permission {
    /// Turns a refusal into one that nobody is told of, since the caller does without.
    fn quietly(self) -> Self {
        match self {
            Self::Refused(finding) => {
                Self::Refused(Finding { about: About::OptionalCache, ..*finding }.into())
            }
            other => other,
        }
    }
}

#[derive(Debug)]
pub struct Boundaries {
    pub places: Places,
    pub sensitive: Sensitive,
    pub rules_off: Vec<&'static str>,
}

impl Boundaries {
    pub fn check(
        &self,
        classifier: Classifier<'_>,
        subject: &Subject<'_>,
        access: Access,
        process: Process,
    ) -> Permission {
        if self.adds_known_host(subject, access) {
            return self.open_or_beyond_sandbox(subject.path);
        }
        if self.places.gnupg.iter().any(|folder| gnupg::is_housekeeping(folder, subject, access)) {
            return self.open_or_beyond_sandbox(subject.path);
        }
        let guarding = self.guarding_rule(classifier, subject, access, process);
        let is_allowed = self.places.allowances.allows_file(subject, access);
        let holds = |rule: &&FileRule| self.is_on(rule) && !(is_allowed && LIFTED.contains(rule));
        if let Some(rule) = guarding.filter(holds) {
            return Permission::Refused(self.guarded_refusal(rule, subject, access).into());
        }
        if is_allowed && subject.located.place != Place::Device {
            return self.open_or_beyond_sandbox(subject.path);
        }
        if access != Access::LinkFrom {
            return self.check_roots(classifier, subject, access);
        }
        match (self.check_roots(classifier, subject, access), subject.located.place) {
            (_, place) if place != Place::Workspace && place < Place::System => Permission::Open,
            // A hard link only saves them a copy, as in a local clone.
            (permission, _) if matches!(process.role, Role::Git | Role::PackageManager) => {
                permission.quietly()
            }
            (permission, _) => permission,
        }
    }

    pub fn is_on(&self, rule: &FileRule) -> bool {
        !rule.can_be_off || !self.rules_off.contains(&rule.id)
    }

    pub fn may_delete(&self, path: &Path) -> bool {
        self.places.allow_delete.iter().any(|top| is_under(path, top))
            || self.places.allowances.top_of(&[Kind::Delete, Kind::File], path).is_some()
    }

    /// A path as the agent and the person know it.
    pub fn name(&self, path: &Path) -> String {
        let relative = paths::inside(path, &self.places.workspace);
        text::shell_word(relative.unwrap_or(path).as_os_str()).into_owned()
    }

    fn refusal(&self, rule: &'static FileRule, path: &Path, access: Access) -> Finding {
        let attempt = format!("{} {}, {}", access.verb(), self.name(path), rule.why);
        rule.finding(path, attempt)
    }

    /// With only its rule off, a removal would next meet the rules on deletion.
    fn guarded_refusal(
        &self,
        rule: &'static FileRule,
        subject: &Subject<'_>,
        access: Access,
    ) -> Finding {
        let refusal = self.refusal(rule, subject.path, access);
        let is_liftable = [&rules::GIT_DIRECTORY, &rules::SECRET_FILE].contains(&rule);
        if access != Access::Remove || !is_liftable {
            return refusal;
        }
        let whole = subject.in_git.map_or(subject.path, |(directory, _)| directory);
        Finding { remedy: Some(Grant::Delete(whole.to_owned())), ..refusal }
    }

    fn guarding_rule(
        &self,
        classifier: Classifier<'_>,
        subject: &Subject<'_>,
        access: Access,
        process: Process,
    ) -> Option<&'static FileRule> {
        let (&Subject { path, facts, located, .. }, role) = (subject, process.role);
        let is_device = facts.is_some_and(|facts| facts.kind == FileKind::BlockDevice)
            || matches!(access, Access::Create(FileKind::BlockDevice | FileKind::CharDevice));
        if is_device {
            return Some(&rules::DEVICE);
        }
        let listed = self.sensitive.at(path, located.place);
        if process.installs_hook(path) && listed.is_none_or(|rule| *rule == rules::GIT_HOOK) {
            return None;
        }
        if let Some((directory, rest)) = subject.in_git.filter(|_| listed.is_none()) {
            let rule = git_rule(subject, rest, access, role)?;
            let is_removable = access == Access::Remove && self.may_delete_repository(directory);
            let submodule: PathBuf = rest.iter().take(2).collect();
            let is_submodule = submodule.parent() == Some(Path::new("modules"));
            let is_nested = located.place != Place::GitDirectory
                && directory.parent() != Some(&self.places.workspace);
            let is_free = subject.is_disposable
                || subject.inherited.is_some()
                || (access == Access::Remove && subject.is_requested && is_nested)
                || is_removable
                || classifier.is_own_repository(directory)
                || (is_submodule && classifier.is_own_repository(&directory.join(submodule)));
            return (!is_free).then_some(rule);
        }
        let rule = listed.or_else(|| self.secret_rule(subject, access, classifier.host))?;
        let is_asked_for =
            access == Access::Remove && classifier.state.requests.names_exactly(path);
        let is_ordinary_work = match role {
            _ if *rule == rules::SECRET_FILE && (subject.inherited.is_some() || is_asked_for) => {
                true
            }
            Role::Git if located.place == Place::Workspace && !subject.is_disposable => {
                is_checkout(classifier, subject)
            }
            Role::Git | Role::PackageManager if *rule == rules::SECRET_FILE => {
                subject.is_disposable
            }
            // Packages bring their own units and profiles.
            Role::PackageManager => located.place == Place::System && *rule != rules::SUPERVISOR,
            _ => false,
        };
        (!is_ordinary_work).then_some(rule)
    }

    fn secret_rule(
        &self,
        subject: &Subject<'_>,
        access: Access,
        host: &dyn Host,
    ) -> Option<&'static FileRule> {
        let facts = subject.facts.filter(|_| !subject.is_own && !subject.is_folder)?;
        let is_in_users_place = matches!(
            subject.located.place,
            Place::Workspace | Place::Granted | Place::Temporary | Place::DeleteOnly
        );
        // One in a regenerable folder may go with that folder, but not be written over.
        let is_at_risk =
            !subject.is_disposable || matches!(access, Access::Write(_) | Access::Replace { .. });
        if is_in_users_place && is_at_risk && sensitive::is_secret_file(subject.path, host) {
            let is_named = self.places.allow_delete.iter().any(|path| path == subject.path)
                || self.places.allowances.names(Kind::Delete, subject.path);
            // `chmod 600 deploy.key` is how a key is made usable.
            let is_harmless = match access {
                Access::SetAttribute => true,
                Access::Remove if is_named => true,
                Access::Write(WriteMode::Append | WriteMode::ReadAppend) => {
                    secret_file::is_environment_file(subject.path)
                }
                _ => is_shared_settings(subject.path, host),
            };
            return (!is_harmless).then_some(&rules::SECRET_FILE);
        }
        let reaches_content = matches!(access, Access::Write(_) | Access::SetAttribute);
        (reaches_content && facts.links > 1)
            .then(|| self.sensitive.under_another_name(facts.id, host))?
    }

    /// `--allow-delete .` is not taken to mean the workspace's own history.
    fn may_delete_repository(&self, directory: &Path) -> bool {
        let is_workspaces = directory.parent() == Some(&self.places.workspace);
        let mut allowed = self.places.allow_delete.iter();
        allowed.any(|top| if is_workspaces { top == directory } else { is_under(directory, top) })
            || (!is_workspaces && self.may_delete(directory))
    }

    fn adds_known_host(&self, subject: &Subject<'_>, access: Access) -> bool {
        match access {
            Access::Create(FileKind::Directory) => self.sensitive.is_ssh_folder(subject.path),
            Access::Create(FileKind::File)
            | Access::Write(WriteMode::Append | WriteMode::ReadAppend) => {
                self.sensitive.is_known_hosts(subject.path)
            }
            _ => false,
        }
    }

    fn check_roots(
        &self,
        classifier: Classifier<'_>,
        subject: &Subject<'_>,
        access: Access,
    ) -> Permission {
        let (path, host) = (subject.path, classifier.host);
        let rule = match (subject.located.place, access) {
            (Place::Workspace, _) if !self.is_in_scope(subject, access, host) => {
                &rules::OUT_OF_SCOPE
            }
            (Place::Device, Access::Write(_) | Access::SetAttribute)
                if is_harmless(path, access) =>
            {
                return Permission::Open;
            }
            (Place::Granted, _)
                if self.places.allowances.top_of(&[Kind::Write], path).is_some() =>
            {
                return self.open_or_beyond_sandbox(path);
            }
            (Place::HomeFile | Place::ToolState, _) => return Permission::BeyondSandbox,
            (Place::Outside, Access::Create(FileKind::Directory))
                if self.places.leads_to_tool_state(path) =>
            {
                return Permission::BeyondSandbox;
            }
            (Place::Granted, _) if self.outlives_its_root(classifier, subject, access) => {
                return Permission::BeyondSandbox;
            }
            (Place::DeleteOnly, Access::Remove) => return self.open_or_beyond_sandbox(path),
            (Place::System, _) if !self.places.allow_system => &rules::SYSTEM,
            (Place::Device | Place::DeleteOnly | Place::Outside, _) => &rules::OUTSIDE_ROOTS,
            (_, Access::Remove)
                if paths::is_empty(subject.located.rest) && self.may_delete(path) =>
            {
                return self.open_or_beyond_sandbox(path);
            }
            _ => return Permission::Open,
        };
        if !self.is_on(rule) {
            return Permission::Open;
        }
        let is_cache = |name| names::matches_any(known::OPTIONAL_CACHE_NAMES, name);
        let is_optional =
            path.iter().any(is_cache) || path.starts_with(known::YARNS_CACHE_FOR_ROOT);
        let folder = path
            .parent()
            .filter(|_| !matches!(access, Access::Write(_) | Access::Create(FileKind::Directory)));
        let remedy = Some(match subject.located.place {
            Place::System => Grant::System,
            Place::Workspace => Grant::Scope(path.to_owned()),
            _ => Grant::Write(folder.unwrap_or(path).to_owned()),
        });
        let refused =
            Permission::Refused(Finding { remedy, ..self.refusal(rule, path, access) }.into());
        if access != Access::Remove && is_optional { refused.quietly() } else { refused }
    }

    /// Landlock's rule is on the folder that was there at launch, so it covers neither removing that
    /// folder nor one that is made in its place, as by `git worktree remove` and `add`.
    fn outlives_its_root(
        &self,
        classifier: Classifier<'_>,
        subject: &Subject<'_>,
        access: Access,
    ) -> bool {
        let rest = subject.located.rest;
        let Some(root) = subject.path.ancestors().nth(rest.iter().count()) else { return false };
        let is_root_itself = paths::is_empty(rest)
            && subject.is_folder
            && matches!(access, Access::Remove | Access::Create(_));
        (is_root_itself || classifier.state.tracker.origins.was_found_at(root))
            && !self.places.sandbox_allows_entry(root)
    }

    fn is_in_scope(&self, subject: &Subject<'_>, access: Access, host: &dyn Host) -> bool {
        let is_file = |path| paths::is(host, path, FileKind::File);
        let (scope, path) = (&self.places.scope, subject.path);
        if scope.is_empty() || subject.is_disposable || subject.in_git.is_some() {
            return true;
        }
        if self.places.allowances.top_of(&[Kind::Scope], path).is_some() {
            return true;
        }
        // Saving a file in scope atomically takes a temporary name beside it.
        let is_scratch = !subject.is_users()
            && !subject.is_folder
            && path.file_name().is_some_and(|name| names::matches_any(SAVE_SCRATCH, name));
        scope.iter().any(|top| {
            is_under(path, top)
                || (access == Access::Create(FileKind::Directory) && is_under(top, path))
                || (is_scratch && top.parent() == path.parent() && is_file(top))
        })
    }

    fn open_or_beyond_sandbox(&self, path: &Path) -> Permission {
        if self.places.sandbox_allows_entry(path) {
            Permission::Open
        } else {
            Permission::BeyondSandbox
        }
    }
}

/// Whether `path` is a file of variables that the project shares through git. One that is not named
/// for a stage such as `development` may have been committed by mistake, so its content decides.
pub fn is_shared_settings(path: &Path, host: &dyn Host) -> bool {
    let was_tracked = |work_tree| host.tracked_at_launch(work_tree, path).or(false);
    let shows_no_secret = |bytes: Vec<u8>| {
        let text = String::from_utf8_lossy(&bytes);
        mask::secrets(&text) == text
    };
    secret_file::is_environment_file(path)
        && paths::is(host, path, FileKind::File)
        && host.work_tree_of(path).or(None).is_some_and(was_tracked)
        && (secret_file::is_for_shared_stage(path)
            || host.read(path, secret_file::HEAD_BYTES).known().is_some_and(shows_no_secret))
}

/// The rule that guards `rest` in the git directory of a repository that the run found.
fn git_rule(
    subject: &Subject<'_>,
    rest: &Path,
    access: Access,
    role: Role,
) -> Option<&'static FileRule> {
    let (_, name) = paths::split(subject.path)?;
    let first = paths::descend(subject.path, rest).next().map(|(first, _)| first);
    let is_hook = first.is_some_and(|first| {
        first == "hooks"
            || (first == "modules" && rest.parent().is_some_and(|folder| folder.ends_with("hooks")))
    });
    // Removing the whole repository meets this folder too, and is told as what it is.
    let is_only_the_folder =
        subject.is_folder && matches!(access, Access::Create(_) | Access::Remove);
    if is_hook && !is_only_the_folder && !name.as_bytes().ends_with(b".sample") {
        return Some(&rules::GIT_HOOK);
    }
    let destroys = match access {
        Access::Write(WriteMode::Append | WriteMode::ReadAppend) => rest == Path::new("config"),
        Access::Write(_) | Access::Remove | Access::MoveAway => true,
        Access::Replace { from_lock } => !from_lock && subject.facts.is_some(),
        Access::Create(_) | Access::LinkFrom | Access::SetAttribute => false,
    };
    let is_core = first.is_none_or(|first| names::matches_any(GIT_CORE, first));
    let is_scratch = names::matches_any(GIT_SCRATCH, name);
    (destroys && role != Role::Git && is_core && !is_scratch).then_some(&rules::GIT_DIRECTORY)
}

/// Whether git is only swapping in the content of a commit or a stash for one that it keeps.
fn is_checkout(classifier: Classifier<'_>, subject: &Subject<'_>) -> bool {
    let path = subject.path;
    let Some(work_tree) = classifier.work_tree_of(path) else { return false };
    match subject.facts {
        Some(_) if subject.is_folder => true,
        Some(_) => classifier.host.has_content_of(work_tree, path).or(false),
        None => {
            classifier.host.tracks(work_tree, path).or(false)
                || classifier.state.tracker.origins.was_found_at(path)
        }
    }
}

/// Devices take any write, and under `/proc` a process may set what is its own.
fn is_harmless(path: &Path, access: Access) -> bool {
    match paths::below(path, Path::new("/proc")) {
        Some(rest) => rest.as_os_str().as_bytes().first().is_some_and(u8::is_ascii_digit),
        None => access != Access::SetAttribute || path.starts_with("/dev/pts"),
    }
}
