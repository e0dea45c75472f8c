//! What a command that crossed a red line would do to files.

use std::path::PathBuf;

use super::invocation::Invocation;
use super::{Effect, secrets};
use crate::files::{Clean, Push};

pub fn deleted_trees(invocation: &Invocation) -> Option<Effect> {
    let targets = invocation.operands().filter(|target| !target.is_empty());
    Some(Effect::DeletesTrees(targets.map(|target| invocation.path(target)).collect()))
}

pub fn shown_secrets(invocation: &Invocation) -> Option<Effect> {
    let files = secrets::shown(invocation).into_iter();
    Some(Effect::ReadsSecrets(files.map(|file| invocation.path(file)).collect()))
}

pub fn database_file(invocation: &Invocation) -> Option<Effect> {
    let is_embedded = matches!(invocation.program, "sqlite3" | "sqlite" | "duckdb");
    let file = invocation.operands().next().filter(|_| is_embedded)?;
    known_file(invocation, file)
}

pub fn disk_image(invocation: &Invocation) -> Option<Effect> {
    let names_a_device = invocation.operands().any(|word| word.starts_with("/dev/"));
    let file = invocation.operands().last().filter(|_| !names_a_device)?;
    known_file(invocation, file)
}

/// A URI or an unknown expansion is not the name of the file that it leads to.
fn known_file(invocation: &Invocation, word: &str) -> Option<Effect> {
    (!word.contains(['$', '`', ':', '~'])).then(|| Effect::WipesFile(invocation.path(word)))
}

fn git_directory(invocation: &Invocation) -> PathBuf {
    let mut directory = invocation.command.directory.clone();
    directory.extend(invocation.values("C").chain(invocation.values("work-tree")));
    directory
}

/// The paths that git is given. Where one has magic there are none, which means all.
fn pathspecs(invocation: &Invocation) -> Vec<PathBuf> {
    let paths = || invocation.operands().skip(1);
    let is_plain = paths().all(|path| !path.starts_with(':'));
    paths().filter(|_| is_plain).map(PathBuf::from).collect()
}

fn other_than_head(revision: Option<&str>) -> Option<String> {
    revision.filter(|&revision| revision != "HEAD" && revision != "@").map(str::to_owned)
}

pub fn discarded_work_tree(invocation: &Invocation) -> Option<Effect> {
    Some(Effect::DiscardsChanges {
        directory: git_directory(invocation),
        paths: Vec::new(),
        revision: other_than_head(invocation.operands().nth(1)),
    })
}

pub fn discarded_by_force(invocation: &Invocation) -> Option<Effect> {
    let mut from_dashes = invocation.command.argv.iter().skip_while(|word| *word != "--");
    match from_dashes.nth(1) {
        Some(_) => discarded_paths(invocation),
        None => discarded_work_tree(invocation),
    }
}

pub fn discarded_paths(invocation: &Invocation) -> Option<Effect> {
    Some(Effect::DiscardsChanges {
        directory: git_directory(invocation),
        paths: pathspecs(invocation),
        revision: other_than_head(invocation.values("s|source").last()),
    })
}

/// `None` where the push may reach more than the branches that it names.
pub fn forced_push(invocation: &Invocation) -> Option<Effect> {
    let reaches_further = invocation.has(
        "-c|--config-env|--git-dir|--work-tree|--repo|--all|--branches|--mirror|--tags|--prune|\
         --recurse-submodules|--receive-pack|--exec",
    );
    (!reaches_further).then(|| Effect::ForcesPush(push(invocation)))
}

pub fn push(invocation: &Invocation) -> Push {
    let argv = &invocation.command.argv;
    let mut operands = invocation.operands().skip(1).map(str::to_owned);
    let (remote, refspecs): (_, Vec<_>) = (operands.next(), operands.collect());
    // Plain force outranks a lease, and a lease that names a commit may name anybody's.
    let has_lease = !invocation.has("-f")
        && !refspecs.iter().any(|refspec| refspec.starts_with('+'))
        && !argv.iter().any(|word| word == "--force" || word == "--no-force-with-lease")
        && !argv.iter().any(|word| word.starts_with("--force-w") && word.contains(':'));
    Push { directory: git_directory(invocation), remote, refspecs, has_lease }
}

/// `None` where the repository may be elsewhere, or is named in a file.
pub fn pruned_backups(invocation: &Invocation) -> Option<Effect> {
    let (variable, may_be_operand) = match invocation.program {
        "restic" if !invocation.has("--repository-file") => ("RESTIC_REPOSITORY", false),
        "borg" => ("BORG_REPO", true),
        _ => return None,
    };
    let by_option = invocation.values("r|repo").last();
    let operands = invocation.operands().filter(|_| may_be_operand);
    let words = operands.chain(by_option.or(invocation.command.environment.get(variable)));
    let paths = words.map(|word| {
        let word = word.strip_prefix("local:").unwrap_or(word).split("::").next()?;
        (!word.contains([':', '$', '`', '~'])).then(|| invocation.path(word))
    });
    paths.collect::<Option<_>>().map(Effect::PrunesBackups)
}

pub fn cleaned_files(invocation: &Invocation) -> Option<Effect> {
    let patterns: Vec<_> = invocation.values("e|exclude").map(str::to_owned).collect();
    // With -X, or after a `!`, a pattern adds to what goes.
    let spares = !invocation.has("-X") && !patterns.iter().any(|it| it.starts_with('!'));
    let adds = !spares && !patterns.is_empty();
    let clean = Clean {
        ignored: invocation.has("-x|-X") || adds,
        not_ignored: !invocation.has("-X") || adds,
        // Git enters untracked folders with no -d once it is given a path.
        directories: invocation.has("-d") || invocation.operands.len() > 1,
        spared: if spares { patterns } else { Vec::new() },
    };
    let (directory, paths) = (git_directory(invocation), pathspecs(invocation));
    Some(Effect::CleansUntracked { directory, paths, clean })
}
