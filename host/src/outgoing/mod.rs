//! Searches what a push, a commit or a publish would carry for the secrets that the run found.

mod archive;
mod baseline;
mod changes;
mod commit;
mod known;
mod package;
mod push;
mod references;
mod search;

use std::path::Path;

use edward_core::outgoing::{Carried, Git, Outgoing};

pub use self::known::Known;
use self::search::Search;
use crate::Launch;

/// `is_secret` says whether a secret file counts: one that the run made does not.
pub fn secrets_in(
    outgoing: &Outgoing,
    known: &Known,
    launch: &Launch,
    is_secret: &dyn Fn(&Path) -> bool,
) -> Carried {
    let mut search = Search::new(known, launch, is_secret);
    let searched = match outgoing {
        _ if known.is_empty() => Ok(()),
        Outgoing::Push { git, remote, refspecs } => open(git)
            .and_then(|it| push::search(&mut search, &it, git, remote.as_deref(), refspecs)),
        Outgoing::Commit { git, unstaged, messages } => {
            open(git).and_then(|it| commit::search(&mut search, &it, unstaged, messages))
        }
        Outgoing::Package(package) => {
            package::search(&mut search, package);
            Ok(())
        }
    };
    if let Err(cause) = searched {
        search.skip(format!("the repository cannot be read: {cause}"));
    }
    search.carried
}

fn open(git: &Git) -> anyhow::Result<gix::Repository> {
    let mut repository = match &git.git_directory {
        Some(directory) => gix::open(git.directory.join(directory))?,
        None => gix::discover(&git.directory)?,
    };
    // A push sends the objects themselves, whatever `git replace` shows in their place.
    repository.objects.ignore_replacements = true;
    Ok(repository)
}
