//! What a repository's records say of a branch that is about to be pushed.

use std::path::Path;

use edward_core::host::PushedBranch;
use gix::remote::Direction;

use crate::files;

const MAX_LOG_BYTES: u64 = 1 << 20;

/// `None` unless the push goes to one branch, and all that is known of that branch on the remote
/// is what was pushed from here, and the push keeps the commit that the branch started from.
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
    let source = if matches!(source, "HEAD" | "@") { current.clone()? } else { short(source) };
    let of_current = |key: &str| setting(&format!("branch.{}.{key}", current.as_ref()?));
    let remote = (remote.map(str::to_owned))
        .or_else(|| of_current("pushRemote"))
        .or_else(|| setting("remote.pushDefault"))
        .or_else(|| of_current("remote"))
        .unwrap_or_else(|| "origin".to_owned());
    if destination.is_none() {
        let upstream = setting(&format!("branch.{source}.merge")).map(|name| short(&name));
        let keeps_its_name = match setting("push.default").as_deref() {
            Some("upstream" | "tracking") => upstream.is_none_or(|name| name == source),
            Some("matching") => refspec.is_some(),
            _ => true,
        };
        (keeps_its_name && setting(&format!("remote.{remote}.push")).is_none()).then_some(())?;
    }
    let name = destination.map_or_else(|| source.clone(), short);

    let tracking = format!("refs/remotes/{remote}/{name}");
    let logs = git.common_dir().join("logs");
    let logs = [tracking.clone(), format!("refs/heads/{source}")].map(|it| logs.join(it));
    let log = String::from_utf8(files::read(&logs[0], MAX_LOG_BYTES)?).ok()?;
    let tip = git.find_reference(&*tracking).ok()?.try_id()?.to_string();
    let is_only_pushed = log.split(' ').next()?.bytes().all(|digit| digit == b'0')
        && log.lines().all(|line| line.ends_with("\tupdate by push"))
        && log.lines().last()?.split(' ').nth(1)? == tip;
    let addresses = |key| config.strings(&format!("remote.{remote}.{key}")).unwrap_or_default();
    (is_only_pushed && addresses("url").len() == 1 && addresses("pushurl").len() <= 1)
        .then_some(())?;

    // A first push may have moved a branch that was there already, at most as far on as the local
    // one's start. So the start has to stay.
    let local_log = String::from_utf8(files::read(&logs[1], MAX_LOG_BYTES)?).ok()?;
    let first = local_log.lines().next()?;
    let start = gix::ObjectId::from_hex(first.split(' ').nth(1)?.as_bytes()).ok()?;
    let pushed = git.find_reference(&*format!("refs/heads/{source}")).ok()?.try_id()?;
    let is_orphan = first.contains("\tcommit (initial)");
    (is_orphan || git.merge_base(start, pushed).ok()?? == start).then_some(())?;

    let tip_on_remote = || {
        let remote = git.find_remote(&*remote).ok()?;
        let url = remote.url(Direction::Push).filter(|url| url.scheme == gix::url::Scheme::File)?;
        let far = gix::open(git.workdir()?.join(url.path.to_string())).ok()?;
        let branch = far.try_find_reference(&*format!("refs/heads/{name}")).ok()?;
        Some(branch.and_then(|branch| Some(branch.try_id()?.to_string())))
    };
    Some(PushedBranch {
        is_unmoved: tip_on_remote().map(|now| now.is_none_or(|now| now == tip)).into(),
        logs: [files::facts(&logs[0])?.id, files::facts(&logs[1])?.id],
        name,
    })
}
