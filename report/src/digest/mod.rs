//! All the runs of a span of time, across workspaces, with those that need a person first.

pub mod html;
pub mod plain;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use edward_core::observation::Usage;
use edward_core::text;
use edward_host::secrets;
use edward_ledger::receipts::Outcome;
use edward_ledger::{Home, PublicKey, Run};
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::hosts::{self, Host};
use crate::overview::{Concern, Kind, Overview, brief};
use crate::units::{dollars, thousands};

const VERSION: u32 = 1;

/// This is also the form of `edward audit --since --json`.
#[derive(Serialize)]
pub struct Digest {
    pub version: u32,
    pub since: Timestamp,
    pub until: Timestamp,
    pub totals: Totals,
    /// Those with the most runs that need a person first.
    pub workspaces: Vec<Workspace>,
    /// The most urgent first, and then the newest.
    pub runs: Vec<Entry>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub runs: usize,
    pub need_a_person: usize,
    pub outcomes: BTreeMap<Outcome, usize>,
    pub files_changed: usize,
    pub commits: usize,
    pub refusals: usize,
    pub tokens: u64,
    pub usage: Usage,
}

#[derive(Serialize)]
pub struct Workspace {
    pub path: String,
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Serialize)]
pub struct Entry {
    pub id: String,
    pub name: Option<String>,
    /// `None`, like the command, where the run's description cannot be read.
    pub workspace: Option<String>,
    pub command: Option<String>,
    pub started: Timestamp,
    pub duration_ms: u64,
    pub outcome: Outcome,
    pub exit_code: Option<u8>,
    pub summary: String,
    pub attention: Vec<Concern>,
    pub undone: bool,
    pub steps: u64,
    pub files_changed: usize,
    pub commits: usize,
    pub refusals: usize,
    /// The flags that would allow what was refused.
    pub allow_with: Vec<String>,
    /// What it connected to, but for its name server and sockets such as the system log's.
    pub hosts: Vec<Host>,
    pub tokens: u64,
    pub usage: Usage,
}

/// What a run's supervisor has counted.
#[derive(Default)]
pub struct Counters {
    pub steps: u64,
    pub usage: Usage,
}

/// A run that needs a person, with the earlier runs of its job that went wrong in the same way.
pub struct Case<'a> {
    pub latest: &'a Entry,
    pub earlier: Vec<&'a str>,
}

impl Digest {
    /// Covers each run that was live at any moment of the last `span`.
    pub fn of(
        home: &Home,
        span: Duration,
        counters: impl Fn(&Run) -> Counters,
    ) -> anyhow::Result<Self> {
        let until = Timestamp::now();
        let since = until.checked_sub(span).unwrap_or(Timestamp::MIN).max(Timestamp::UNIX_EPOCH);
        let mut runs = home.runs()?;
        runs.retain(|run| run.was_live_since(since));
        for workspace in runs.iter().map(|run| &run.info.workspace).collect::<BTreeSet<_>>() {
            // The records were masked when written, so the likeliest places are enough.
            secrets::Search::start(workspace);
        }

        let keys = home.public_keys();
        let mut entries: Vec<_> =
            runs.iter().map(|it| Entry::of(it, &keys, counters(it))).collect();
        let damaged = home.damaged_runs().into_iter();
        let damaged = damaged.map(|(folder, error)| Entry::undescribed(&folder, &error));
        entries.extend(damaged.filter(|entry| entry.started >= since));
        entries.sort_by_key(|entry| {
            let urgency = entry.attention.first().map(|concern| concern.kind);
            (urgency.is_none(), urgency, Reverse(entry.started))
        });

        let (mut totals, mut by_path) = (Totals::default(), BTreeMap::<_, Totals>::new());
        for entry in &entries {
            totals.add(entry);
            if let Some(path) = &entry.workspace {
                by_path.entry(path.clone()).or_default().add(entry);
            }
        }
        let workspaces = by_path.into_iter().map(|(path, totals)| Workspace { path, totals });
        let mut workspaces: Vec<_> = workspaces.collect();
        workspaces.sort_by_key(|workspace| Reverse(workspace.totals.need_a_person));
        Ok(Self { version: VERSION, since, until, totals, workspaces, runs: entries })
    }

    /// Whether any run's record is altered, or cannot be read.
    pub fn is_in_doubt(&self) -> bool {
        let mut concerns = self.runs.iter().flat_map(|entry| &entry.attention);
        concerns.any(|concern| matches!(concern.kind, Kind::Altered | Kind::Damaged))
    }

    pub fn headline(&self) -> String {
        let Totals { runs, need_a_person, .. } = self.totals;
        let need = match need_a_person {
            _ if runs == 0 => return "No run was live in this time.".to_owned(),
            0 => "none needs".to_owned(),
            1 => "1 needs".to_owned(),
            more => format!("{more} need"),
        };
        let workspaces = text::count(self.workspaces.len(), "workspace");
        format!("{} in {workspaces}; {need} a person.", text::count(runs, "run"))
    }

    /// A job that fails every hour is one case, so that it does not bury the others.
    pub fn cases(&self) -> Vec<Case<'_>> {
        let (mut cases, mut places) = (Vec::<Case>::new(), FxHashMap::default());
        for entry in self.runs.iter().filter(|entry| entry.needs_a_person()) {
            let reasons: Vec<_> = entry.attention.iter().map(|it| (it.kind, &it.reason)).collect();
            let is_routine = |kind| matches!(kind, Kind::Stopped | Kind::Failed | Kind::Refused);
            let place = match reasons.iter().all(|(kind, _)| is_routine(*kind)) {
                true => {
                    *places.entry((&entry.workspace, entry.job(), reasons)).or_insert(cases.len())
                }
                false => cases.len(),
            };
            match cases.get_mut(place) {
                Some(case) => case.earlier.push(&entry.id),
                None => cases.push(Case { latest: entry, earlier: Vec::new() }),
            }
        }
        cases
    }

    /// Each host of any run, with a label and the jobs that connected to it. The refused come first,
    /// and then the rarest, since those are the news.
    pub fn hosts(&self) -> Vec<(&str, &str, String)> {
        let mut runs = BTreeMap::<_, Vec<&Entry>>::new();
        for entry in &self.runs {
            for host in &entry.hosts {
                runs.entry((!host.refused, host.label(), host.host.as_str()))
                    .or_default()
                    .push(entry);
            }
        }
        let mut runs = Vec::from_iter(runs);
        runs.sort_by_key(|((was_reached, ..), entries)| (*was_reached, entries.len()));
        let rows = runs.into_iter().map(|((_, label, host), entries)| {
            let (count, job) =
                (text::count(entries.len(), "run"), text::clip(entries[0].job(), 60));
            let is_one_job = entries.iter().all(|entry| entry.job() == entries[0].job());
            (
                label,
                host,
                format!("{count} of {job}{}", if is_one_job { "" } else { " and others" }),
            )
        });
        rows.collect()
    }

    /// The runs that need nobody, by workspace.
    pub fn others(&self) -> BTreeMap<&str, Vec<&Entry>> {
        let mut others = BTreeMap::<_, Vec<_>>::new();
        for entry in self.runs.iter().filter(|entry| !entry.needs_a_person()) {
            others.entry(entry.workspace.as_deref().unwrap_or_default()).or_default().push(entry);
        }
        others
    }
}

impl Totals {
    fn add(&mut self, entry: &Entry) {
        self.runs += 1;
        self.need_a_person += usize::from(entry.needs_a_person());
        *self.outcomes.entry(entry.outcome).or_default() += 1;
        self.files_changed += entry.files_changed;
        self.commits += entry.commits;
        self.refusals += entry.refusals;
        self.tokens = self.tokens.saturating_add(entry.tokens);
        self.usage.add(&entry.usage);
    }

    fn outcomes(&self) -> String {
        let counts = self.outcomes.iter().map(|(outcome, n)| format!("{n} {}", outcome.name()));
        counts.collect::<Vec<_>>().join(", ")
    }
}

impl Entry {
    fn of(run: &Run, keys: &[PublicKey], counters: Counters) -> Self {
        let files = run.changed_files();
        let ending = run.ending();
        let overview = run.verify(keys).and_then(|checked| Overview::of(run, checked, &files));
        let entry = match overview {
            Ok(overview) => {
                let flags = overview.refusals.listed.into_iter().filter_map(|it| it.allow_with);
                Self {
                    duration_ms: overview.duration_ms,
                    outcome: overview.outcome,
                    exit_code: overview.exit_code,
                    summary: overview.summary,
                    attention: overview.attention,
                    undone: overview.undone,
                    commits: overview.git.count,
                    refusals: overview.refusals.count,
                    allow_with: flags.collect::<BTreeSet<_>>().into_iter().collect(),
                    ..Self::blank(&run.id, run.started)
                }
            }
            Err(error) => Self::damaged(&run.id, run.started, &error),
        };
        Self {
            name: run.info.name.clone(),
            workspace: Some(text::path(&run.info.workspace).into_owned()),
            command: Some(brief(&run.info.command)),
            steps: counters.steps.max(ending.as_ref().map_or(0, |it| it.steps())),
            files_changed: files.map_or(0, |files| files.len()),
            tokens: counters.usage.tokens().max(ending.map_or(0, |it| it.tokens())),
            usage: counters.usage,
            hosts: hosts::worth_a_look(run),
            ..entry
        }
    }

    /// Its start is taken from its folder's name, or else from the folder's last change.
    fn undescribed(folder: &Path, error: &edward_ledger::Error) -> Self {
        let id = folder.file_name().unwrap_or_default().to_string_lossy();
        let named = Timestamp::strptime("%Y%m%d-%H%M%S-%f%z", format!("{id}+0000")).ok();
        let changed = || Timestamp::try_from(folder.metadata().ok()?.modified().ok()?).ok();
        Self::damaged(&id, named.or_else(changed).unwrap_or_else(Timestamp::now), error)
    }

    fn damaged(id: &str, started: Timestamp, error: &edward_ledger::Error) -> Self {
        Self {
            summary: "The run's record cannot be read.".to_owned(),
            attention: vec![Concern::new(Kind::Damaged, id, error.to_string())],
            ..Self::blank(id, started)
        }
    }

    fn blank(id: &str, started: Timestamp) -> Self {
        Self {
            id: id.to_owned(),
            name: None,
            workspace: None,
            command: None,
            started,
            duration_ms: 0,
            outcome: Outcome::Damaged,
            exit_code: None,
            summary: String::new(),
            attention: Vec::new(),
            undone: false,
            steps: 0,
            files_changed: 0,
            commits: 0,
            refusals: 0,
            allow_with: Vec::new(),
            hosts: Vec::new(),
            tokens: 0,
            usage: Usage::default(),
        }
    }

    pub fn needs_a_person(&self) -> bool {
        !self.attention.is_empty()
    }

    fn job(&self) -> &str {
        self.name.as_ref().or(self.command.as_ref()).unwrap_or(&self.id)
    }

    /// The commands of all its concerns, each once.
    fn next(&self) -> Vec<&str> {
        let mut next = Vec::new();
        for command in self.attention.iter().flat_map(|concern| &concern.next) {
            if !next.contains(&command.as_str()) {
                next.push(command);
            }
        }
        next
    }

    /// What it changed and spent, in a few words each.
    fn work(&self) -> Vec<String> {
        let counts = [(self.files_changed, "file"), (self.commits, "commit")].into_iter();
        let counts = counts.filter(|(n, _)| *n > 0).map(|(n, noun)| text::count(n, noun));
        let undone = self.undone.then(|| "undone".to_owned());
        counts.chain(spending(self.tokens, &self.usage)).chain(undone).collect()
    }
}

/// The cost, or the tokens where they have no known price.
fn spending(tokens: u64, usage: &Usage) -> Option<String> {
    let counted = || format!("{} tokens", thousands(tokens));
    (tokens > 0).then(|| usage.cost_micro_usd.map_or_else(counted, dollars))
}
