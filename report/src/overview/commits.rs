//! What a run did to git's history.

use std::path::Path;

use edward_core::{path, text};
use edward_ledger::receipts::Ending;
use edward_ledger::{Run, git};
use serde::{Deserialize, Serialize};

use super::brief;

const MAX_LISTED: usize = 50;
const SHORT_ID: usize = 12;

#[derive(Default, Serialize)]
pub struct Commits {
    /// How many commits the run added to branches.
    pub count: usize,
    pub commits: Vec<Commit>,
    pub references: Vec<Reference>,
    pub references_left_out: usize,
    pub dropped: Vec<Dropped>,
}

#[derive(Serialize)]
pub struct Commit {
    pub id: String,
    pub subject: String,
    pub reference: String,
    /// `None` for the workspace's own.
    pub repository: Option<String>,
}

#[derive(Serialize)]
pub struct Reference {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub repository: Option<String>,
}

/// As the closing receipt has it.
#[derive(Serialize, Deserialize)]
pub struct Dropped {
    pub reference: String,
    pub subject: String,
    pub count: usize,
    pub commits: Vec<String>,
}

impl Commits {
    /// A git log that cannot be read gives nothing here; the receipts commit to it, and say so.
    pub fn of(run: &Run, ending: Option<&Ending>) -> Self {
        let workspace = &run.info.workspace;
        let elsewhere = |directory: &Path| {
            let short = path::inside(directory, workspace).unwrap_or(directory);
            (short != Path::new(".git")).then(|| brief(&text::path(short)))
        };
        let added = git::added(run, MAX_LISTED).unwrap_or_default();
        let commits = added.commits.into_iter().map(|commit| Commit {
            repository: elsewhere(&commit.repository),
            reference: brief(&commit.reference),
            id: commit.id,
            subject: commit.subject,
        });
        let moved = git::moved(run, None).unwrap_or_default();
        let references = moved.iter().take(MAX_LISTED).map(|moved| Reference {
            name: brief(&moved.name),
            from: moved.from.as_deref().map(brief),
            to: moved.to.as_deref().map(brief),
            repository: elsewhere(&moved.repository),
        });
        let dropped = ending.and_then(|ending| ending.0.state.get("dropped_commits")?.as_array());
        let dropped = dropped.into_iter().flatten().filter_map(|it| Dropped::deserialize(it).ok());
        Self {
            count: added.count,
            commits: commits.collect(),
            references: references.collect(),
            references_left_out: moved.len().saturating_sub(MAX_LISTED),
            dropped: dropped.collect(),
        }
    }

    /// For people: what happened, to which commit or reference, and the rest.
    pub fn rows(&self) -> Vec<(&'static str, String, String)> {
        let within = |repository: &Option<String>| {
            repository.as_ref().map(|name| format!(" in {name}")).unwrap_or_default()
        };
        let more = |verb, count: usize| {
            (count > 0).then(|| (verb, "…".to_owned(), format!("and {count} more")))
        };
        let added = self.commits.iter().map(|it| {
            let place = format!("{}{}", short_name(&it.reference), within(&it.repository));
            ("added", short_id(&it.id).to_owned(), format!("{} ({place})", it.subject))
        });
        let dropped = self.dropped.iter().map(|it| ("dropped", it.id().to_owned(), it.describe()));
        let moved = self.references.iter().map(|it| {
            let [from, to] = [&it.from, &it.to].map(|it| Some(short_name(short_id(it.as_ref()?))));
            let (verb, change) = match (from, to) {
                (Some(from), Some(to)) => ("moved", format!("from {from} to {to}")),
                (None, to) => ("made", format!("at {}", to.unwrap_or_default())),
                (Some(from), None) => ("removed", format!("was at {from}")),
            };
            (verb, it.name.clone(), change + &within(&it.repository))
        });
        (added.chain(more("added", self.count - self.commits.len())).chain(dropped))
            .chain(moved.chain(more("moved", self.references_left_out)))
            .collect()
    }
}

impl Dropped {
    pub fn id(&self) -> &str {
        self.commits.first().map_or("", |id| short_id(id))
    }

    pub fn describe(&self) -> String {
        let more =
            if self.count > 1 { format!(" and {} more", self.count - 1) } else { String::new() };
        format!("\"{}\"{more} (was on {})", self.subject, short_name(&self.reference))
    }
}

fn short_id(target: &str) -> &str {
    let is_id = target.bytes().all(|byte| byte.is_ascii_hexdigit());
    target.get(..SHORT_ID).filter(|_| is_id).unwrap_or(target)
}

fn short_name(reference: &str) -> &str {
    reference.strip_prefix("refs/heads/").unwrap_or(reference)
}
