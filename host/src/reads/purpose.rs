//! What this machine shows of why a credential store was read.

use std::path::Path;
use std::{env, fs};

use edward_core::Pid;
use edward_core::secret_reads::{LOGIN_MS, Store, StoreRead};

use crate::{files, secrets};

const MAX_TEXT_BYTES: u64 = 256 << 10;
const MAX_WORDS: usize = 8;
/// The unit of times in `/proc`.
const TICK_MS: u64 = 10;
const MANIFESTS: &str = "requirements.txt requirements-dev.txt pyproject.toml setup.py Pipfile \
    uv.lock poetry.lock package.json go.mod Cargo.toml Gemfile pom.xml build.gradle \
    build.gradle.kts composer.json";

/// Whether one of the store's tools has just started on this machine, with this home folder.
pub fn is_used_by_a_tool(store: &Store) -> bool {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec as u64 * 1000;
    let home = [b"HOME=", env::var_os("HOME").unwrap_or_default().as_encoded_bytes()].concat();
    let is_user = |process: &Path| {
        let stat = fs::read_to_string(process.join("stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let started = rest.split_whitespace().nth(19)?.parse::<u64>().ok()? * TICK_MS;
        (store.is_tool(name) && now.saturating_sub(started) < LOGIN_MS).then_some(())?;
        Some(fs::read(process.join("environ")).ok()?.split(|&byte| byte == 0).any(|it| it == home))
    };
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .any(|it| is_user(&it.path()) == Some(true))
}

/// Whether the store, its settings or the process's variables give this host as an endpoint.
pub fn is_endpoint(read: &StoreRead, process: Pid, host: &str) -> bool {
    let variables = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
    let variables = String::from_utf8_lossy(&variables);
    let variables = variables.split('\0').filter(|it| it.starts_with("AWS_ENDPOINT_URL"));
    let variables = variables.filter(|_| read.path.ends_with(".aws/credentials"));
    let stored = [read.path.clone(), read.path.with_file_name("config")];
    let stored = stored.iter().filter_map(|path| secrets::head(path));
    let texts: Vec<_> = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || ".-".contains(it);
    let addresses = texts.iter().flat_map(|it| it.lines()).filter(|it| it.contains("://"));
    (addresses.chain(variables).flat_map(|line| line.split(|it| !is_in_name(it))))
        .filter(|name| name.contains('.'))
        .any(|name| host.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with('.')))
}

/// Whether the read looks like a library's: the program or its project uses one that logs in with
/// this store, and nothing that it was given spells the store out.
pub fn is_by_library(read: &StoreRead, process: Pid) -> bool {
    let here = fs::read_link(format!("/proc/{process}/cwd")).unwrap_or_default();
    let text_of = |path: &Path| {
        let is_plain = !edward_core::secret_file::is_secret_name(path);
        let bytes = is_plain.then(|| files::read(path, MAX_TEXT_BYTES))??;
        String::from_utf8(bytes).ok()
    };
    let line = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    let mut code = vec![String::from_utf8_lossy(&line).into_owned()];
    let words: Vec<_> =
        code[0].split('\0').skip(1).take(MAX_WORDS).map(|it| here.join(it)).collect();
    code.extend(words.iter().filter_map(|path| text_of(path)));
    if code.iter().any(|text| read.store.has_library_in(text)) {
        return true;
    }
    let folders = [Some(here), secrets::searched_workspace()].into_iter().flatten();
    let mut manifests = folders.flat_map(|it| MANIFESTS.split(' ').map(move |name| it.join(name)));
    !read.is_named
        && !code.iter().any(|text| read.store.is_named_in(text))
        && manifests.any(|path| text_of(&path).is_some_and(|it| read.store.has_library_in(&it)))
}
