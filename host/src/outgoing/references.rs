//! A repository's references, whether they are files or a reftable, which gix does not read.

use anyhow::{Context, Result};
use gix::ObjectId;

use crate::Reftable;

/// A reference by its full name, or a revision as the command spells it.
pub type Tip = (String, ObjectId);

pub struct References {
    /// All but the symbolic ones.
    pub all: Vec<Tip>,
    /// The full name of the current branch.
    pub branch: Option<String>,
    pub head: Option<ObjectId>,
}

impl References {
    pub fn of(git: &gix::Repository, reftable: Reftable) -> Result<Self> {
        if !git.common_dir().join("reftable").is_dir() {
            let tip = |it: gix::Reference| Some((it.name().to_string(), it.try_id()?.detach()));
            return Ok(Self {
                all: git.references()?.all()?.flatten().filter_map(tip).collect(),
                branch: git.head_name()?.map(|name| name.to_string()),
                head: git.head_id().ok().map(|id| id.detach()),
            });
        }
        let shared = reftable(git.common_dir())?.into_iter();
        let all: Vec<Tip> = (shared.filter(|(name, _)| name.starts_with("refs/")))
            .filter_map(|(name, value)| Some((name, value.parse().ok()?)))
            .collect();
        let head = reftable(git.git_dir())?.into_iter().find(|(name, _)| name == "HEAD");
        let (_, head) = head.context("it has no HEAD")?;
        let branch = head.strip_prefix("ref: ").map(str::to_owned);
        let of_branch = all.iter().find(|(name, _)| Some(name) == branch.as_ref()).map(|it| it.1);
        Ok(Self { head: of_branch.or_else(|| head.parse().ok()), all, branch })
    }

    /// `None` where git would fail too.
    pub fn resolve(&self, git: &gix::Repository, revision: &str) -> Option<Tip> {
        let (start, steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let named = |folder| self.all.iter().find(|(it, _)| it.strip_prefix(folder) == Some(start));
        let tip = match start {
            "HEAD" | "@" => Some(("HEAD".to_owned(), self.head?)),
            _ => ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"]
                .into_iter()
                .find_map(named)
                .cloned(),
        };
        let spelling = match tip {
            Some(tip) if steps.is_empty() => return Some(tip),
            Some((_, id)) => format!("{id}{steps}"),
            None => revision.to_owned(),
        };
        Some((revision.to_owned(), git.rev_parse_single(&*spelling).ok()?.detach()))
    }
}
