//! What a repository's records say of a branch that is about to be pushed.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use edward_core::host::{DroppedCommit, PushedBranch, PushedHistory};
use edward_core::job::PushedTip;
use gix::ObjectId;
use gix::remote::Direction;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{files, repository};

const MAX_LOG_BYTES: u64 = 1 << 20;
const MAX_OWN_COMMITS: usize = 10_000;
/// How the reflog's entry begins where git made the commit here.
const MAKING_COMMANDS: &[&str] = &["commit", "cherry-pick", "revert", "am"];
/// What the entry holds where git made it from an earlier one.
const REMAKING_MARKS: &[&str] =
    &["(pick)", "(reword)", "(edit)", "(squash)", "(fixup)", "(continue)", "(merge)", "(amend)"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Made {
    Anew,
    /// By a rebase or an amendment, from a commit that may be somebody else's.
    Again,
}

/// What a commit keeps when it is made again: its author's address, and when that person wrote it.
type Authorship = (Vec<u8>, i64);

/// `None` unless the push takes a local branch or HEAD to one branch at one address.
pub fn pushed_branch(
    directory: &Path,
    remote: Option<&str>,
    refspec: Option<&str>,
) -> Option<PushedBranch> {
    let git = gix::discover(directory).ok()?;
    let config = git.config_snapshot();
    let setting = |key: &str| config.string(key).map(|value| value.to_string());
    let current = git.head_name().ok()?.map(|name| name.shorten().to_string());
    let short = |name: &str| name.strip_prefix("refs/heads/").unwrap_or(name).to_owned();
    let (source, destination) = match refspec.map(|it| it.trim_start_matches('+')) {
        Some(refspec) => refspec.split_once(':').map_or((refspec, None), |(a, b)| (a, Some(b))),
        None => ("HEAD", None),
    };
    let source = if matches!(source, "HEAD" | "@") { current.clone() } else { Some(short(source)) };
    let of_current = |key: &str| setting(&format!("branch.{}.{key}", current.as_ref()?));
    let remote = (remote.map(str::to_owned))
        .or_else(|| of_current("pushRemote"))
        .or_else(|| setting("remote.pushDefault"))
        .or_else(|| of_current("remote"))
        .unwrap_or_else(|| "origin".to_owned());
    if destination.is_none() {
        let source = source.as_ref()?;
        let upstream = setting(&format!("branch.{source}.merge")).map(|name| short(&name));
        let keeps_its_name = match setting("push.default").as_deref() {
            Some("upstream" | "tracking") => upstream.is_none_or(|name| name == *source),
            Some("matching") => refspec.is_some(),
            _ => true,
        };
        (keeps_its_name && setting(&format!("remote.{remote}.push")).is_none()).then_some(())?;
    }
    let name = destination.map(short).or_else(|| source.clone())?;
    // Git completes these to a reference of another kind, or to one of another name.
    let is_plain = !name.contains('*')
        && !["refs", "heads", "tags", "remotes", "HEAD"].contains(&name.split('/').next()?);
    let values = |key| config.strings(&format!("remote.{remote}.{key}")).unwrap_or_default();
    // A lease goes by the remote-tracking branch, so that has to be where it usually is.
    let tracks_as_usual = values("fetch").iter().all(|refspec| {
        let refspec = refspec.to_string();
        refspec.trim_start_matches('+').split_once(':').is_none_or(|(from, to)| {
            match from.strip_prefix("refs/heads/") {
                Some(branch) => to == format!("refs/remotes/{remote}/{branch}"),
                None => from.starts_with("refs/") && !from.starts_with("refs/*"),
            }
        })
    });
    (is_plain && tracks_as_usual && values("url").len() <= 1 && values("pushurl").len() <= 1)
        .then_some(())?;

    let tip_of = |name: &str| Some(git.find_reference(name).ok()?.try_id()?.to_string());
    let commit = match &source {
        Some(source) => tip_of(&format!("refs/heads/{source}"))?,
        None => git.head_id().ok()?.to_string(),
    };
    let log = git.common_dir().join("logs/refs/heads").join(&name);
    Some(PushedBranch {
        directory: directory.to_owned(),
        repository: files::real_path(git.common_dir()),
        address: address(&git, &url(&git, &remote)?),
        last_seen: tip_of(&format!("refs/remotes/{remote}/{name}")),
        log: source.filter(|source| *source == name).and_then(|_| Some(files::facts(&log)?.id)),
        remote,
        name,
        commit,
    })
}

/// Where a push to `remote` goes, which is a name or an address.
pub fn url(git: &gix::Repository, remote: &str) -> Option<gix::Url> {
    let remote = match git.try_find_remote(remote) {
        Some(named) => named.ok()?,
        None => git.remote_at(gix::url::parse(remote).ok()?).ok()?,
    };
    remote.url(Direction::Push).cloned()
}

/// The repository on this machine that `url` leads to.
pub fn local_path(git: &gix::Repository, url: &gix::Url) -> Option<std::path::PathBuf> {
    let start = git.workdir().unwrap_or(git.git_dir());
    (url.scheme == gix::url::Scheme::File)
        .then(|| files::real_path(&start.join(OsStr::from_bytes(&url.path))))
}

/// Leaves out the user and the password, which are secrets, and change.
fn address(git: &gix::Repository, url: &gix::Url) -> String {
    if let Some(path) = local_path(git, url) {
        return path.to_string_lossy().into_owned();
    }
    let port = url.port.map(|port| format!(":{port}")).unwrap_or_default();
    let path = url.path.to_string();
    let path = path.split('?').next().unwrap_or_default().trim_start_matches('/');
    format!("{}{port}/{path}", url.host().unwrap_or_default())
}

/// Follows the pushed commit back through those that were made here, if `is_own` agrees.
pub fn history(
    branch: &PushedBranch,
    earlier: &[&PushedTip],
    is_own: &dyn Fn(&DroppedCommit) -> bool,
    launched: SystemTime,
) -> Option<PushedHistory> {
    let git = gix::discover(&branch.directory).ok()?;
    let made_here = made_here(&git);
    let is_runs = |id| is_own(&repository::describe_commit(&git, id, launched));
    let originals: LazyCell<FxHashSet<_>, _> = LazyCell::new(|| {
        let anew = made_here.iter().filter(|&(&id, &made)| made == Made::Anew && is_runs(id));
        let pushed = earlier.iter().filter_map(|tip| own_commits(&git, tip)).flatten();
        anew.map(|(&id, _)| id).chain(pushed).filter_map(|id| authorship(&git, id)).collect()
    });
    let launched_s = launched.duration_since(UNIX_EPOCH).ok()?.as_secs() as i64;
    let is_jobs = |written: Authorship| written.1 > launched_s || originals.contains(&written);
    let is_made = |id| match made_here.get(&id) {
        Some(Made::Anew) => is_runs(id),
        Some(Made::Again) => is_runs(id) && authorship(&git, id).is_some_and(is_jobs),
        None => false,
    };
    let top: ObjectId = branch.commit.parse().ok()?;
    let (mut pending, mut seen, mut others) = (vec![top], FxHashSet::default(), Vec::new());
    while let Some(id) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        (seen.len() <= MAX_OWN_COMMITS).then_some(())?;
        let holds_it =
            |tip: &&&PushedTip| tip.commit.parse().is_ok_and(|it| leads_to(&git, id, it));
        if is_made(id) {
            pending.extend(git.find_commit(id).ok()?.parent_ids().map(|parent| parent.detach()));
        } else if is_on_another_branch(&git, id, &branch.name) {
            // The remote has it whatever becomes of this branch.
        } else if let Some(tip) = earlier.iter().find(holds_it) {
            others.extend(tip.others.iter().cloned());
        } else {
            others.push(id.to_string());
        }
    }
    others.sort();
    others.dedup();
    Some(PushedHistory { is_own_commit: is_made(top), others })
}

/// The commits under a tip that the job pushed, down to those that the remote's other branches have.
fn own_commits(git: &gix::Repository, tip: &PushedTip) -> Option<Vec<ObjectId>> {
    let others = tip.others.iter().filter_map(|id| id.parse().ok());
    let walk = git.rev_walk([tip.commit.parse::<ObjectId>().ok()?]);
    let commits = walk.with_hidden(others.chain(other_tips(git, &tip.branch)?)).all().ok()?;
    Some(commits.map_while(Result::ok).take(MAX_OWN_COMMITS).map(|commit| commit.id).collect())
}

fn authorship(git: &gix::Repository, id: ObjectId) -> Option<Authorship> {
    let commit = git.find_commit(id).ok()?;
    let author = commit.author().ok()?;
    Some((author.email.to_vec(), author.seconds()))
}

pub fn keeps(branch: &PushedBranch, commit: &str) -> Option<bool> {
    let git = gix::discover(&branch.directory).ok()?;
    Some(leads_to(&git, commit.parse().ok()?, branch.commit.parse().ok()?))
}

fn leads_to(git: &gix::Repository, ancestor: ObjectId, commit: ObjectId) -> bool {
    ancestor == commit
        || git.merge_base(ancestor, commit).ok().flatten().is_some_and(|it| it == ancestor)
}

/// Where the remotes' branches stand, but for those of this name.
fn other_tips(git: &gix::Repository, name: &str) -> Option<Vec<ObjectId>> {
    let (references, ending) = (git.references().ok()?, format!("/{name}"));
    let others = (references.remote_branches().ok()?.flatten())
        .filter(|other| !other.name().as_bstr().ends_with(ending.as_bytes()));
    Some(others.filter_map(|other| Some(other.try_id()?.detach())).collect())
}

fn is_on_another_branch(git: &gix::Repository, commit: ObjectId, name: &str) -> bool {
    let tips = other_tips(git, name).unwrap_or_default();
    tips.contains(&commit) || {
        let only_its_own = git.rev_walk([commit]).with_hidden(tips).all();
        only_its_own.is_ok_and(|mut commits| commits.next().is_none())
    }
}

/// The commits that the end of HEAD's reflog shows to be made in this work tree, and not fetched.
fn made_here(git: &gix::Repository) -> FxHashMap<ObjectId, Made> {
    let mut bytes = Vec::new();
    if let Some((mut file, length)) = files::open(&git.git_dir().join("logs/HEAD")) {
        let start = file.seek(SeekFrom::Start(length.saturating_sub(MAX_LOG_BYTES)));
        let _ = start.and_then(|_| file.take(MAX_LOG_BYTES).read_to_end(&mut bytes));
    }
    let made = |line: &str| {
        let (record, message) = line.split_once('\t')?;
        let is_anew = (MAKING_COMMANDS.contains(&message.split([' ', ':']).next()?)
            && !message.starts_with("commit (amend)"))
            || message.contains(": Merge made by");
        let is_making = is_anew || REMAKING_MARKS.iter().any(|mark| message.contains(mark));
        let id = record.split(' ').nth(1)?.parse().ok()?;
        let made = if is_anew { Made::Anew } else { Made::Again };
        (is_making && !message.ends_with(": fast-forward")).then_some((id, made))
    };
    String::from_utf8_lossy(&bytes).lines().filter_map(made).collect()
}
