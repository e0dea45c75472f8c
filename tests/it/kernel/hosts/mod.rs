//! Connections: on record by default, and held to a list where there is one.

mod addresses;
mod names;
mod namespace;

use crate::support::Scratch;

/// The last run's connections, but for name servers and other Unix sockets, each as
/// `program transport host:port`, with ` refused` after it if it was.
fn connections(scratch: &Scratch) -> Vec<String> {
    let audit = scratch.edward(&["audit", "--json"]).exits(0).json();
    let all = audit["connections"].as_array().unwrap().iter();
    let listed = all.filter(|it| it["role"] != "name_server" && it["role"] != "socket");
    let mut lines: Vec<_> = listed
        .map(|it| {
            let program = it["program"].as_str().unwrap().rsplit('/').next().unwrap();
            let program: String = program.chars().take_while(char::is_ascii_alphabetic).collect();
            let host = it["host"].as_str().or(it["address"].as_str()).unwrap();
            let port = it["port"].as_u64().map(|port| format!(":{port}")).unwrap_or_default();
            let refused = if it["refused"] == true { " refused" } else { "" };
            format!("{program} {} {host}{port}{refused}", it["transport"].as_str().unwrap())
        })
        .collect();
    lines.sort();
    lines.dedup();
    lines
}
