//! Another thread swaps the address, or the socket, under a call that is being checked.

use super::{count, protection};
use crate::programs::program;
use crate::support::Scratch;
use crate::support::echo::Echo;

#[test]
fn a_raced_address_reaches_no_host_off_the_list() {
    for way in ["connect", "fastopen", "sendto", "sendmmsg", "descriptor"] {
        let scratch = Scratch::new();
        let [listed, other] = Echo::on_one_port(["127.0.0.1", "127.0.0.2"]);
        let (times, port) = (count(1_000, 100_000), listed.address.port());
        let script =
            format!("exec {} race {way} {times} {port} 127.0.0.1 127.0.0.2", program("sockets"));
        let outcome = scratch.run(&["--allow-host", "127.0.0.1"], &script).exits(0);
        let passed: usize = outcome.stdout.trim().parse().unwrap();
        println!("{way}: {passed} of {times} went to the listed host");
        assert_eq!(scratch.rules("block"), ["NET-HOST-UNLISTED"], "{way}");
        let protection = protection(&scratch);
        let lacks = |gap: &str| protection["gaps"].to_string().contains(gap);
        // docs/network.md says which of these the kernel has to help with.
        let is_promised = match way {
            "descriptor" => {
                protection["floor"] == true && protection["landlock_abi"].as_u64() >= Some(4)
            }
            "sendto" | "sendmmsg" => !lacks("pidfd-getfd"),
            _ => true,
        };
        assert!(other.arrivals() == 0 || !is_promised, "{way}");
    }
}
