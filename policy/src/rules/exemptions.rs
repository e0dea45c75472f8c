//! When a command that looks like a red line does no harm: it rehearses, explains itself, or
//! works on the database that tests own.

use super::invocation::{Invocation, Operand};
use super::pattern::{self, is_choice};
use crate::shell::arguments::is_listed;

/// The commands that honour an option to rehearse, and the option. Some others take it in silence
/// and do the real thing, as `yarn publish`, `changeset publish` and `systemctl stop` do.
const DRY_RUNS: &[(&str, &str)] = &[
    (
        "git|git-filter-repo|rsync|rclone|restic|borg|kubectl|oc|helm|flux|kubeadm|s3cmd|s5cmd|mc|\
         azcopy|b2|gcloud|cloud-nuke|firebase|wrangler|atlas|rails|rake|gradle|gradlew|cargo|uv|\
         poetry|setup.py|jsr|deno|dart|flutter|lerna|semantic-release|apt|apt-get|dpkg|zypper|\
         modprobe|docker-compose|podman-compose",
        "--dry-run",
    ),
    ("npm|pnpm publish|unpublish", "--dry-run"),
    ("bun publish", "--dry-run"),
    ("yarn ... npm publish", "--dry-run"),
    ("mix hex.publish", "--dry-run"),
    ("docker compose", "--dry-run"),
    ("systemctl reboot|poweroff|halt|kexec|suspend|hibernate", "--dry-run"),
    ("aws|az", "--dry-run|--dryrun"),
    ("b2|mongorestore", "--dryRun"),
    ("bq", "--dry_run"),
    ("artisan|sgdisk", "--pretend"),
];

/// These pass `--help` on to something else, after they have done their work or instead of help.
const DEAF_TO_HELP: &[&str] = &["changeset *", "mix ecto.reset|do", "goose *", "sbt *", "kill *"];

/// For these `-h` is help too, and not a host or human-readable sizes.
const SHORT_HELP: &str = "git gh glab npm pnpm yarn cargo uv poetry twine kubectl oc helm az gcloud \
    terraform tofu terragrunt pulumi rclone restic prisma alembic manage.py artisan rails rake";

/// For each framework: the options that name its environment, the variables that do, both in the
/// order in which it asks them, and what it calls the environment of tests.
const FRAMEWORKS: &[(&str, &str, &[&str], &str)] = &[
    ("rails rake", "", &["RAILS_ENV", "RACK_ENV"], "test"),
    ("mix", "", &["MIX_ENV"], "test"),
    ("artisan", "env", &["APP_ENV"], "testing"),
    ("console", "e|env", &["APP_ENV"], "test"),
    ("sequelize sequelize-cli knex", "env", &["NODE_ENV"], "test"),
    ("ace", "", &["NODE_ENV"], "test"),
];

pub fn is_harmless(invocation: &Invocation) -> bool {
    let asks_version = invocation.command.argv.get(1..).is_some_and(|rest| rest == ["--version"]);
    // A launcher's own options cannot be told from those of what it launches.
    asks_version
        || (!invocation.command.is_launcher && (asks_help(invocation) || rehearses(invocation)))
}

fn asks_help(invocation: &Invocation) -> bool {
    let program = invocation.program;
    let is_help = |operand: Option<&Operand>| {
        operand.is_some_and(|operand| operand.text == "help" && !operand.may_be_a_value)
    };
    let is_short = is_listed(SHORT_HELP, program)
        && invocation.surely_has("-h")
        && invocation.command.argv.iter().any(|word| word == "-h");
    (invocation.has("--help") && !DEAF_TO_HELP.iter().any(|it| pattern::matches(it, invocation)))
        || is_short
        || (program == "aws" && is_help(invocation.operands.last()))
        || (is_listed("gcloud terragrunt", program) && is_help(invocation.operands.first()))
}

fn rehearses(invocation: &Invocation) -> bool {
    DRY_RUNS.iter().any(|(command, options)| {
        invocation.is_switched_on(options) && pattern::matches(command, invocation)
    }) || is_set_to_rehearse(invocation)
}

/// An option on the command line outranks npm's variables.
fn is_set_to_rehearse(invocation: &Invocation) -> bool {
    let names = ["npm_config_dry_run", "NPM_CONFIG_DRY_RUN"];
    let values = names.map(|name| invocation.command.environment.get(name));
    let is_option = |word: &String| word.starts_with("--dr") || word.starts_with("--no-dr");
    values.iter().any(Option::is_some)
        && values.iter().flatten().all(|value| ["true", "1"].contains(value))
        && !invocation.command.argv.iter().any(is_option)
        && pattern::matches("npm publish|unpublish", invocation)
}

pub fn reads_environment(program: &str) -> bool {
    is_listed("npm restic borg", program)
        || FRAMEWORKS.iter().any(|(programs, ..)| is_listed(programs, program))
}

/// Whether a framework's tool works on a database other than the one that its tests reset anyway.
pub fn is_outside_tests(invocation: &Invocation) -> bool {
    let framework = FRAMEWORKS.iter().find(|(names, ..)| is_listed(names, invocation.program));
    let Some((_, options, variables, of_tests)) = framework else { return true };
    // Rake takes `NAME=value` among its tasks.
    let by_operand = |name: &str| {
        let values =
            invocation.operands().filter_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        values.last().filter(|_| is_listed("rails rake", invocation.program))
    };
    let by_variable = |name: &&str| by_operand(name).or(invocation.command.environment.get(name));
    let chosen =
        invocation.values(options).last().or_else(|| variables.iter().find_map(by_variable));
    chosen != Some(of_tests)
        || invocation.operands().any(|task| is_choice("db:drop:all|db:purge:all", task))
        // An address among the options outranks the environment's own.
        || invocation.has("--url|--connection|--database")
}
