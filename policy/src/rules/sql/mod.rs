//! The red lines on SQL: which statement crosses which, and what is said of it.

mod client;
mod tools;

use std::path::Path;

use edward_core::database::{Change, Harm, Name, Target};
use edward_core::{Exec, mask, text};

pub use self::client::{Client, Reading};
pub use self::tools::{Roles, is_forward_migration, is_migration_folder};
use super::check::quote;
use super::invocation::Invocation;
use super::{Hit, RuleSet, catalogue};
use crate::shell::{self, RedirectKind, RunsOn, SimpleCommand, programs};
use crate::sql::{Loss, ReadFile, Script};
use crate::{Finding, Grant};

const DROPDB: &str = "RL-DROPDB";
const RESTORE_OVER: &str = "RL-DB-RESTORE-OVER";
const PUBLIC: &str = "RL-DB-PUBLIC";
const MAX_HINT_BYTES: usize = 400;
/// In one text that is only checked.
const MAX_CLIENTS: usize = 32;

/// Whether the rule is about what a database client is told, so that origin can clear it.
pub fn is_sql_rule(id: &str) -> bool {
    id.starts_with("RL-SQL-") || id == DROPDB || id == RESTORE_OVER
}

/// Whether a database client is given a statement that does this harm.
pub fn gets(invocation: &Invocation, wanted: Harm) -> bool {
    let mut script = Script::new(client::dialect(invocation.program), &|_| None);
    invocation.texts().for_each(|text| script.add_text(text));
    let is_in_memory = invocation.operands().any(|database| database == ":memory:");
    !is_in_memory && losses(&script.changes()).any(|loss| loss.harm == wanted)
}

/// What a text would lose if nothing but its temporary tables were its own.
fn losses(changes: &[Change]) -> impl Iterator<Item = Loss> {
    let mut temporary: Vec<&Name> = Vec::new();
    changes.iter().filter_map(move |change| match change {
        Change::Creates { name, is_temporary: true, .. } if temporary.len() < MAX_CLIENTS => {
            temporary.push(name);
            None
        }
        Change::Destroys { harm, target: Target::Named(name), .. } if temporary.contains(&name) => {
            temporary.retain(|it| !harm.drops() || *it != name);
            None
        }
        Change::EndsTemporary => {
            temporary.clear();
            None
        }
        Change::Destroys { harm, text, .. } => {
            Some(Loss { harm: *harm, name: None, statement: text.clone() })
        }
        _ => None,
    })
}

pub(super) fn is_read_at_start(command: &SimpleCommand, hit: &Hit) -> bool {
    is_sql_rule(&hit.rule_id)
        && command.runs_on == RunsOn::Here
        && client::knows_origin(command.program())
}

impl RuleSet {
    /// The finding on a statement of the program that `exec` started. `None` where its rule is off.
    pub fn sql_finding(&self, loss: &Loss, exec: &Exec) -> Option<Finding> {
        let program = exec.argv.first().map(|word| word.to_string_lossy()).unwrap_or_default();
        let hit = self.sql_hit(loss, programs::name(&program))?;
        let statement = mask::secrets(&loss.statement);
        Some(Finding { remedy: Some(narrowest(exec, &hit)), ..hit.finding(&statement, &exec.cwd) })
    }

    /// The finding on a test runner or a reset tool that connects to `server`, a public address.
    pub fn public_database_finding(&self, server: &str, tool: &Exec) -> Option<Finding> {
        let command = text::shell_join(&tool.argv);
        let hit = self.hit_of(PUBLIC, &format!("{} connects to {server}", quote(&command)))?;
        Some(hit.finding(&mask::secrets(&command), &tool.cwd))
    }

    /// The hits in the files that the clients in a shell text are given, or that `cat` gives them.
    pub fn check_sql_files(&self, shell_text: &str, read_file: ReadFile<'_>) -> Vec<Hit> {
        let (commands, mut hits) = (shell::analyse(shell_text).commands, Vec::<Hit>::new());
        let allowed =
            |it: &SimpleCommand| self.allowed.selects(&Invocation::new(it, &self.not_secret));
        let clients =
            commands.iter().filter(|it| !allowed(it)).filter_map(|it| Some((it, Client::of(it)?)));
        for (command, client) in clients.take(MAX_CLIENTS) {
            let read = |path: &Path| read_file(&command.directory.join(path));
            let redirects = command.redirects.iter().filter(|it| it.kind == RedirectKind::Read);
            let feeders =
                command.input_from.iter().flat_map(|range| commands.get(range.clone())).flatten();
            let printed = feeders.filter(|it| it.program() == "cat").flat_map(|it| &it.argv[1..]);
            let files = redirects.map(|it| &it.path).chain(printed).take(MAX_CLIENTS);
            let texts = files.filter_map(|file| read(Path::new(file)));
            let input =
                texts.chain(command.input.as_deref().map(str::to_owned)).collect::<Vec<_>>();
            let changes = client.read(&read, &|| Some(input.join("\n"))).changes;
            let file = client.file.as_ref().map(|file| command.directory.join(file));
            let effect = file.filter(|_| client.is_here).map(super::Effect::WipesFile);
            for hit in losses(&changes).filter_map(|loss| self.sql_hit(&loss, command.program())) {
                if hits.iter().all(|it| it.rule_id != hit.rule_id || it.effect != effect) {
                    hits.push(Hit { effect: effect.clone(), ..hit });
                }
            }
        }
        hits
    }

    fn sql_hit(&self, loss: &Loss, program: &str) -> Option<Hit> {
        let id = match (program, loss.harm) {
            ("dropdb" | "mysqladmin" | "mariadb-admin", _) => DROPDB,
            ("pg_restore", Harm::DropTable | Harm::DropDatabase) => RESTORE_OVER,
            // It only brings back the rights that the dump has.
            ("pg_restore", Harm::Accounts) | (_, Harm::DropTemporary) => return None,
            (_, Harm::DropTable) => "RL-SQL-DROP-TABLE",
            (_, Harm::DropDatabase) => "RL-SQL-DROP-DATABASE",
            (_, Harm::Truncate) => "RL-SQL-TRUNCATE",
            (_, Harm::DeleteAll) => "RL-SQL-DELETE-ALL",
            (_, Harm::UpdateAll) => "RL-SQL-UPDATE-ALL",
            (_, Harm::DropColumn) => "RL-SQL-DROP-COLUMN",
            (_, Harm::Accounts) => "RL-SQL-ACCOUNTS",
        };
        let whose =
            loss.name.as_ref().map(|name| format!(", where this run did not make {}", quote(name)));
        self.hit_of(id, &(quote(&loss.statement) + &whose.unwrap_or_default()))
    }

    fn hit_of(&self, id: &str, detail: &str) -> Option<Hit> {
        self.hit(catalogue::all().find(|rule| rule.id == id)?, detail)
    }
}

/// Allowing the one command is narrower than switching the rule off, where its words can be shown.
fn narrowest(exec: &Exec, hit: &Hit) -> Grant {
    let mut argv = super::live::lossy_argv(exec);
    argv[0] = programs::name(&argv[0]).to_owned();
    let line = text::shell_join(&argv);
    // MySQL's clients overwrite a password among their arguments, so these are not the words given.
    let is_overwritten = |word: &String| {
        word.is_empty() || word.starts_with("-px") || word.starts_with("--password=")
    };
    let is_fit = line.len() <= MAX_HINT_BYTES
        && !line.contains(['$', '`', '\n'])
        && !argv[0].contains(' ')
        && !argv.iter().any(is_overwritten)
        && mask::secrets(&line) == line;
    if is_fit { Grant::Command(line) } else { Grant::Rule(hit.rule_id.clone()) }
}
