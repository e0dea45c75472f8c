//! What SQL statements do to a database, and what a server says of the things that they name.

use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    MySql,
    Sqlite,
    Other,
}

/// How a server reads text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syntax {
    pub dialect: Dialect,
    /// Whether a backslash escapes a quote in an ordinary string.
    pub backslash_escapes: bool,
}

impl From<Dialect> for Syntax {
    fn from(dialect: Dialect) -> Self {
        Self { dialect, backslash_escapes: dialect == Dialect::MySql }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Table,
    Schema,
    Database,
    Role,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub kind: Kind,
    /// A table's schema, which in MySQL is its database.
    pub schema: Option<String>,
    pub name: String,
}

impl Name {
    pub fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, schema: None, name: name.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    DropTable,
    /// No harm: it can drop only a temporary table.
    DropTemporary,
    DropDatabase,
    Truncate,
    DeleteAll,
    UpdateAll,
    DropColumn,
    Accounts,
}

impl Harm {
    /// Whether its target is gone afterwards.
    pub fn drops(self) -> bool {
        matches!(self, Self::DropTable | Self::DropDatabase)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Named(Name),
    /// Something in the current database, whose name is not known.
    Database,
    /// Something anywhere on the server.
    Server,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Destroys {
        harm: Harm,
        target: Target,
        /// It reaches the tables whose foreign keys lead to the target.
        cascades: bool,
        /// The start of the statement.
        text: String,
    },
    Creates {
        name: Name,
        is_temporary: bool,
        /// With `IF NOT EXISTS` or `OR REPLACE`, so its success does not prove that it was new.
        is_conditional: bool,
    },
    Renames {
        from: Name,
        to: Name,
    },
    /// A view is defined over a table, whose rows can then be changed through it.
    Shows {
        view: Name,
        table: Name,
    },
    /// In MySQL, a change of rows that is rolled back again, which not every table can do.
    Rehearses(Box<Change>),
    /// The start of a statement that runs code on the server, which may make tables.
    Runs(String),
    /// A script writes after one of its statements was refused.
    GoesOn,
    /// From here on a name with no schema may mean another table.
    SetsPath,
    /// What the path has just been set to.
    Path {
        schemas: Vec<String>,
        ends_with_transaction: bool,
    },
    /// The session's temporary tables may be gone, and hide no others from here on.
    EndsTemporary,
    /// The client leaves for another database.
    Reconnects,
    Begins,
    /// Outright, or as MySQL does before it changes a definition.
    Commits,
    RollsBack,
    Savepoint,
    RollsBackToSavepoint,
    /// In MySQL, where a server answers each statement of a text: the next one starts.
    Next,
}

impl Change {
    /// Whether the server has to be asked about it first.
    pub fn needs_catalog(&self) -> bool {
        self.may_destroy()
            || self.names().next().is_some()
            || matches!(self, Self::Runs(_) | Self::GoesOn)
    }

    pub fn may_destroy(&self) -> bool {
        matches!(self, Self::Destroys { .. } | Self::Rehearses(_))
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        let change = if let Self::Rehearses(inner) = self { inner } else { self };
        let (first, second) = match change {
            Self::Destroys { target: Target::Named(name), .. } | Self::Creates { name, .. } => {
                (Some(name), None)
            }
            Self::Renames { from, to } => (Some(from), Some(to)),
            Self::Shows { view, table } => (Some(view), Some(table)),
            _ => (None, None),
        };
        first.into_iter().chain(second)
    }
}

/// A schema or a database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub id: String,
    pub name: String,
}

/// Something that exists on a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Unique among servers. PostgreSQL's outlives a rename, and is never used again.
    pub id: String,
    pub name: Name,
    pub schema: Option<Container>,
    pub database: Option<Container>,
    /// Its name means it without a schema too.
    pub is_visible: bool,
    pub is_temporary: bool,
    pub form: Form,
    /// The id of a named table whose loss takes this one along, and how.
    pub follows: Option<(String, Link)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Unknown,
    Table,
    /// A table whose engine has no rollback, such as MyISAM.
    NonTransactional,
    View,
    /// An index or a sequence of a table, whose id it goes by.
    Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Inherits,
    ForeignKey,
}

impl Entry {
    pub fn new(id: String, name: Name) -> Self {
        let (schema, database, form, follows) = (None, None, Form::Unknown, None);
        Self { id, name, schema, database, is_visible: true, is_temporary: false, form, follows }
    }
}

/// What exists of the names that a text uses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub server: String,
    pub current: Option<Container>,
    pub entries: Vec<Entry>,
}

impl Catalog {
    /// For a server that cannot be asked: all that the changes name is taken to exist, and is known
    /// by how it is written.
    pub fn presumed(
        changes: &[Change],
        dialect: Dialect,
        server: &str,
        database: Option<&str>,
    ) -> Self {
        let container =
            |name: &str| Container { id: format!("{server}\0{name}"), name: name.into() };
        let entry = |name: &Name| {
            let (database, schema) = match (name.kind, name.schema.as_deref(), dialect) {
                (Kind::Database, ..) => (Some(name.name.as_str()), None),
                (Kind::Role, ..) => (None, None),
                (_, schema, Dialect::Postgres) => (database, schema),
                (_, Some("main"), Dialect::Sqlite) => (database, None),
                (_, schema, _) => (schema.or(database), None),
            };
            let mut id = container(database.unwrap_or_default()).id;
            if name.kind != Kind::Database {
                id =
                    format!("{id}\0{}\0{:?}\0{}", schema.unwrap_or_default(), name.kind, name.name);
            }
            Entry { database: database.map(container), ..Entry::new(id, name.clone()) }
        };
        let entries = changes.iter().flat_map(Change::names).map(entry).collect();
        Self { server: server.to_owned(), current: database.map(container), entries }
    }

    /// What follows from the success of all of `changes`, of which this is the presumed catalog.
    /// `is_new` says whether something is known not to have existed before.
    pub fn presumed_facts(&self, changes: &[Change], is_new: impl Fn(&Name) -> bool) -> Vec<Fact> {
        let ids: HashMap<_, _> = self.entries.iter().map(|it| (&it.name, &it.id)).collect();
        let id = |name: &Name| ids.get(name).map(|id| (*id).clone());
        let fact = |change: &Change| match change {
            Change::Creates { name, is_temporary: false, is_conditional } => {
                id(name).filter(|_| !is_conditional || is_new(name)).map(Fact::Made)
            }
            Change::Destroys { harm, target: Target::Named(name), .. } if harm.drops() => {
                id(name).map(Fact::Gone)
            }
            Change::Renames { from, to } => Some(Fact::Renamed { from: id(from)?, to: id(to)? }),
            _ => None,
        };
        let is_sure =
            |it: &&Change| !matches!(it, Change::Reconnects | Change::RollsBackToSavepoint);
        changes.iter().take_while(is_sure).filter_map(fact).collect()
    }
}

/// What a server is seen to have done, by ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Made(String),
    Gone(String),
    Renamed { from: String, to: String },
}
