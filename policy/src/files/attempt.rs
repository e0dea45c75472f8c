//! The assessment of one attempt to change a file.

use std::path::Path;

use edward_core::backup::{BackupClass, SavePlan};
use edward_core::origin::Move;
use edward_core::{FileFacts, FileKind, Operation, Target, WriteMode, text};

use super::boundaries::{Access, Boundaries, Permission};
use super::catalogue::{DELETE_MANY, DELETE_TREE};
use super::classifier::{Classifier, Subject};
use super::delta::{Caller, Change, Delta};
use super::guard::{Assessment, State};
use super::places::Place;
use super::preflight::changed_since;
use super::roles::{GitTask, Process, Role};
use super::sensitive::is_secret_file;
use super::tracker::Outcome;
use super::{names, paths};
use crate::{About, Finding, Grant};

pub struct Attempt<'a> {
    boundaries: &'a Boundaries,
    classifier: Classifier<'a>,
    state: &'a State,
    caller: Caller,
    process: Process,
    finding: Option<Finding>,
    save: SavePlan,
    is_beyond_sandbox: bool,
    changes: Vec<Change>,
}

impl<'a> Attempt<'a> {
    pub fn new(boundaries: &'a Boundaries, classifier: Classifier<'a>, caller: Caller) -> Self {
        let state = classifier.state;
        Self {
            boundaries,
            classifier,
            state,
            caller,
            process: state.processes.get(caller.process),
            finding: None,
            save: SavePlan::default(),
            is_beyond_sandbox: false,
            changes: Vec::new(),
        }
    }

    pub fn assess(mut self, operation: &Operation) -> Assessment {
        match operation {
            Operation::Create { target, kind } => self.create(target, *kind),
            Operation::Write { target, mode } => self.write(target, *mode),
            Operation::Remove { target } => self.remove(target),
            Operation::Rename { from, to, exchange } => self.rename(from, to, *exchange),
            Operation::Link { from, to } => self.link(from, to),
            Operation::SetAttribute { target, .. } => {
                let is_folder = target.is(FileKind::Directory);
                (_, self.save.target) = self.admit(target, is_folder, Access::SetAttribute);
            }
            Operation::Exec(_)
            | Operation::Connect(_)
            | Operation::Read { .. }
            | Operation::ReachOutside { .. }
            | Operation::Unreadable => {}
        }
        Assessment {
            finding: self.finding,
            save: self.save,
            is_beyond_sandbox: self.is_beyond_sandbox,
            delta: Delta { caller: self.caller, changes: self.changes },
        }
    }

    fn create(&mut self, target: &Target, kind: FileKind) {
        let subject;
        (subject, self.save.target) =
            self.admit(target, kind == FileKind::Directory, Access::Create(kind));
        let path = subject.path;
        self.note_written(&subject);
        self.note_recreated(path);
        self.note_placed(&subject);
        if names::is_marker(path)
            && let Some(folder) = path.parent()
        {
            self.changes.push(Change::ForgetTree(folder.to_owned()));
        }
        self.changes.push(match self.process.role {
            Role::Mover { carries_found: true } => Change::CopiedFromFound(path.to_owned()),
            _ => Change::Expect(path.to_owned(), Outcome::Made),
        });
    }

    fn write(&mut self, target: &Target, mode: WriteMode) {
        let (subject, class) = self.admit(target, false, Access::Write(mode));
        if target.is(FileKind::File) {
            self.save.target = class;
            let in_place = target.facts.filter(|_| class.is_found() && mode == WriteMode::InPlace);
            self.changes.extend(in_place.map(Change::OpenedInPlace));
            if let Some(facts) = target.facts.filter(|_| subject.is_own) {
                self.changes.push(Change::Expect(target.path.clone(), Outcome::Reopened(facts.id)));
            }
            self.note_written(&subject);
        }
    }

    fn remove(&mut self, target: &Target) {
        let Some(facts) = target.facts else { return };
        let subject;
        (subject, self.save.target) =
            self.admit(target, facts.kind == FileKind::Directory, Access::Remove);
        let path = subject.path;
        // A database drops its journal to commit, and bringing that back would undo the commit.
        let is_commit = self.state.side_files.iter().any(|side_file| side_file == path);
        let mut is_loss = !subject.is_folder && !is_commit && self.loses(&subject, facts, false);
        if let Some(successor) = is_loss.then(|| self.classifier.successor(path)).flatten() {
            is_loss = false;
            self.changes.push(Change::Disown(successor.id));
        }
        let is_consumed = is_loss && self.state.queues.is_consumed(path);
        let may_come_back = self.save.target.is_found()
            && !is_commit
            && !is_consumed
            && !self.classifier.is_servers_work(self.caller.process, path);
        self.weigh_removal(&subject, is_loss && !is_consumed, may_come_back);

        if !self.is_given_up(&subject) {
            self.note_vacated(&subject);
        }
        self.note_covered(&subject, self.save.target);
        if is_loss && self.state.queues.was_just_opened(path) {
            self.changes.push(Change::Worked);
        }
        if may_come_back && (self.process.role == Role::Ordinary || self.process.only_removes) {
            self.changes.push(Change::Removed(path.to_owned()));
        }
        if is_loss {
            let change = if is_consumed { Change::Consumed } else { Change::Lost };
            self.changes.push(change(path.to_owned()));
        }
        if subject.is_folder && subject.is_disposable {
            self.changes.push(Change::ForgetFolder(path.to_owned()));
        }
        // As when git drops the draft of an object. The file stays the run's whatever comes of it.
        let is_only_a_name =
            subject.is_own && !subject.is_folder && facts.links > 1 && facts.id.born_ns != 0;
        if !is_only_a_name || self.state.tracker.footprint.has_top(path) {
            self.changes.push(Change::Expect(path.to_owned(), Outcome::Removed(facts)));
        }
    }

    fn rename(&mut self, from: &Target, to: &Target, exchange: bool) {
        let Some(moved) = from.facts else { return };
        let is_folder = moved.kind == FileKind::Directory;
        let from_lock = from.path.extension().is_some_and(|extension| extension == "lock");
        let (source, destination);
        (source, self.save.source) = self.admit(from, is_folder, Access::MoveAway);
        (destination, self.save.target) = self.admit(to, is_folder, Access::Replace { from_lock });
        if is_folder || moved.kind == FileKind::Symlink || exchange {
            self.check_carried(&source, &destination, exchange);
        }
        let replaced = to.facts.filter(|facts| !exchange && facts.id != moved.id);
        // A file is replaced where it stood. One that was first moved there is gone from its place.
        let is_loss = !is_folder
            && source.is_users()
            && self.state.tracker.origins.was_moved(destination.path)
            && replaced.is_some_and(|facts| self.loses(&destination, facts, true));
        if is_loss {
            self.weigh_removal(&destination, true, false);
        } else {
            self.note_written(&destination);
        }
        self.note_recreated(destination.path);
        self.note_placed(&destination);
        for (end, class) in [(&source, self.save.source), (&destination, self.save.target)] {
            self.note_vacated(end);
            self.note_covered(end, class);
        }
        if is_loss {
            self.changes.push(Change::Lost(source.path.to_owned()));
        }
        self.expect_rename(&source, &destination, replaced, exchange);
        if exchange {
            self.note_placed(&source);
            self.expect_rename(&destination, &source, None, exchange);
        }
    }

    fn link(&mut self, from: &Target, to: &Target) {
        let Some(linked) = from.facts.filter(|facts| facts.links > 0) else {
            return self.create(to, FileKind::File);
        };
        let (source, destination);
        (source, self.save.source) = self.admit(from, false, Access::LinkFrom);
        (destination, self.save.target) = self.admit(to, false, Access::Create(linked.kind));
        self.note_written(&destination);
        self.note_recreated(destination.path);
        self.note_placed(&destination);
        // A name in a regenerable folder keeps nothing alive, since that folder is free to go.
        if !source.is_own && !destination.is_disposable {
            let outcome = Outcome::Linked(linked.id);
            self.changes.push(Change::Expect(destination.path.to_owned(), outcome));
        } else if source.is_own && self.state.tracker.origins.was_found_at(destination.path) {
            self.changes.push(Change::Disown(linked.id));
        }
    }

    /// Classifies one end of the operation, and checks it against the boundaries.
    fn admit<'t>(
        &mut self,
        target: &'t Target,
        is_folder: bool,
        access: Access,
    ) -> (Subject<'t>, BackupClass) {
        let (classifier, by_agent) = (self.classifier, self.caller.is_agent);
        let subject = classifier.subject(&target.path, target.facts, is_folder, by_agent);
        if subject.in_git.is_some() && paths::name(subject.path) == "index" {
            self.changes.push(Change::ForgetGit);
        }
        if let Some((facts, provenance)) = subject.facts.zip(subject.inherited)
            && access != Access::Remove
        {
            self.changes.push(Change::Adopt(facts.id, provenance));
            self.note_placed(&subject);
        }
        match self.boundaries.check(classifier, &subject, access, self.process) {
            Permission::Open => {}
            Permission::BeyondSandbox => self.is_beyond_sandbox = true,
            Permission::Refused(finding) => self.refuse(*finding),
        }
        if let Some(symlink) = &target.via_symlink {
            self.check_symlink(symlink, &subject, access);
        }
        (subject, classifier.backup_class(&subject, access, self.process, by_agent))
    }

    /// A hook or an `.env` may be a symlink to a file of any name.
    fn check_symlink(&mut self, symlink: &Path, subject: &Subject<'_>, access: Access) {
        let host = self.classifier.host;
        let named = self.classifier.subject(symlink, host.facts(symlink), false, false);
        let is_guarded = self.boundaries.sensitive.at(symlink, named.located.place).is_some()
            || named.in_git.is_some()
            || (named.is_users() && is_secret_file(symlink, host));
        if is_guarded
            && subject.located.place != Place::Device
            && let Permission::Refused(finding) =
                self.boundaries.check(self.classifier, &named, access, self.process)
        {
            self.refuse(*finding);
        }
    }

    fn check_carried(&mut self, source: &Subject<'_>, destination: &Subject<'_>, exchange: bool) {
        let carried = |from: &Subject<'_>, to: &Subject<'_>| {
            let (sensitive, host) = (&self.boundaries.sensitive, self.classifier.host);
            let by_glob = || {
                (!from.is_disposable)
                    .then(|| sensitive.carried_by_glob(from.path, to.path, host))?
            };
            sensitive.carried(from.path, to.path, host).or_else(by_glob)
        };
        let rule = carried(source, destination)
            .or_else(|| exchange.then(|| carried(destination, source))?);
        if let Some(rule) = rule.filter(|rule| self.boundaries.is_on(rule)) {
            let name = self.boundaries.name(source.path);
            self.refuse(
                rule.finding(source.path, format!("moving {name}, which holds protected files")),
            );
        }
        let ends = [source.path, destination.path];
        self.changes.extend(ends.map(|path| Change::ForgetTree(path.to_owned())));
    }

    /// Decides whether this removal takes its step too far.
    fn weigh_removal(&mut self, subject: &Subject<'_>, is_loss: bool, may_come_back: bool) {
        let Caller { step, process, .. } = self.caller;
        if let Some(halt) = self.state.put_back.halt_of(step) {
            // Git forgets a work tree even where it could not remove the files.
            let is_work_trees_record = self.process.git == Some(GitTask::Worktree)
                && subject.in_git.is_some()
                && !subject.is_own;
            let is_part_of_it = halt.process == process
                && (is_work_trees_record
                    || (may_come_back && halt.includes(process, subject.path)));
            let is_found_folder = subject.is_folder && self.is_at_stake(subject, false);
            if is_loss || is_part_of_it || is_found_folder || self.finding.is_some() {
                self.finding = Some(halt.finding.clone());
            }
            return;
        }
        self.finding = self.finding.take().or_else(|| self.excess(subject, is_loss));
        if let Some(finding) = &mut self.finding {
            finding.about = About::Removal(subject.path.to_owned());
        }
    }

    fn excess(&self, subject: &Subject<'_>, is_loss: bool) -> Option<Finding> {
        let (losses, step, path) = (&self.state.losses, self.caller.step, subject.path);
        let (rule, attempt, folder) = if subject.is_folder && losses.step_lost_files_in(step, path)
        {
            (&DELETE_TREE, DELETE_TREE.why.to_owned(), path)
        } else if is_loss && losses.has_reached_limit(step, self.classifier.host) {
            let lost = text::count(losses.limit, "file");
            let folder = losses.common_folder(step, path);
            (&DELETE_MANY, format!("after {lost} {}", DELETE_MANY.why), folder)
        } else {
            return None;
        };
        self.boundaries.is_on(rule).then(|| {
            let (host, name) = (self.classifier.host, |path| self.boundaries.name(path));
            let mut reason = format!("removing {}, {attempt}", name(path));
            if let Some(file) = losses.lost_by(step).find(|file| host.was_left_by_job(file)) {
                reason +=
                    &format!("; among the files is {}{}", name(file), changed_since(file, host));
            }
            Finding { remedy: Some(Grant::Delete(folder.to_owned())), ..rule.finding(path, reason) }
        })
    }

    fn loses(&self, subject: &Subject<'_>, facts: FileFacts, by_rename: bool) -> bool {
        let is_git_lock =
            subject.in_git.is_some() && subject.path.extension().is_some_and(|end| end == "lock");
        self.is_at_stake(subject, by_rename)
            && !is_git_lock
            && !self.classifier.is_spare(subject.path, facts, self.process.build)
    }

    /// Whether it is the user's, and neither the user nor the caller's role lets it go.
    fn is_at_stake(&self, subject: &Subject<'_>, by_rename: bool) -> bool {
        let is_excused = match self.process.role {
            Role::Ordinary => false,
            // It keeps what it takes away, but not what it lands on.
            Role::Mover { .. } => !by_rename,
            Role::Git | Role::PackageManager | Role::Excused => true,
        };
        subject.is_users()
            && !is_excused
            && !subject.is_requested
            && !self.boundaries.may_delete(subject.path)
            && !self.classifier.is_own_work(self.caller.process, subject)
    }

    fn note_placed(&mut self, subject: &Subject<'_>) {
        if subject.is_memorable() && !self.state.tracker.footprint.covers(subject.path) {
            self.changes.push(Change::Placed(subject.path.to_owned()));
        }
    }

    fn note_written(&mut self, subject: &Subject<'_>) {
        if subject.is_folder {
            return;
        }
        if names::is_database_side_file(subject.path)
            && !self.state.side_files.iter().any(|known| known == subject.path)
        {
            self.changes.push(Change::OpenedSideFile(subject.path.to_owned()));
        }
        let is_incidental = subject.folder.is_marked || subject.located.place == Place::Device;
        if !is_incidental && self.state.put_back.has_removals(self.caller.step) {
            self.changes.push(Change::Worked);
        }
    }

    fn note_recreated(&mut self, path: &Path) {
        if !self.state.losses.is_empty() {
            self.changes.push(Change::Recreated(path.to_owned()));
        }
    }

    /// Whether the user has let this untracked file go, so that the next one at its path is the job's.
    fn is_given_up(&self, subject: &Subject<'_>) -> bool {
        subject.is_users()
            && !subject.is_folder
            && subject.in_git.is_none()
            && self.boundaries.may_delete(subject.path)
            && !is_secret_file(subject.path, self.classifier.host)
            && !self.classifier.is_tracked(subject.path)
    }

    fn note_vacated(&mut self, subject: &Subject<'_>) {
        if subject.is_users() {
            self.changes.push(Change::Vacate(subject.path.to_owned()));
        }
    }

    fn note_covered(&mut self, subject: &Subject<'_>, class: BackupClass) {
        let is_otherwise_ignored = subject.folder.is_marked
            || !matches!(subject.located.place, Place::Workspace | Place::Granted);
        if class.is_found() && subject.facts.is_some() && is_otherwise_ignored {
            self.changes.push(Change::Cover(subject.path.to_owned()));
        }
    }

    fn expect_rename(
        &mut self,
        source: &Subject<'_>,
        destination: &Subject<'_>,
        replaced: Option<FileFacts>,
        is_exchange: bool,
    ) {
        let Some(moved) = source.facts else { return };
        let from = source.path.to_owned();
        // A move within caches changes nothing worth remembering.
        // The job's folder may hold the user's files, so only its files are as good as the run's.
        let is_jobs = source.is_own || (source.inherited.is_some() && !source.is_folder);
        let matters = !(is_jobs || (source.is_disposable && destination.is_disposable));
        let found = matters.then(|| Move { from: from.clone(), disposable: source.is_disposable });
        let outcome = Outcome::Renamed { from, file: moved.id, found, replaced, is_exchange };
        self.changes.push(Change::Expect(destination.path.to_owned(), outcome));
    }

    /// The first finding stands, unless it is one that nobody would be told of.
    fn refuse(&mut self, finding: Finding) {
        if self.finding.as_ref().is_none_or(|first| first.about == About::OptionalCache) {
            self.finding = Some(finding);
        }
    }
}
