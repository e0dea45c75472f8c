//! Where each database client gets its SQL: arguments, files and standard input.

use std::path::{Path, PathBuf};

use edward_core::Exec;
use edward_core::database::{Change, Dialect, Harm, Kind, Name, Target};

use crate::rules::RuleSet;
use crate::rules::invocation::Invocation;
use crate::rules::live::lossy_argv;
use crate::shell::arguments::{Argument, Arguments, Syntax, is_listed};
use crate::shell::{self, RunsOn, SimpleCommand, launchers, programs};
use crate::sql::{self, ReadFile, Script};

const POSTGRES: &str = "psql createdb dropdb pg_restore";
const MYSQL: &str = "mysql mariadb mysqladmin mariadb-admin";
const EMBEDDED: &str = "sqlite3 sqlite duckdb";
const OTHERS: &str = "pgcli mycli litecli sqlcmd sqlplus clickhouse-client cqlsh snowsql trino presto \
    beeline hive spark-sql usql";

const PSQL: Syntax = Syntax::with_values(
    "c d f h p U v o F R P T L command dbname file host port username set variable output \
     field-separator record-separator pset table-attr log-file",
)
.abbreviating("command dbname file host port username set variable output single-transaction");
const POSTGRES_TOOLS: Syntax = Syntax::with_values(
    "d h p U O T E D l S j f F n N t L host port username dbname maintenance-db owner template \
     encoding tablespace locale lc-collate lc-ctype strategy jobs file format schema table role",
);
const MYSQL_TOOLS: Syntax = Syntax {
    attached: "p",
    ..Syntax::with_values(
        "e h u P D S execute host user port database socket init-command protocol",
    )
};
const SQLITE: Syntax = Syntax {
    bundles: false,
    ..Syntax::with_values("c s f cmd init separator newline nullvalue vfs")
};
const OTHER_CLIENTS: Syntax = Syntax::with_values("f i file filename queries-file");

/// Whether a run can tell whose the tables are that this program is told to drop.
pub fn knows_origin(program: &str) -> bool {
    [POSTGRES, MYSQL, EMBEDDED].iter().any(|list| is_listed(list, program))
}

fn is_client(program: &str) -> bool {
    knows_origin(program) || is_listed(OTHERS, program)
}

pub fn dialect(program: &str) -> Dialect {
    match program {
        _ if is_listed(POSTGRES, program) || program == "pgcli" => Dialect::Postgres,
        _ if is_listed(MYSQL, program) || program == "mycli" => Dialect::MySql,
        "sqlite3" | "sqlite" | "litecli" => Dialect::Sqlite,
        _ => Dialect::Other,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Source {
    Text(String),
    File(PathBuf),
    Input,
    /// What a tool is going to send.
    Known(Change),
}

/// A command that starts a database client.
#[derive(Clone, Debug)]
pub struct Client {
    pub dialect: Dialect,
    /// It is not in a container or on another machine.
    pub is_here: bool,
    /// The exec is that of a program that starts the client, as `timeout` does.
    pub is_launched: bool,
    /// It reaches a server of PostgreSQL or MySQL, and does nothing but through that connection.
    pub uses_wire: bool,
    /// The database, where it is a file.
    pub file: Option<PathBuf>,
    database: Option<String>,
    sources: Vec<Source>,
    stops_on_error: bool,
}

/// What a client is going to do.
pub struct Reading {
    pub changes: Vec<Change>,
    /// It has a part that may not run.
    pub has_branches: bool,
    /// It fills what it has emptied, with no transaction around the two.
    pub refills: bool,
    /// Its success then proves that of each statement.
    pub stops_on_error: bool,
}

impl Reading {
    /// Whether it runs from top to bottom in one database.
    pub fn is_straight(&self) -> bool {
        !self.has_branches && !self.changes.contains(&Change::Reconnects)
    }
}

impl RuleSet {
    /// The client that an exec starts, unless the policy allows its command.
    pub fn sql_client(&self, exec: &Exec) -> Option<Client> {
        let first = exec.argv.first()?.to_string_lossy();
        let names_one = |word: &std::ffi::OsString| {
            word.to_str().is_some_and(|it| it.split(' ').any(|it| is_client(programs::name(it))))
        };
        let program = programs::name(&first);
        let may_launch = launchers::may_launch(program) && !programs::is_shell(program);
        if !(is_client(program) || (may_launch && exec.argv.iter().any(names_one))) {
            return None;
        }
        let commands = shell::analyse_argv(&lossy_argv(exec), Default::default()).commands;
        let (position, command) =
            commands.iter().enumerate().find(|(_, it)| is_client(it.program()))?;
        let is_allowed = self.allowed.selects(&Invocation::new(command, &self.not_secret));
        Client::of(command)
            .filter(|_| !is_allowed)
            .map(|it| Client { is_launched: position > 0, ..it })
    }
}

impl Client {
    /// Whether the verdict on this program is left to its connection.
    pub fn is_on_wire(program: &str) -> bool {
        is_listed(POSTGRES, program) || is_listed(MYSQL, program)
    }

    pub(super) fn of(command: &SimpleCommand) -> Option<Self> {
        let (program, argv) = (command.program(), &command.argv[..]);
        let mut client = is_client(program).then(|| Self {
            dialect: dialect(program),
            is_here: command.runs_on == RunsOn::Here,
            is_launched: false,
            uses_wire: Self::is_on_wire(program),
            file: None,
            database: None,
            sources: Vec::new(),
            stops_on_error: true,
        })?;
        match program {
            _ if argv.iter().any(|word| word == "--help" || word == "--version") => {}
            "psql" => client.psql(argv),
            "mysql" | "mariadb" => client.mysql(argv),
            _ if client.uses_wire => client.tool(program, argv),
            _ if is_listed(EMBEDDED, program) => client.embedded(argv),
            _ => {
                client.stops_on_error = false;
                let files =
                    Arguments::new(argv, OTHER_CLIENTS).filter_map(|argument| match argument {
                        Argument::Option { name, value }
                            if is_listed(OTHER_CLIENTS.values, name) =>
                        {
                            value
                        }
                        _ => None,
                    });
                client.sources.extend(files.map(file).chain([Source::Input]));
            }
        }
        Some(client)
    }

    fn psql(&mut self, argv: &[String]) {
        let mut stops = false;
        for argument in Arguments::new(argv, PSQL) {
            match argument {
                Argument::Option { name: "c" | "command", value: Some(text) } => {
                    self.add_text(text)
                }
                Argument::Option { name: "f" | "file", value: Some(path) } => {
                    self.sources.push(file(path))
                }
                Argument::Option { name: "d" | "dbname", value } => {
                    self.database = value.map(str::to_owned)
                }
                Argument::Option { name: "v" | "set" | "variable", value: Some(setting) } => {
                    stops = setting.strip_prefix("ON_ERROR_STOP=").map_or(stops, sql::is_on);
                }
                Argument::Option { name: "l" | "list" | "V", .. } => return self.sources.clear(),
                Argument::Operand(name) if self.database.is_none() => {
                    self.database = Some(name.to_owned())
                }
                _ => {}
            }
        }
        self.stops_on_error = stops || self.is_one_request();
        self.sources.extend(self.sources.is_empty().then_some(Source::Input));
    }

    fn mysql(&mut self, argv: &[String]) {
        let mut reads_input = true;
        for argument in Arguments::new(argv, MYSQL_TOOLS) {
            match argument {
                Argument::Option {
                    name: name @ ("e" | "execute" | "init-command"),
                    value: Some(text),
                } => {
                    reads_input &= name == "init-command";
                    self.add_text(text);
                }
                Argument::Option { name: "D" | "database", value: Some(name) }
                | Argument::Operand(name) => {
                    self.database = Some(name.to_owned());
                }
                Argument::Option { name: "f" | "force", .. } => self.stops_on_error = false,
                Argument::Option { name: "V", .. } => return,
                _ => {}
            }
        }
        self.sources.extend(reads_input.then_some(Source::Input));
    }

    fn tool(&mut self, program: &str, argv: &[String]) {
        let syntax = if self.dialect == Dialect::MySql { MYSQL_TOOLS } else { POSTGRES_TOOLS };
        let (mut operands, mut flags) = (Vec::new(), Vec::new());
        for argument in Arguments::new(argv, syntax) {
            match argument {
                Argument::Option { name: "d" | "dbname", value } => {
                    self.database = value.map(str::to_owned)
                }
                Argument::Option { name, .. } => flags.push(name),
                Argument::Operand(word) => operands.push(word),
            }
        }
        let has = |names| flags.iter().any(|flag| is_listed(names, flag));
        let destroys =
            |harm, target, text| Change::Destroys { harm, target, cascades: false, text };
        let order = |verb: &str, database: &str| {
            let name = Name::new(Kind::Database, database);
            match verb {
                "create" | "createdb" => {
                    Some(Change::Creates { name, is_temporary: false, is_conditional: false })
                }
                "drop" | "dropdb" => Some(destroys(
                    Harm::DropDatabase,
                    Target::Named(name),
                    format!("DROP DATABASE {database}"),
                )),
                _ => None,
            }
        };
        let changes: Vec<_> = match program {
            "pg_restore" if has("c clean") && self.database.is_some() => {
                let target = if has("C create") { Target::Server } else { Target::Database };
                vec![destroys(Harm::DropTable, target, "pg_restore --clean".to_owned())]
            }
            "createdb" | "dropdb" => {
                operands.first().and_then(|name| order(program, name)).into_iter().collect()
            }
            _ => operands.windows(2).filter_map(|pair| order(pair[0], pair[1])).collect(),
        };
        self.stops_on_error = changes.len() == 1;
        self.sources.extend(changes.into_iter().map(Source::Known));
    }

    fn embedded(&mut self, argv: &[String]) {
        let (mut database, mut reads_input, mut bails) = (None, true, false);
        for argument in Arguments::new(argv, SQLITE) {
            match argument {
                Argument::Operand(name) if database.is_none() => database = Some(name),
                Argument::Operand(text)
                | Argument::Option { name: "c" | "s", value: Some(text) } => {
                    reads_input = false;
                    self.add_text(text);
                }
                Argument::Option { name: "cmd", value: Some(text) } => self.add_text(text),
                Argument::Option { name: "init" | "f", value: Some(path) } => {
                    self.sources.push(file(path))
                }
                Argument::Option { name: "bail", .. } => bails = true,
                Argument::Option { name: "readonly" | "version", .. } => {
                    return self.sources.clear();
                }
                _ => {}
            }
        }
        let name = database.unwrap_or(":memory:");
        let path =
            name.strip_prefix("file:").map_or(name, |uri| uri.split('?').next().unwrap_or(uri));
        self.file = Some(path.into());
        self.stops_on_error = bails || (!reads_input && self.sources.len() == 1);
        self.sources.extend(reads_input.then_some(Source::Input));
    }

    fn add_text(&mut self, text: &str) {
        self.sources.push(Source::Text(text.to_owned()));
    }

    /// Whether all that it does goes to the server at once, so that a refusal leaves nothing half done.
    pub fn is_one_request(&self) -> bool {
        match &self.sources[..] {
            [Source::Text(text)] => {
                self.dialect == Dialect::Postgres && !text.trim_start().starts_with('\\')
            }
            [Source::Known(Change::Destroys { target, .. })] => *target != Target::Database,
            [Source::Known(_)] => true,
            _ => false,
        }
    }

    /// The database that it connects to, if its arguments or its variables say.
    pub fn database(&self, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
        if self.dialect != Dialect::Postgres {
            return self.database.clone();
        }
        let in_settings = |text: &str| {
            let mut settings = text.rsplit([' ', '?', '&']);
            settings
                .find_map(|it| it.strip_prefix("dbname="))
                .map(|it| it.trim_matches('\'').to_owned())
        };
        let given = self.database.as_deref().and_then(|text| match text.split_once("://") {
            Some((_, rest)) => in_settings(rest).or_else(|| {
                let path = rest.split('?').next()?.split_once('/')?.1;
                (!path.is_empty()).then(|| path.to_owned())
            }),
            None if text.contains('=') => in_settings(text),
            None => Some(text.to_owned()),
        });
        // A service file outranks the variable.
        let has_service = variable("PGSERVICE").is_some()
            || self.database.as_ref().is_some_and(|it| it.contains("service="));
        given.or_else(|| variable("PGDATABASE").filter(|_| !has_service))
    }

    /// Paths are as the client has them.
    pub fn read(&self, read_file: ReadFile<'_>, input: &dyn Fn() -> Option<String>) -> Reading {
        let read_file = |path: &Path| self.is_here.then(|| read_file(path)).flatten();
        let mut script = Script::new(self.dialect, &read_file);
        script.stops_on_error = self.stops_on_error;
        for source in &self.sources {
            match source {
                Source::Text(text) => script.add_text(text),
                Source::File(path) => script.add_file(path),
                Source::Input => script.add_text(&input().unwrap_or_default()),
                Source::Known(change) => script.add(change.clone()),
            }
        }
        // MySQL's client and SQLite's go on after an error in a file that they include.
        let is_heedless = self.dialect != Dialect::Postgres && script.has_files();
        let stops_on_error = script.stops_on_error && !is_heedless;
        let (has_branches, refills) = (script.has_branches(), script.refills);
        let mut changes = script.changes();
        if self.file.as_deref().is_some_and(|file| file == Path::new(":memory:")) {
            let leaves =
                changes.iter().position(|it| matches!(it, Change::Reconnects | Change::SetsPath));
            changes.drain(..leaves.unwrap_or(changes.len()));
        }
        Reading { changes, has_branches, refills, stops_on_error }
    }

    /// The files that it is given by name.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().filter_map(|source| match source {
            Source::File(path) => Some(path.as_path()),
            _ => None,
        })
    }

    /// It writes its own statements, so its arguments say all that can be known beforehand.
    pub fn is_tool(&self) -> bool {
        matches!(self.sources.first(), Some(Source::Known(_)))
    }

    pub fn reads_input(&self) -> bool {
        self.sources.contains(&Source::Input)
    }

    pub fn reads_only_input(&self) -> bool {
        self.sources == [Source::Input]
    }

    pub fn reads_only_files(&self) -> bool {
        !self.sources.is_empty() && self.files().count() == self.sources.len()
    }
}

fn file(path: &str) -> Source {
    if path == "-" || path == "/dev/stdin" { Source::Input } else { Source::File(path.into()) }
}
