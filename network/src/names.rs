//! Which names an address has in this run: from the answers that it was given, and `/etc/hosts`.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::MetadataExt;

use edward_core::Pid;
use edward_core::lru::Lru;
use edward_core::net::host_name;
use rustc_hash::FxHashMap;

use crate::dns::Resolved;

const LOCALHOST: &str = "localhost";
const REMEMBERED_ADDRESSES: usize = 32_768;
const NAMES_AN_ADDRESS: usize = 32;
const ASKERS_A_NAME: usize = 16;
const REMEMBERED_NAMES: usize = 1024;
const ADDRESSES_A_NAME: usize = 64;

struct Lookup {
    name: String,
    /// The latest first.
    askers: Vec<Pid>,
}

pub struct Names {
    /// The latest first.
    lookups: Lru<IpAddr, Vec<Lookup>>,
    /// The latest addresses of the latest names.
    addresses: Lru<String, Vec<IpAddr>>,
    hosts: Watched<FxHashMap<IpAddr, Vec<String>>>,
    resolver: Watched<Resolver>,
}

#[derive(Default)]
struct Resolver {
    servers: Vec<IpAddr>,
    search: Vec<String>,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            lookups: Lru::new(REMEMBERED_ADDRESSES),
            addresses: Lru::new(REMEMBERED_NAMES),
            hosts: Watched::new("/etc/hosts", read_hosts),
            resolver: Watched::new("/etc/resolv.conf", read_resolver),
        }
    }
}

impl Names {
    pub fn is_name_server(&mut self, address: IpAddr) -> bool {
        self.resolver.now().servers.contains(&address)
    }

    pub fn learn(&mut self, asker: Pid, Resolved { name, addresses }: Resolved) {
        for &address in &addresses {
            let mut lookups = self.lookups.remove(&address).unwrap_or_default();
            let earlier = lookups.iter().position(|it| it.name == name);
            let mut askers = earlier.map(|at| lookups.remove(at).askers).unwrap_or_default();
            askers.retain(|other| *other != asker);
            askers.truncate(ASKERS_A_NAME - 1);
            askers.insert(0, asker);
            lookups.truncate(NAMES_AN_ADDRESS - 1);
            lookups.insert(0, Lookup { name: name.clone(), askers });
            self.lookups.insert(address, lookups);
        }
        let mut earlier = self.addresses.remove(&name).unwrap_or_default();
        earlier.retain(|it| !addresses.contains(it));
        self.addresses
            .insert(name, addresses.into_iter().chain(earlier).take(ADDRESSES_A_NAME).collect());
    }

    /// Many sites may share an address, so the names that this process looked up, or else those in
    /// its command line, stand for it alone. Failing both, all do.
    pub fn of(
        &mut self,
        address: IpAddr,
        process: Pid,
        command_line: impl FnOnce() -> String,
    ) -> Vec<String> {
        let lookups = self.lookups.get(&address).map_or(&[][..], |it| it);
        let own = lookups.iter().filter(|it| it.askers.contains(&process));
        let mut names: Vec<_> = own.map(|it| it.name.clone()).collect();
        if names.is_empty() {
            names.extend(self.hosts.now().get(&address).into_iter().flatten().cloned());
            names.extend(lookups.iter().map(|it| it.name.clone()));
            if names.len() > 1 {
                narrow(&mut names, &command_line());
            }
        }
        if is_localhost(address) && !names.iter().any(|name| name == LOCALHOST) {
            names.push(LOCALHOST.to_owned());
        }
        if !lookups.is_empty() {
            // The resolver added the domain, and the user knows the host without it.
            let search = &self.resolver.now().search;
            let short = |name: &String| {
                let short = search.iter().find_map(|it| name.strip_suffix(it)?.strip_suffix('.'));
                short.map(str::to_owned)
            };
            names.extend(names.iter().filter_map(short).collect::<Vec<_>>());
        }
        names
    }

    /// The name's addresses but for this one, among which a resolver has to choose.
    pub fn alternatives(&mut self, address: IpAddr, name: &String) -> Vec<IpAddr> {
        let mut all = self.addresses.get(name).cloned().unwrap_or_default();
        all.extend(
            self.hosts.now().iter().filter(|(_, names)| names.contains(name)).map(|it| it.0),
        );
        all.retain(|other| *other != address);
        all
    }
}

/// Keeps the names that a command line has as hosts. A plain word such as `postgres` may be anything.
fn narrow(names: &mut Vec<String>, line: &str) {
    let line = line.to_ascii_lowercase();
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    let is_named = |name: &String| {
        line.match_indices(name.as_str()).any(|(at, _)| {
            let (before, after) = (&line[..at], &line[at + name.len()..]);
            let is_host = name.contains('.') || before.ends_with("://") || before.ends_with('@');
            is_host && !before.ends_with(is_in_name) && !after.starts_with(is_in_name)
        })
    };
    if names.iter().any(is_named) {
        names.retain(is_named);
    }
}

fn is_localhost(address: IpAddr) -> bool {
    address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST
}

/// A file that is read again when it has changed.
struct Watched<T> {
    path: &'static str,
    parse: fn(&str) -> T,
    read: Option<(Option<[i64; 4]>, T)>,
}

impl<T> Watched<T> {
    fn new(path: &'static str, parse: fn(&str) -> T) -> Self {
        Self { path, parse, read: None }
    }

    fn now(&mut self) -> &T {
        let facts = fs::metadata(self.path).ok();
        let stamp =
            facts.map(|it| [it.ino() as i64, it.size() as i64, it.ctime(), it.ctime_nsec()]);
        self.read.take_if(|(read_at, _)| *read_at != stamp);
        let text =
            || String::from_utf8_lossy(&fs::read(self.path).unwrap_or_default()).into_owned();
        &self.read.get_or_insert_with(|| (stamp, (self.parse)(&text()))).1
    }
}

/// The words of each line, without comments.
fn lines(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    text.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().split_whitespace())
}

fn address(word: Option<&str>) -> Option<IpAddr> {
    match word?.split('%').next()?.parse::<IpAddr>().ok()?.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => None,
        address => Some(address),
    }
}

fn read_hosts(text: &str) -> FxHashMap<IpAddr, Vec<String>> {
    let mut hosts = FxHashMap::<_, Vec<_>>::default();
    for mut words in lines(text) {
        if let Some(address) = address(words.next()) {
            hosts.entry(address).or_default().extend(words.filter_map(host_name));
        }
    }
    // Programs take `localhost` for either loopback address, whatever the file says.
    for address in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
        let names = hosts.entry(address).or_default();
        names.retain(|name| name != LOCALHOST);
        names.insert(0, LOCALHOST.to_owned());
    }
    hosts
}

fn read_resolver(text: &str) -> Resolver {
    let mut resolver = Resolver::default();
    for mut words in lines(text) {
        match words.next() {
            Some("nameserver") => resolver.servers.extend(address(words.next())),
            Some("search" | "domain") => resolver.search = words.filter_map(host_name).collect(),
            _ => {}
        }
    }
    if resolver.servers.is_empty() {
        resolver.servers.push(Ipv4Addr::LOCALHOST.into());
    }
    resolver
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_address_goes_by_the_name_that_the_process_used() {
        let mut names = Names {
            hosts: Watched::new("/", |_| {
                read_hosts("10.0.0.2 one.test two.test pg # three.test\r\n")
            }),
            resolver: Watched::new("/", |_| {
                read_resolver("search corp.test\nnameserver fe80::1%2")
            }),
            ..Names::default()
        };
        for (asker, name) in [(1, "a.test"), (2, "db.corp.test")] {
            let addresses = vec![[10, 0, 0, 1].into()];
            names.learn(Pid(asker), Resolved { name: name.into(), addresses });
        }
        for (last, process, line, expected) in [
            (1, 1, "", "a.test"),
            (1, 2, "", "db.corp.test db"),
            (1, 3, "", "db.corp.test a.test db"),
            (2, 3, "curl\0https://TWO.test/", "two.test"),
            (2, 3, "psql\0-U\0pg\0not-two.test", "one.test two.test pg"),
            (3, 1, "", ""),
        ] {
            let found = names.of([10, 0, 0, last].into(), Pid(process), || line.to_owned());
            assert_eq!(found.join(" "), expected);
        }
        assert!(names.is_name_server("fe80::1".parse().unwrap()));
        assert!(!names.is_name_server(Ipv4Addr::LOCALHOST.into()));
    }
}
