//! The settings that change what a plain `git push` does.

use std::path::Path;

use gix::remote::Direction;

pub fn read(directory: &Path) -> Option<Vec<String>> {
    let repository = gix::discover(directory).ok()?;
    let config = repository.config_snapshot();
    let mut settings = Vec::new();
    for remote in repository.remote_names() {
        let key = |name| format!("remote.{remote}.{name}");
        let (mirror, push) = (key("mirror"), key("push"));
        settings.extend(config.boolean(&mirror).map(|is_on| format!("{mirror}={is_on}")));
        let refspecs = config.strings(&push).unwrap_or_default();
        settings.extend(refspecs.iter().map(|refspec| format!("{push}={refspec}")));
    }
    let branch = repository.head_name().ok().flatten();
    let of_branch =
        branch.and_then(|it| repository.branch_remote_name(it.shorten(), Direction::Push));
    let default = (of_branch.map(|name| name.as_bstr().to_string()))
        .or_else(|| Some(repository.remote_default_name(Direction::Push)?.to_string()));
    settings.extend(default.map(|name| format!("remote.pushDefault={name}")));
    Some(settings)
}
