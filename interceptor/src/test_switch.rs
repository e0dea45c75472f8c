//! `EDWARD_TEST_HIDE`, with which tests pretend to run on an older kernel.
//!
//! A release build has no such switch, since a variable must not be able to weaken a run.

#[cfg(debug_assertions)]
pub use enabled::is_hidden;

#[cfg(not(debug_assertions))]
pub fn is_hidden(_feature: &str) -> bool {
    false
}

#[cfg(debug_assertions)]
mod enabled {
    use std::sync::LazyLock;

    /// Each feature that `EDWARD_TEST_HIDE` can name, and the release that brought it.
    const INTRODUCED: &[(&str, (u32, u32))] = &[
        ("children", (3, 5)),
        ("ptrace", (3, 5)),
        ("sock-diag", (3, 5)),
        ("namespaces", (3, 8)),
        ("notify", (5, 0)),
        ("pidfd-getfd", (5, 6)),
        ("close-range", (5, 9)),
        ("landlock", (5, 13)),
        ("refer", (5, 19)),
        ("killable", (5, 19)),
        ("truncate", (6, 2)),
        ("sync-wake", (6, 6)),
        ("signal-scope", (6, 12)),
        ("exit-status", (6, 15)),
        ("restart", (7, 4)),
    ];

    static HIDDEN: LazyLock<String> =
        LazyLock::new(|| std::env::var("EDWARD_TEST_HIDE").unwrap_or_default());

    /// `list` holds features, and releases beyond which to hide everything.
    fn hides(list: &str, feature: &str) -> bool {
        let introduced =
            INTRODUCED.iter().find(|(name, _)| *name == feature).map(|(_, since)| *since);
        list.split(',').map(str::trim).any(|item| {
            let release = item.split_once('.');
            let release =
                release.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
            item == feature || (release.is_some() && introduced > release)
        })
    }

    pub fn is_hidden(feature: &str) -> bool {
        hides(&HIDDEN, feature)
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn a_release_hides_what_came_later() {
            for (list, feature, hidden) in [
                ("", "notify", false),
                ("5.15", "landlock", false),
                ("5.15", "refer", true),
                ("5.10", "landlock", true),
                ("6.8", "sync-wake", false),
                ("6.8", "signal-scope", true),
                ("6.8, pidfd-getfd", "pidfd-getfd", true),
                ("6.15", "exit-status", false),
            ] {
                assert_eq!(hides(list, feature), hidden, "{list} {feature}");
            }
        }
    }
}
