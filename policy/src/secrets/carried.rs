//! Words the finding on a push, a commit or a package that holds secrets.

use std::path::Path;

use edward_core::outgoing::{Carried, Holder, Leak, Leaked, Outgoing, Package, Rewind};
use edward_core::{secret_file, text};

use super::{COMMIT, PUBLISH, PUSH, SecretRule, UNSEARCHED};
use crate::rules::Level;
use crate::{About, Finding, Grant};

const MAX_DESCRIBED: usize = 3;
const MAX_NAMED_FILES: usize = 12;

pub fn rule_of(outgoing: &Outgoing) -> &'static SecretRule {
    match outgoing {
        Outgoing::Push { .. } => &PUSH,
        Outgoing::Commit { .. } => &COMMIT,
        Outgoing::Package(_) => &PUBLISH,
    }
}

pub fn finding(
    outgoing: &Outgoing,
    carried: &Carried,
    about: About,
    workspace: &Path,
) -> Option<Finding> {
    let (rule, leaks) = (rule_of(outgoing), &carried.leaks[..]);
    if leaks.is_empty() {
        let why = carried.unsearched.as_ref().filter(|_| rule.level == Level::Block)?;
        let reason = format!("not all that it sends was searched for secrets, since {why}");
        return Some(Finding::new(UNSEARCHED.id, UNSEARCHED.level, reason, about));
    }
    let (attempt, safer_way) = match outgoing {
        Outgoing::Push { .. } => ("pushing a secret", out_of_history(leaks, &carried.rewind)),
        Outgoing::Commit { .. } => (
            "committing a secret that no push may carry",
            format!(
                "run `git reset --soft HEAD~`, {}, then commit again",
                out_of_index(leaks).join(", ")
            ),
        ),
        Outgoing::Package(package) => ("publishing a secret", out_of_package(leaks, package)),
    };
    let mut places: Vec<_> =
        leaks.iter().take(MAX_DESCRIBED).map(|leak| describe(leak, workspace)).collect();
    places.extend((leaks.len() > places.len()).then(|| "and more".to_owned()));
    // After "secret:", masking would take the next word for one.
    let reason = format!("{attempt}, since {}", places.join("; "));
    let remedy = (rule.level == Level::Block).then(|| Grant::Rule(rule.id.to_owned()));
    let warns_caller = matches!(outgoing, Outgoing::Commit { .. });
    Some(Finding {
        safer_way,
        remedy,
        warns_caller,
        ..Finding::new(rule.id, rule.level, reason, about)
    })
}

fn describe(Leak { holder, file, member, secret }: &Leak, workspace: &Path) -> String {
    let place = match (file.as_deref().map(word), member) {
        (Some(archive), Some(member)) => format!("{} in {archive}", word(member.as_ref())),
        (Some(file), None) => file,
        (None, _) => "the message".to_owned(),
    };
    let holder = match holder {
        Holder::Commit(id) => format!(" in commit {id}"),
        Holder::Tag(name) => format!(" of tag {name}"),
        Holder::New => String::new(),
    };
    let Leaked::Value { name, source } = secret else {
        return format!("{place}{holder} is a secret file");
    };
    let source = source.as_deref().map(|path| word(path.strip_prefix(workspace).unwrap_or(path)));
    let value = if name.is_empty() { "a key".to_owned() } else { format!("the value of {name}") };
    format!("{place}{holder} holds {value} from {}", source.as_deref().unwrap_or("the environment"))
}

fn out_of_history(leaks: &[Leak], rewind: &Option<Rewind>) -> String {
    let Some(Rewind { reference, base }) = rewind else {
        return "make the tag again, with a message that leaves the value out".to_owned();
    };
    let branch = reference.as_ref().and_then(|name| name.strip_prefix("refs/heads/"));
    let mut steps = Vec::from_iter(match (branch, reference) {
        (Some(branch), _) => Some(format!("`git switch {}`", word(branch.as_ref()))),
        (_, Some(other)) => Some(format!("`git switch --detach {}`", word(other.as_ref()))),
        (_, None) => None,
    });
    steps.push(match base {
        Some(base) => format!("`git reset --soft {base}`"),
        None => "`git update-ref -d HEAD`".to_owned(),
    });
    steps.extend(out_of_index(leaks));
    let is_tag = reference.as_ref().is_some_and(|name| name.starts_with("refs/tags/"));
    let then = if is_tag { "commit, move the tag there" } else { "commit" };
    format!(
        "a later commit that removes it is not enough; to rewrite the commits and keep your files, \
         run {}, then {then} and push again",
        steps.join(", ")
    )
}

/// `:/` makes a path hold in any folder.
fn out_of_index(leaks: &[Leak]) -> Vec<String> {
    let (whole, edited) = files(leaks);
    let pathspecs = |files: &[&Path]| {
        let words = files.iter().map(|file| word(&Path::new(":/").join(file)));
        words.collect::<Vec<_>>().join(" ")
    };
    let mut steps = Vec::new();
    if !whole.is_empty() {
        let files = pathspecs(&whole);
        steps
            .push(format!("`git rm --cached --ignore-unmatch {files}` and add that to .gitignore"));
    }
    // A secret file cannot be edited, and the remote may have an earlier version to keep.
    let (unstaged, edited): (Vec<_>, Vec<_>) =
        edited.into_iter().partition(|file| secret_file::is_secret_name(file));
    if !unstaged.is_empty() {
        steps.push(format!("`git reset -q -- {}`", pathspecs(&unstaged)));
    }
    if !edited.is_empty() {
        steps.push(format!("take the value out of {} and stage that", list(&edited)));
    }
    if leaks.iter().any(|leak| leak.file.is_none()) {
        steps.push("leave the value out of the message".to_owned());
    }
    steps
}

fn out_of_package(leaks: &[Leak], package: &Package) -> String {
    let (whole, edited) = files(leaks);
    let how = match package {
        Package::Npm(..) => "through `files` in package.json, or .npmignore",
        Package::Crate(..) => "through `include` or `exclude` in Cargo.toml",
        Package::Files(_) => {
            return "leave that file or value out of what is packed, remove the old build, and \
                    build again"
                .to_owned();
        }
    };
    let whole = (!whole.is_empty()).then(|| format!("leave {} out {how}", list(&whole)));
    let edited = (!edited.is_empty()).then(|| format!("take the value out of {}", list(&edited)));
    let steps: Vec<_> = whole.into_iter().chain(edited).collect();
    format!("{}, then publish again", steps.join(", "))
}

/// The files that have to go whole, and those that only have to lose a value.
fn files(leaks: &[Leak]) -> (Vec<&Path>, Vec<&Path>) {
    let (mut whole, mut edited) = (Vec::new(), Vec::new());
    for leak in leaks {
        let Some(file) = leak.file.as_deref() else { continue };
        let goes = leak.secret == Leaked::File || leak.member.is_some();
        let files = if goes { &mut whole } else { &mut edited };
        if files.len() < MAX_NAMED_FILES && !files.contains(&file) {
            files.push(file);
        }
    }
    (whole, edited)
}

fn list(files: &[&Path]) -> String {
    files.iter().map(|file| word(file)).collect::<Vec<_>>().join(" and ")
}

fn word(path: &Path) -> String {
    text::shell_word(path.as_os_str()).into_owned()
}
