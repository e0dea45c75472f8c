//! How the programs that the rules know read their options.

use crate::shell::arguments::{Syntax, is_listed};

pub const GREPS: &str = "grep egrep fgrep zgrep ugrep ug rg ag ack";

/// Programs whose options with values are known, so that no value passes for an operand or a flag.
const KNOWN: &[(&str, Syntax)] = &[
    (
        "rm chmod chown chgrp cat tac less more",
        Syntax::with_values("reference from").abbreviating("recursive reference from"),
    ),
    (
        "git",
        Syntax::with_values(
            "C c m e o s b B git-dir work-tree namespace message exclude push-option source \
             file repo exec receive-pack pathspec-from-file",
        ),
    ),
    ("head tail", Syntax::with_values("n c lines bytes").abbreviating("lines bytes")),
    (
        "grep egrep fgrep zgrep ugrep ug",
        Syntax::with_values(
            "e f m A B C d D g t regexp file include exclude exclude-dir max-count context \
             after-context before-context",
        )
        .abbreviating(
            "regexp file include exclude exclude-dir max-count context after-context \
             before-context quiet count files-with-matches files-without-match",
        ),
    ),
    (
        "rg ag ack",
        Syntax::with_values(
            "e f m A B C g t T M j regexp file glob iglob type type-not color max-count \
             max-columns context after-context before-context",
        ),
    ),
    ("sed", Syntax::with_values("e f expression file").abbreviating("expression file in-place")),
    ("cut", Syntax::with_values("b c d f bytes characters delimiter fields output-delimiter")),
    ("awk gawk", Syntax::with_values("F f v")),
    (
        "psql",
        Syntax::with_values("c d f h p U v o command dbname file host port username")
            .abbreviating("command dbname file host port username"),
    ),
    ("mysql mariadb", Syntax::with_values("e h u P D execute host user port database")),
    ("sqlcmd", Syntax::with_values("Q q S U P d")),
    (
        "curl",
        Syntax::with_values(
            "A b c d D e E F H K m o T u w x X data data-binary data-ascii data-urlencode \
             data-raw json form upload-file header output output-dir request user cert key cacert \
             proto retry max-time connect-timeout",
        ),
    ),
    (
        "wget",
        Syntax::with_values(
            "O o P t T post-file body-file method output-document directory-prefix",
        )
        .abbreviating("post-file body-file method output-document directory-prefix"),
    ),
    ("scp sftp", Syntax::with_values("c F i J l o P S")),
    ("rsync", Syntax::with_values("e f rsh exclude include filter exclude-from")),
    (
        "sqlite3 duckdb",
        Syntax {
            bundles: false,
            ..Syntax::with_values("c s cmd init separator newline nullvalue")
        },
    ),
    ("shred", Syntax::with_values("n s iterations size random-source")),
    ("crontab", Syntax::with_values("u")),
];

/// Programs whose options have one dash and a long name.
const UNBUNDLED: &str = "terraform tofu terragrunt find bfs flyway mvn mvnw gradle gradlew \
    nomad vault consul packer openssl kill redis-cli valkey-cli migrate";

/// Of other programs, the short options that take the rest of their word: `-fdev.yml` has no `-v`.
const ATTACHED: &[(&str, &str)] = &[
    ("gh glab", "X F f H R t n b q"),
    ("kubectl oc helm", "n l o f k c"),
    ("docker podman nerdctl docker-compose podman-compose", "f p H e u w"),
    ("cargo", "p F j Z"),
    ("az", "n g o s c"),
    ("pulumi", "s C m t"),
];

/// Of other programs that take any unique start of a long option, the options that rules name.
const ABBREVIATED: &[(&str, &str)] = &[
    ("aws", "acl cidr delete dry-run dryrun"),
    ("az", "public-access delete-destination dryrun"),
    ("npm", "dry-run"),
    ("pg_restore", "clean dbname"),
    ("wipefs", "all offset no-act"),
    ("fdisk sfdisk", "list dump json"),
    ("iptables ip6tables", "flush"),
    ("mdadm", "zero-superblock"),
    ("sysctl", "write"),
    ("pkill killall", "user"),
    ("journalctl", "vacuum-size vacuum-time vacuum-files"),
];

/// The same for each command of git. A start that git finds ambiguous fails, whatever it is here.
const GIT_ABBREVIATED: &[(&str, &str)] = &[
    ("push", "force force-with-lease delete dry-run mirror prune no-verify repo push-option"),
    ("reset", "hard"),
    ("clean", "force dry-run exclude"),
    ("checkout", "force orphan ours theirs patch"),
    ("switch", "force force-create discard-changes"),
    ("restore", "source staged worktree patch"),
    ("rm", "force cached dry-run"),
    ("checkout-index", "force prefix temp"),
    ("read-tree", "reset dry-run"),
    ("commit merge", "no-verify dry-run message file"),
    ("branch", "delete force"),
    ("worktree", "force"),
    ("reflog", "expire expire-unreachable dry-run"),
    ("gc", "prune"),
];

/// Of programs that take any unique start of a command, those that rules name: the shortest such
/// start, the command, and what it is another name for.
const SHORTENED: &[(&str, &str, &str, &str)] = &[
    ("npm", "pu", "publish", "publish"),
    ("npm", "unp", "unpublish", "unpublish"),
    ("npm", "dep", "deprecate", "deprecate"),
    ("npm", "ow", "owner", "owner"),
    ("npm", "aut", "author", "owner"),
    ("gem", "pu", "push", "push"),
    ("gem", "y", "yank", "yank"),
    ("gem", "ow", "owner", "owner"),
];

/// Symfony's console takes the start of each part of a command, as in `mi:fr`.
const SHORTENED_BY_PART: &[(&str, &str)] = &[
    ("artisan", "migrate:fresh migrate:reset migrate:refresh db:wipe"),
    ("console", "doctrine:database:drop doctrine:schema:drop doctrine:fixtures:load"),
];

/// Git's long options that rules name and that have a letter too.
const GIT_LETTERS: [(&str, &str); 3] = [("force", "f"), ("delete", "d"), ("dry-run", "n")];

/// The command that `word` is short for.
pub fn full_command(program: &str, word: &str) -> Option<&'static str> {
    let mut shortened = SHORTENED.iter().filter(|row| row.0 == program);
    let by_start = shortened.find(|row| word.starts_with(row.1) && row.2.starts_with(word));
    by_start.map(|row| row.3).or_else(|| {
        look_up(SHORTENED_BY_PART, program).split_ascii_whitespace().find(|full| {
            full.split(':').count() == word.split(':').count()
                && full.split(':').zip(word.split(':')).all(|(full, part)| full.starts_with(part))
        })
    })
}

/// Whether one of git's options takes back an earlier one, as `--no-force` does `-f`.
pub fn git_cancels(later: &str, earlier: &str) -> bool {
    let Some(negated) = later.strip_prefix("no-") else { return false };
    let negated =
        if negated.len() > 1 && "dry-run".starts_with(negated) { "dry-run" } else { negated };
    negated == earlier || GIT_LETTERS.contains(&(negated, earlier))
}

fn look_up(table: &[(&str, &'static str)], name: &str) -> &'static str {
    table.iter().find(|(names, _)| is_listed(names, name)).map_or("", |(_, list)| list)
}

pub fn known(program: &str) -> Option<Syntax> {
    KNOWN.iter().find(|(names, _)| is_listed(names, program)).map(|(_, syntax)| *syntax)
}

pub fn guessed(program: &str, argv: &[String]) -> Syntax {
    Syntax {
        bundles: !is_listed(UNBUNDLED, program),
        attached: look_up(ATTACHED, program),
        long: look_up(ABBREVIATED, program),
        // As in `terragrunt run -- apply -destroy` and `minikube kubectl -- delete --all pods`.
        reads_past_dashes: program == "terragrunt"
            || (program == "kubectl" && argv.get(1).is_some_and(|word| word == "--")),
        ..Syntax::PLAIN
    }
}

pub fn long_options_of_git(subcommand: &str) -> &'static str {
    look_up(GIT_ABBREVIATED, subcommand)
}
