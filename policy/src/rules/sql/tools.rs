//! The programs whose statements mean something else: migration tools, reset tools and test runners.

use std::ffi::OsString;
use std::path::Path;

use edward_core::Exec;

use crate::rules::invocation::Invocation;
use crate::rules::live::lossy_argv;
use crate::rules::{RuleSet, catalogue, pattern};
use crate::shell::{self, Environment, RunsOn};

/// Commands that apply the migrations that are due, and nothing else.
const FORWARD: &[&str] = &[
    "alembic upgrade",
    "flask db upgrade",
    "aerich upgrade",
    "yoyo apply",
    "prisma migrate deploy",
    "rails|rake ... db:migrate|db:migrate:up|db:prepare !VERSION=* !db:rollback !db:migrate:down !db:migrate:redo",
    "artisan migrate",
    "console doctrine:migrations:migrate !prev !first",
    "flyway ... migrate",
    "liquibase ... update",
    "mvn|mvnw|gradle|gradlew ... flyway:migrate|flywayMigrate|liquibase:update",
    "knex migrate:latest|migrate:up",
    "sequelize|sequelize-cli db:migrate",
    "typeorm|mikro-orm migration:run|migration:up",
    "ace migration:run",
    "drizzle-kit migrate",
    "node-pg-migrate|db-migrate|dbmate|migrate|goose|sql-migrate ... up|up-to|up-by-one",
    "dbmate|tern migrate !-d|--destination",
    "atlas migrate apply",
    "diesel migration run",
    "sqlx migrate run",
    "sea-orm-cli migrate up",
    "mix ecto.migrate",
    "supabase db push",
    "sqitch deploy",
    // A project's own runner.
    "migrate.py|migrate.js|migrate.mjs|migrate.ts|migrate.rb|migrate.sh|run_migrations.py \
     !down*|rollback|revert|undo|redo|reset|fresh|drop|clean !--down*|--rollback|--reset|--fresh",
];
/// With a migration's name after the app's, it may go backwards.
const DJANGO: [&str; 2] = ["manage.py|django-admin|django migrate", "* migrate * *"];
const RESETS: &[&str] = &[
    "RL-PRISMA-RESET",
    "RL-RAILS-RESET",
    "RL-DJANGO-FLUSH",
    "RL-LARAVEL-RESET",
    "RL-ALEMBIC-BASE",
    "RL-FLYWAY-CLEAN",
    "RL-ORM-RESET",
    "RL-MIGRATE-RESET",
];

/// What a running process is to the databases that it and its children connect to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    pub migrates_forward: bool,
    pub resets: bool,
    /// It crosses a red line and runs all the same, so a person or the policy has let it reset.
    pub may_reset: bool,
}

impl RuleSet {
    pub fn database_roles(&self, exec: &Exec, variables: &[OsString]) -> Roles {
        let mut environment = Environment::default();
        variables.iter().rev().for_each(|entry| environment.assign(&entry.to_string_lossy()));
        let (script, mut roles) =
            (shell::analyse_argv(&lossy_argv(exec), environment), Roles::default());
        for command in script.commands.iter().filter(|it| it.runs_on == RunsOn::Here) {
            let invocation = Invocation::new(command, &self.not_secret);
            let matches = |pattern: &&str| pattern::matches(pattern, &invocation);
            roles.migrates_forward |=
                FORWARD.iter().any(matches) || (matches(&DJANGO[0]) && !matches(&DJANGO[1]));
            let rules =
                catalogue::for_program(invocation.program).filter(|it| RESETS.contains(&it.id));
            for rule in rules.filter(|rule| rule.commands.iter().any(matches)) {
                roles.resets = true;
                roles.may_reset |= (rule.condition)(&invocation);
            }
        }
        roles.migrates_forward &= !roles.resets;
        roles
    }
}

/// Whether tools keep migrations in a folder of this name.
pub fn is_migration_folder(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.contains("migrat") || ["alembic", "drizzle", "changelog", "changelogs"].contains(&&*name)
}

/// Whether a file lies among migrations, and its name does not say that it takes one back.
pub fn is_forward_migration(file: &Path) -> bool {
    let Some(folder) = file.ancestors().skip(1).take(3).find(|it| is_migration_folder(it)) else {
        return false;
    };
    let name = file.strip_prefix(folder).unwrap_or(file).to_string_lossy().to_lowercase();
    let goes_back =
        |word| ["down", "downgrade", "rollback", "revert", "undo", "reset"].contains(&word);
    !name.split(|it: char| !it.is_alphabetic()).any(goes_back)
}
