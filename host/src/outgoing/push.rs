//! The commits and tags that a push would send, and the secrets in them.

use anyhow::Result;
use edward_core::outgoing::{Git, Holder, Rewind};
use gix::ObjectId;
use gix::objs::Kind;
use gix::remote::Direction;
use rustc_hash::{FxHashMap, FxHashSet};

use super::baseline::with_descendants;
use super::changes;
use super::references::{References, Tip};
use super::search::Search;
use crate::Reftable;

const MAX_COMMITS: usize = 200_000;
const SHORT_ID: usize = 10;

pub fn search(
    search: &mut Search<'_>,
    git: &gix::Repository,
    command: &Git,
    remote: Option<&str>,
    refspecs: &[String],
) -> Result<()> {
    let reftable = search.launch.reftable;
    let push = Push { git, command, references: References::of(git, reftable)?, reftable };
    let remote = remote.map_or_else(|| push.default_remote(), str::to_owned);
    let (tips, on_remote) = (push.tips(&remote, refspecs), push.on_remote(&remote));
    search.add_baseline(git);

    let hidden = on_remote.iter().filter_map(|id| commit_of(git, *id));
    let walk = git.rev_walk(tips.iter().filter_map(|(_, id)| commit_of(git, *id)));
    let mut commits = Vec::new();
    for commit in walk.with_hidden(hidden).all()?.take(MAX_COMMITS) {
        commits.push(commit?.id);
    }
    if commits.len() == MAX_COMMITS {
        search.skip(format!("it has more than {MAX_COMMITS} commits"));
    }
    let (mut parents_of, mut holders) = (FxHashMap::default(), Vec::new());
    for id in commits.into_iter().rev() {
        let (commit, holder) = (git.find_commit(id)?, Holder::Commit(short(id)));
        let parents: Vec<_> = commit.parent_ids().map(|parent| parent.detach()).collect();
        let tree_of = |id: &ObjectId| Some(git.find_commit(*id).ok()?.tree_id().ok()?.detach());
        let mut holds = search.message(&holder, commit.message_raw_sloppy());
        let before = parents.iter().filter_map(tree_of).collect();
        changes::visit(git, commit.tree_id()?.detach(), before, |change| {
            holds |= search.change(git, &holder, &change);
        })?;
        holders.extend(holds.then_some(id));
        parents_of.insert(id, parents);
    }
    let follows_tags = push.setting("push.followTags").is_some_and(|it| it != "false");
    let followed = push.references.all.iter().filter(|(name, id)| {
        follows_tags
            && name.starts_with("refs/tags/")
            && commit_of(git, *id).is_some_and(|commit| parents_of.contains_key(&commit))
    });
    for (name, id) in tips.iter().chain(followed).filter(|(_, id)| !on_remote.contains(id)) {
        if let Some(tag) = git.find_object(*id).ok().filter(|object| object.kind == Kind::Tag) {
            search.message(&Holder::Tag(name.trim_start_matches("refs/tags/").into()), &tag.data);
        }
    }
    search.carried.rewind = rewind(&push, &tips, &parents_of, holders);
    Ok(())
}

/// Where the first of `tips` that reaches one of `holders` has to go back to.
fn rewind(
    Push { git, references, .. }: &Push<'_>,
    tips: &[Tip],
    parents_of: &FxHashMap<ObjectId, Vec<ObjectId>>,
    holders: Vec<ObjectId>,
) -> Option<Rewind> {
    let reaching = with_descendants(holders, parents_of);
    let commits = tips.iter().filter_map(|(name, id)| Some((name, commit_of(git, *id)?)));
    let (name, tip) = commits.into_iter().find(|(_, commit)| reaching.contains(commit))?;
    let first_parent = |commit: &ObjectId| parents_of.get(commit)?.first().copied();
    let base = std::iter::successors(Some(tip), first_parent).find(|it| !reaching.contains(it));
    let is_current = name == "HEAD" || references.branch.as_ref() == Some(name);
    Some(Rewind { reference: (!is_current).then(|| name.clone()), base: base.map(short) })
}

struct Push<'a> {
    git: &'a gix::Repository,
    command: &'a Git,
    references: References,
    reftable: Reftable,
}

impl Push<'_> {
    fn setting(&self, key: &str) -> Option<String> {
        let mut given = self.command.settings.iter().filter_map(|it| it.split_once('='));
        let given = given.rfind(|(name, _)| name.eq_ignore_ascii_case(key));
        let stored = || Some(self.git.config_snapshot().string(key)?.to_string());
        given.map(|(_, value)| value.to_owned()).or_else(stored)
    }

    fn default_remote(&self) -> String {
        let head = self.references.branch.as_deref().unwrap_or_default();
        let of_branch =
            |key| self.setting(&format!("branch.{}.{key}", head.trim_start_matches("refs/heads/")));
        let only = || match &Vec::from_iter(self.git.remote_names())[..] {
            [only] => Some(only.to_string()),
            _ => None,
        };
        (of_branch("pushRemote").or_else(|| self.setting("remote.pushDefault")))
            .or_else(|| of_branch("remote"))
            .or_else(only)
            .unwrap_or_else(|| "origin".to_owned())
    }

    /// A source that does not resolve is left out, since git will fail on it.
    fn tips(&self, remote: &str, refspecs: &[String]) -> Vec<Tip> {
        let is_matching = self.setting("push.default").is_some_and(|it| it == "matching");
        let default = [if is_matching { ":" } else { "HEAD" }.to_owned()];
        let (mut tips, mut excluded) = (Vec::new(), Vec::new());
        for refspec in if refspecs.is_empty() { &default } else { refspecs } {
            let refspec = refspec.trim_start_matches('+');
            let source = refspec.rsplit_once(':').map_or(refspec, |(source, _)| source);
            let all = self.references.all.iter().cloned();
            if refspec == ":" {
                tips.extend(all.filter(|(name, _)| self.is_matched(name, remote)));
            } else if let Some(pattern) = source.strip_prefix('^') {
                excluded.push(pattern);
            } else if source.contains('*') {
                tips.extend(all.filter(|(name, _)| matches(source, name)));
            } else if !source.is_empty() {
                tips.extend(self.references.resolve(self.git, source));
            }
        }
        tips.retain(|(name, _)| !excluded.iter().any(|pattern| matches(pattern, name)));
        tips
    }

    fn is_matched(&self, name: &str, remote: &str) -> bool {
        name.strip_prefix("refs/heads/").is_some_and(|branch| {
            let tracking = format!("refs/remotes/{remote}/{branch}");
            self.references.all.iter().any(|(name, _)| *name == tracking)
        })
    }

    /// What a remote on this machine has, or else what any remote at its address was last seen to.
    fn on_remote(&self, remote: &str) -> FxHashSet<ObjectId> {
        let address_of = |name: &str| {
            let found = self.git.find_remote(name).ok().or_else(|| self.git.remote_at(name).ok());
            found?.url(Direction::Push).cloned()
        };
        let address = address_of(remote);
        let local = address.as_ref().filter(|url| url.scheme == gix::url::Scheme::File);
        let there = local.and_then(|url| {
            let start = self.git.workdir().unwrap_or(self.git.git_dir());
            let far = gix::open(start.join(url.path.to_string())).ok()?;
            Some(References::of(&far, self.reftable).ok()?.all)
        });
        // The remote may be ahead, and then only the records show what it has of ours.
        let is_exact =
            there.as_ref().is_some_and(|it| it.iter().all(|it| self.git.has_object(it.1)));
        let mut ids: FxHashSet<_> = there.into_iter().flatten().map(|(_, id)| id).collect();
        let place = |url: &gix::Url| {
            let path = url.path.to_string();
            (
                url.host().map(str::to_owned),
                path.trim_matches('/').trim_end_matches(".git").to_owned(),
            )
        };
        for name in self.git.remote_names().iter().map(ToString::to_string).filter(|_| !is_exact) {
            if address_of(&name).as_ref().map(place) == address.as_ref().map(place) {
                let start = format!("refs/remotes/{name}/");
                let tracking =
                    self.references.all.iter().filter(|(name, _)| name.starts_with(&start));
                ids.extend(tracking.map(|(_, id)| *id));
            }
        }
        ids
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern || name.strip_prefix("refs/heads/") == Some(pattern),
    }
}

fn commit_of(git: &gix::Repository, id: ObjectId) -> Option<ObjectId> {
    Some(git.find_object(id).ok()?.peel_to_commit().ok()?.id)
}

fn short(id: ObjectId) -> String {
    id.to_hex_with_len(SHORT_ID).to_string()
}
