//! Takes back what a run did to repositories.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use edward_core::StepId;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::claims::Claims;
use super::history::History;
use super::key::{Key, Kind};
use super::log::{Change, Log, Record, Value};
use super::made::Made;
use super::objects::{Copying, Objects, Roots};
use super::plan::{self, Fate, Standing};
use super::repository::{Content, Format, Repository, ids_in};
use super::saved::{Reading, Saved};
use super::{locator, summary};
use crate::undo::Options;
use crate::{Result, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Restored,
    /// Undo does not take back a push.
    Pushed,
    Kept,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub outcome: Outcome,
    /// The git directory.
    pub repository: PathBuf,
    /// A reference, or another part such as `index` or `stashes`.
    pub name: String,
    /// May be empty.
    pub detail: String,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub items: Vec<Item>,
}

impl Report {
    pub fn count(&self, outcome: Outcome) -> usize {
        self.items.iter().filter(|item| item.outcome == outcome).count()
    }

    pub fn is_complete(&self) -> bool {
        self.count(Outcome::Kept) + self.count(Outcome::Failed) == 0
    }
}

/// An undo that is planned and has changed nothing yet.
pub struct Undo {
    saved: Saved,
    log: Log,
    dry_run: bool,
    plans: Vec<Plan>,
    made: Vec<(Made, Option<Item>)>,
}

/// For one repository.
struct Plan {
    number: usize,
    history: History,
    directory: PathBuf,
    /// Follows the git directory if the undo of files moves it.
    handle: Option<File>,
    standings: BTreeMap<Key, Standing>,
    fates: BTreeMap<Key, Fate>,
    failures: BTreeMap<Key, String>,
    /// The run removed it, so the undo of files has its parts too.
    was_removed: bool,
    /// It was removed, and someone has worked in the one that is there now.
    stays_whole: bool,
    /// The commits of the stashes that are wanted and are not there.
    missing_stashes: Vec<String>,
}

impl Undo {
    /// Call it while the run's undo lock is held.
    pub fn plan(run: &Run, options: Options) -> Result<Self> {
        let (saved, histories) = (Saved::new(&run.folder), History::read_all(&run.folder)?);
        let changes = histories.values().flat_map(|it| it.tracks.values()).flat_map(|it| &it.run);
        let pushed: Vec<_> = changes.filter(|it| it.pushed).map(|it| it.to.clone()).collect();
        let mut plans = Vec::new();
        for (number, history) in histories {
            let mut plan = Plan::new(number, history, &saved, options);
            if plan.is_remote(&run.info.workspace, &pushed) {
                plan.fates.values_mut().for_each(|fate| *fate = Fate::Pushed);
            }
            if options.dry_run && plan.handle.is_some() {
                plan.gather(&Repository::at(&plan.directory), &saved, Copying::Nowhere);
            }
            plans.push(plan);
        }
        let log = Log::new(run.folder.join(super::UNDO_FILE));
        let made = Made::read_all(run)?.into_iter();
        let made = made.map(|made| (made.clone(), made.plan(options))).collect();
        Ok(Self { saved, log, dry_run: options.dry_run, plans, made })
    }

    pub fn claims(&self) -> Claims {
        let mut claims = Claims::default();
        for plan in &self.plans {
            let repository = Repository::at(&plan.directory);
            if plan.stays_whole {
                claims.folders.push(plan.directory.clone());
            } else if !plan.was_removed {
                claims.add_checkouts(&repository, &plan.standings, &plan.fates, &self.saved);
            } else {
                let unchanged = plan.standings.iter().filter(|(_, it)| !it.has_drifted);
                claims.unchanged.extend(unchanged.map(|(key, _)| repository.path(key)));
                if plan.standings[&Key::new("HEAD")].wanted != Value::Absent {
                    claims.object_stores.push(plan.directory.join("objects"));
                }
            }
        }
        for (made, item) in &self.made {
            if item.as_ref().is_some_and(|item| item.outcome == Outcome::Kept) {
                made.claim_files(&mut claims);
            }
        }
        claims
    }

    pub fn report(&self) -> Report {
        let mut items: Vec<_> = self.plans.iter().flat_map(Plan::items).collect();
        items.extend(self.made.iter().filter_map(|(_, item)| item.clone()));
        items.sort();
        items.dedup_by(|next, kept| {
            (next.outcome, &next.repository, &next.name)
                == (kept.outcome, &kept.repository, &kept.name)
        });
        Report { items }
    }

    /// Changes the repositories, unless this is a dry run. Call it once the files are back, since
    /// a repository may be among them.
    pub fn apply(mut self) -> Report {
        if self.dry_run {
            return self.report();
        }
        for (number, (made, item)) in self.made.iter_mut().enumerate() {
            if let Some(item) = item.as_mut().filter(|item| item.outcome == Outcome::Restored)
                && let Err(error) = made.apply(number, &self.saved, &mut self.log)
            {
                (item.outcome, item.detail) = (Outcome::Failed, error.to_string());
            }
        }
        for plan in &mut self.plans {
            if let Err(error) = plan.apply(&self.saved, &mut self.log) {
                plan.fail_all(&error);
            }
        }
        self.report()
    }
}

impl Plan {
    fn new(number: usize, mut history: History, saved: &Saved, options: Options) -> Self {
        let directory = history.directory().to_owned();
        let repository = Repository::at(&directory);
        let (mut standings, mut failures) = (BTreeMap::new(), BTreeMap::new());
        let was_removed = history
            .tracks
            .get(&Key::new("HEAD"))
            .is_some_and(|head| head.run.iter().any(|change| change.to == Value::Absent));
        for (key, track) in &mut history.tracks {
            let now = Reading::of(&repository, key).unwrap_or_else(|error| {
                failures.insert(key.clone(), error.to_string());
                Reading::UNKNOWN
            });
            // A killed supervisor never saw what the last writes left.
            track.settle(&now.value);
            // The undo of files may replace it first, and `--redo` will want it.
            if was_removed
                && !options.dry_run
                && let Err(error) = saved.keep(&now)
            {
                failures.insert(key.clone(), error.to_string());
            }
            let mut standing = Standing::new(key, track, now.value, options.to);
            if standing.has_drifted && key.is_reflog() {
                let known = [&standing.left, &standing.wanted];
                let known =
                    known.map(|value| saved.content(&repository, key, value).ok().flatten());
                standing.has_drifted = has_new_lines(now.content.as_ref(), &known);
            }
            standings.insert(key.clone(), standing);
        }
        let heads = repository.heads().into_iter();
        let checkouts = heads.filter_map(|head| Some((head.clone(), repository.target(&head)?)));
        let mut fates = plan::decide(&standings, &checkouts.collect(), options.force);
        fates.retain(|key, _| !key.is_lock() || standings[key].wanted == Value::Absent);
        let changed = standings.iter().find(|(key, it)| key.matters() && it.has_drifted);
        let changed =
            changed.filter(|_| was_removed && !options.force && Repository::exists(&directory));
        let stays_whole = changed.is_some();
        if let Some((changed, _)) = changed {
            let set = fates.values_mut().filter(|fate| **fate == Fate::Set);
            set.for_each(|fate| *fate = Fate::GoesWith(changed.clone()));
        }
        let missing_stashes = missing_stashes(&repository, standings.get(&Key::stashes()), saved);
        let handle = File::open(&directory).ok();
        Self {
            number,
            history,
            directory,
            handle,
            standings,
            fates,
            failures,
            was_removed,
            stays_whole,
            missing_stashes,
        }
    }

    /// Others may have fetched from a bare repository already, as from any remote.
    fn is_remote(&self, workspace: &Path, pushed: &[Value]) -> bool {
        let has_work_trees = self.directory.join("worktrees").exists()
            || locator::repository_around(workspace).is_some_and(|(own, _)| own == self.directory);
        let was_pushed_to = || self.standings.values().any(|it| pushed.contains(&it.left));
        Repository::at(&self.directory).format().is_bare
            && !has_work_trees
            && (!self.directory.starts_with(workspace) || was_pushed_to())
    }

    fn pending(&self) -> Vec<Key> {
        let set = self.fates.iter().filter(|(_, fate)| **fate == Fate::Set).map(|(key, _)| key);
        set.filter(|key| !self.failures.contains_key(key)).cloned().collect()
    }

    fn fail_all(&mut self, error: &io::Error) {
        self.failures.extend(self.pending().into_iter().map(|key| (key, error.to_string())));
    }

    fn apply(&mut self, saved: &Saved, log: &mut Log) -> io::Result<()> {
        if !self.find_again(log)? {
            self.fates.clear();
        }
        if self.fates.is_empty() || !Repository::exists(&self.directory) {
            return Ok(());
        }
        // The configuration says how the rest is stored.
        let configuration = Key::new("config");
        if !self.directory.join("config").exists() && self.pending().contains(&configuration) {
            self.set(&Repository::at(&self.directory), &configuration, saved, log)?;
        }
        let repository = Repository::at(&self.directory);
        self.gather(&repository, saved, Copying::ToRepository);
        saved.restore_lfs_objects(self.number, &self.directory)?;
        self.preserve(&repository, saved)?;

        for (key, standing) in self.standings.iter().filter(|(_, it)| it.has_drifted) {
            let (repository, key, is) = (self.number, key.clone(), standing.now.clone());
            log.write(&Record::Seen { repository, key, is }).map_err(io::Error::other)?;
        }

        // Removals free the names that a branch's folder may need. Each HEAD comes after its branch.
        let mut keys = self.pending();
        keys.sort_by_key(|key| {
            (!key.is_lock(), self.standings[key].wanted != Value::Absent, key.kind() == Kind::Head)
        });
        let is_removal = |key: &Key| self.standings[key].wanted == Value::Absent;
        // Where this fails, each removal tries again by itself and says why.
        let _ = repository.unpack(&Vec::from_iter(keys.iter().filter(|key| is_removal(key))));
        let mut references = repository.references()?;
        for key in keys {
            let is_removal = is_removal(&key);
            let outcome = match rival(&key, &references).filter(|_| !is_removal) {
                Some(rival) => Err(io::Error::other(format!("{} is in its way", rival.as_str()))),
                None => self.set(&repository, &key, saved, log),
            };
            match outcome {
                Err(error) => drop(self.failures.insert(key, error.to_string())),
                Ok(()) if is_removal => drop(references.remove(&key)),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Returns `false` where the undo of files removed the repository, or did not bring it back.
    fn find_again(&mut self, log: &mut Log) -> io::Result<bool> {
        let link = self.handle.as_ref().map(|it| format!("/proc/self/fd/{}", it.as_raw_fd()));
        let place = link.and_then(|link| fs::read_link(link).ok()).filter(|place| place.is_dir());
        if let Some(place) = place.filter(|place| *place != self.directory) {
            log.write(&Record::place(self.number, &place)).map_err(io::Error::other)?;
            self.directory = place;
        }
        let head = Key::new("HEAD");
        let was_removed = self.standings.get(&head).is_some_and(|it| it.left == Value::Absent);
        let has_parent = self.directory.parent().is_some_and(Path::is_dir);
        if was_removed && has_parent && self.pending().contains(&head) {
            fs::create_dir_all(self.directory.join("objects"))?;
            fs::create_dir_all(self.directory.join("refs"))?;
        }
        let is_gone_since = self.handle.is_none() && !was_removed;
        if is_gone_since {
            self.fates.values_mut().for_each(|fate| *fate = Fate::Changed);
        }
        Ok(is_gone_since || Repository::exists(&self.directory))
    }

    /// Brings back the objects that the wanted values need, and fails the keys that lack some.
    /// Those of a kept reference come too, so that a person can use the commit that undo names.
    fn gather(&mut self, repository: &Repository, saved: &Saved, way: Copying) {
        let hash = repository.format().hash;
        let opened = Objects::open(repository, &saved.mirror(self.number), false);
        let (mut objects, mut tips) = match opened.and_then(|it| Ok((it, repository.tips()?))) {
            Ok(opened) => opened,
            Err(error) => return self.fail_all(&error),
        };
        let mut needs = Vec::new();
        for (key, fate) in &self.fates {
            let content = match saved.content(repository, key, &self.standings[key].wanted) {
                Ok(content) => content.map(|content| content.bytes).unwrap_or_default(),
                Err(error) => {
                    self.failures.insert(key.clone(), error.to_string());
                    continue;
                }
            };
            let mut roots = Roots::of(key, &content, hash);
            if key.as_str() == "shallow" && *fate == Fate::Set {
                // History that the run cut off has to come back under every reference.
                objects.shallow = ids_in(&content, hash);
                roots.tips = std::mem::take(&mut tips);
            }
            if key.as_str() == "config"
                && Format::of(&content).is_reftable != repository.format().is_reftable
            {
                let cause = "the references have moved to another format since";
                self.failures.insert(key.clone(), cause.to_owned());
            }
            needs.push((key, roots));
        }
        // Half of a history would be no use, so each key's objects are first seen to be whole.
        let (mut all, mut groups) = (Roots::default(), vec![&needs[..]]);
        while let Some(group) = groups.pop() {
            let mut roots = Roots::default();
            group.iter().for_each(|(_, more)| roots.add(more));
            match (objects.copy(&roots, &tips, Copying::Nowhere), group) {
                (Ok(()), _) => all.add(&roots),
                (Err(error), &[(key, _)]) => {
                    self.failures.insert(key.clone(), error.to_string());
                }
                (Err(_), _) => groups.extend(group.chunks(group.len().div_ceil(2))),
            }
        }
        if way == Copying::ToRepository
            && let Err(error) = objects.copy(&all, &tips, way)
        {
            self.fail_all(&error);
        }
    }

    /// Saves the objects behind what is about to be replaced, for `--redo`.
    fn preserve(&self, repository: &Repository, saved: &Saved) -> io::Result<()> {
        let (hash, mut roots, mut successors) =
            (repository.format().hash, Roots::default(), vec![]);
        for key in self.pending() {
            roots.add(&Roots::of(&key, &Reading::of(repository, &key)?.bytes(), hash));
            let wanted = summary::target(&self.standings[&key].wanted);
            let wanted = wanted.filter(|_| key.kind() == Kind::Reference).unwrap_or_default();
            successors.extend(ids_in(wanted.as_bytes(), hash));
        }
        if saved.link_all_objects(self.number, &self.directory).is_ok() {
            return Ok(());
        }
        let mut objects = Objects::open(repository, &saved.mirror(self.number), true)?;
        match objects.copy(&roots, &successors, Copying::ToSaved) {
            // An object that is gone already is no reason to stop.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    fn set(
        &self,
        repository: &Repository,
        key: &Key,
        saved: &Saved,
        log: &mut Log,
    ) -> io::Result<()> {
        let Standing { now: planned, wanted, .. } = &self.standings[key];
        let mut note = |from| {
            let change = Change { step: StepId(0), from, to: wanted.clone(), pushed: false };
            let record = Record::Change { repository: self.number, key: key.clone(), change };
            log.write(&record).map_err(io::Error::other)
        };
        if Reading::of(repository, key)?.value == *wanted {
            // The undo of files did it.
            return if self.was_removed { note(planned.clone()) } else { Ok(()) };
        }
        let mut content = saved.content(repository, key, wanted)?;
        if let Some(content) = content.as_mut().filter(|_| key.kind() != Kind::Index) {
            content.modified = None;
        }
        repository.write(key, content.as_ref(), || {
            let now = Reading::of(repository, key)?;
            // The undo of files may just have put back an earlier value.
            if now.value != *planned && !self.history.tracks[key].has_had(&now.value) {
                return Err(io::Error::other("it changed while undo was at work"));
            }
            saved.keep(&now)?;
            note(if self.was_removed { planned.clone() } else { now.value })
        })
    }

    fn items(&self) -> impl Iterator<Item = Item> {
        self.fates.iter().filter(|(key, _)| key.matters()).map(|(key, fate)| {
            let Standing { now, wanted, .. } = &self.standings[key];
            let (now, wanted) = (summary::target(now), summary::target(wanted));
            let was = wanted.as_deref().map(|it| format!("; it was at {}", summary::short(it)));
            let mut was = was.unwrap_or_default();
            if key.kind() == Kind::Stashes || key.as_str() == "refs/stash" {
                let advice = |id| format!("; `git stash store {id}` brings one back");
                was = self.missing_stashes.iter().map(advice).collect();
            }
            let is_named = summary::is_named_reference(key) && key.local() != "refs/stash";
            let (outcome, detail) = match (fate, self.failures.get(key)) {
                (Fate::Set | Fate::Changed, Some(cause)) => (Outcome::Failed, cause.clone()),
                (Fate::Set, None) if is_named => {
                    (Outcome::Restored, summary::describe(now.as_deref(), wanted.as_deref()))
                }
                (Fate::Set, None) => (Outcome::Restored, String::new()),
                (Fate::Changed, _) => (Outcome::Kept, format!("something else changed it{was}")),
                (Fate::GoesWith(other), _) => {
                    let other = other.title();
                    (
                        Outcome::Kept,
                        format!("it goes with {other}, which something else changed{was}"),
                    )
                }
                (Fate::Pushed, _) => (Outcome::Pushed, format!("a push is not taken back{was}")),
            };
            Item { outcome, repository: self.directory.clone(), name: key.title(), detail }
        })
    }
}

fn missing_stashes(
    repository: &Repository,
    standing: Option<&Standing>,
    saved: &Saved,
) -> Vec<String> {
    let (key, hash) = (Key::stashes(), repository.format().hash);
    let wanted = standing.and_then(|it| saved.content(repository, &key, &it.wanted).ok()?);
    let Some(wanted) = wanted else { return Vec::new() };
    let now = ids_in(&repository.bytes(&key), hash);
    let missing = ids_in(&wanted.bytes, hash).into_iter().filter(|id| !now.contains(id));
    missing.map(|id| id.to_string()).collect()
}

/// `a` and `a/b` cannot both be references.
fn rival<'a>(key: &Key, references: &'a BTreeSet<Key>) -> Option<&'a Key> {
    let (name, folder) = (key.as_str(), format!("{}/", key.as_str()));
    let inside = references.range(Key::new(&folder)..).next();
    let mut above = name.match_indices('/').map(|(end, _)| Key::new(&name[..end]));
    let inside = inside.filter(|it| it.as_str().starts_with(&folder));
    inside.or_else(|| above.find_map(|it| references.get(&it)))
}

/// Expiry drops lines from a reflog, and may rewrite the first id and the last tab of the others.
fn has_new_lines(now: Option<&Content>, known: &[Option<Content>]) -> bool {
    fn entries(reflog: &Content) -> impl Iterator<Item = &[u8]> {
        let entries = reflog
            .bytes
            .lines()
            .filter_map(|line| Some(line.split_once_str(" ")?.1.trim_ascii_end()));
        // A reftable marks an emptied reflog with a line that leads nowhere.
        entries.filter(|entry| !entry.starts_with(&[b'0'; 40]))
    }
    let known: FxHashSet<_> = known.iter().flatten().flat_map(entries).collect();
    now.into_iter().flat_map(entries).any(|entry| !known.contains(entry))
}
