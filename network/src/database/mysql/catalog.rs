//! Asks MySQL which names exist. It has no lasting ids, so a thing is known by its name.

use std::collections::{BTreeSet, HashSet};

use edward_core::database::{
    Catalog, Change, Container, Entry, Fact, Form, Harm, Kind, Name, Target,
};

use crate::database::MAX_CATALOG_ENTRIES;

/// What the success of one statement shows.
pub enum Lesson {
    Fact(Fact),
    Temporary(String),
}

/// Each name has a `SELECT` of its own, which the server answers without listing any folder.
pub fn query(changes: &[Change]) -> String {
    let literal = |text: &str| {
        format!("_utf8 X'{}'", text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
    };
    let select = |name: &Name| match name.kind {
        Kind::Table => Some(format!(
            " UNION ALL SELECT 'table', BINARY table_schema, BINARY table_name, \
             IF(engine IS NULL, 1, IF(engine IN ('InnoDB', 'RocksDB', 'ndbcluster'), 0, 2)) \
             FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
            name.schema.as_deref().map_or("DATABASE()".to_owned(), literal),
            literal(&name.name)
        )),
        Kind::Database | Kind::Schema => Some(format!(
            " UNION ALL SELECT 'database', BINARY schema_name, '', 0 \
             FROM information_schema.schemata WHERE schema_name = {}",
            literal(&name.name)
        )),
        Kind::Role => None,
    };
    let selects: BTreeSet<_> = changes.iter().flat_map(Change::names).filter_map(select).collect();
    // The limit outranks any `sql_select_limit` of the session.
    format!(
        "/* edward */ SELECT 'server', BINARY DATABASE(), BINARY CONCAT(@@hostname, ' ', @@datadir), \
         @@lower_case_table_names{} LIMIT {}",
        selects.into_iter().collect::<String>(),
        MAX_CATALOG_ENTRIES + 1
    )
}

pub struct Answer {
    pub catalog: Catalog,
    folds_case: bool,
    /// The server did not say, so all is taken to exist.
    is_presumed: bool,
}

impl Answer {
    pub fn new(
        rows: &[[String; 4]],
        changes: &[Change],
        temporary: &HashSet<String>,
        address: String,
    ) -> Self {
        let about = rows.iter().find(|row| row[0] == "server");
        let server = about.map_or(address, |row| format!("MySQL {}", row[2]));
        let mut this = Self {
            catalog: Catalog { server, ..Catalog::default() },
            folds_case: about.is_some_and(|row| row[3] != "0"),
            is_presumed: about.is_none(),
        };
        this.catalog.current =
            about.filter(|row| !row[1].is_empty()).map(|row| this.database(&row[1]));
        let listed = rows.iter().filter_map(|[kind, schema, name, form]| match kind.as_str() {
            "table" => {
                let name =
                    Name { kind: Kind::Table, schema: Some(schema.clone()), name: name.clone() };
                let form = match form.as_str() {
                    "0" => Form::Table,
                    "1" => Form::View,
                    _ => Form::NonTransactional,
                };
                Some(Entry { form, ..this.entry(&name) })
            }
            "database" => Some(this.entry(&Name::new(Kind::Database, schema))),
            _ => None,
        });
        let named = || changes.iter().flat_map(Change::names);
        let presumed = named().filter(|name| this.is_presumed || name.kind == Kind::Role).cloned();
        let mut entries: Vec<_> = listed.chain(presumed.map(|name| this.entry(&name))).collect();
        let hiding = named().map(|name| this.entry(name)).filter(|it| temporary.contains(&it.id));
        entries.extend(hiding.map(|entry| Entry { is_temporary: true, ..entry }));
        this.catalog.entries = entries;
        this
    }

    fn fold(&self, name: &str) -> String {
        if self.folds_case { name.to_lowercase() } else { name.to_owned() }
    }

    fn database(&self, name: &str) -> Container {
        Container {
            id: format!("{}\0{}", self.catalog.server, self.fold(name)),
            name: name.to_owned(),
        }
    }

    fn entry(&self, name: &Name) -> Entry {
        let current = &self.catalog.current;
        let (database, id) = match name.kind {
            Kind::Role => (None, format!("{}\0\0\0{}", self.catalog.server, name.name)),
            Kind::Database | Kind::Schema => {
                (Some(self.database(&name.name)), self.database(&name.name).id)
            }
            Kind::Table => {
                let database =
                    name.schema.as_deref().map(|it| self.database(it)).or(current.clone());
                let outer = database.clone().unwrap_or_else(|| self.database(""));
                (database, format!("{}\0{}", outer.id, self.fold(&name.name)))
            }
        };
        let schema =
            database.as_ref().filter(|_| name.kind == Kind::Table).map(|it| it.name.clone());
        let is_visible = schema.is_none()
            || database.as_ref().map(|it| &it.id) == current.as_ref().map(|it| &it.id);
        Entry { database, is_visible, ..Entry::new(id, Name { schema, ..name.clone() }) }
    }

    /// For each statement in turn, what its success would show. Temporary tables that may go are
    /// forgotten at once.
    pub fn lessons(&self, changes: &[Change], temporary: &mut HashSet<String>) -> Vec<Vec<Lesson>> {
        let lasting = self.catalog.entries.iter().filter(|entry| !entry.is_temporary);
        let mut existing: HashSet<_> = lasting.map(|entry| entry.id.clone()).collect();
        let (mut all, mut new_temporary) = (Vec::<Vec<Lesson>>::new(), HashSet::new());
        for statement in changes.split(|change| *change == Change::Next) {
            let mut lessons = Vec::new();
            let mut forget = |id: &String, all: &mut [Vec<Lesson>], new: &mut HashSet<String>| {
                if new.remove(id) {
                    let is_it = |it: &Lesson| matches!(it, Lesson::Temporary(other) if other == id);
                    all.iter_mut().for_each(|earlier| earlier.retain(|it| !is_it(it)));
                    return true;
                }
                temporary.remove(id)
            };
            for change in statement {
                let mut ids = change.names().map(|name| self.entry(name).id);
                let Some(id) = ids.next() else { continue };
                match change {
                    Change::Creates { is_temporary: true, .. } => {
                        new_temporary.insert(id.clone());
                        lessons.push(Lesson::Temporary(id));
                    }
                    Change::Creates { name, is_conditional, .. } => {
                        let is_proof =
                            !is_conditional && (self.is_presumed || name.kind == Kind::Role);
                        if existing.insert(id.clone()) || is_proof {
                            lessons.push(Lesson::Fact(Fact::Made(id)));
                        }
                    }
                    Change::Destroys { harm, target: Target::Named(name), .. }
                        if harm.drops()
                            || *harm == Harm::DropTemporary
                            || name.kind == Kind::Role =>
                    {
                        let was_temporary = forget(&id, &mut all, &mut new_temporary);
                        if !was_temporary && *harm != Harm::DropTemporary {
                            existing.remove(&id);
                            lessons.push(Lesson::Fact(Fact::Gone(id)));
                        }
                    }
                    Change::Renames { .. } => {
                        let Some(to) = ids.next() else { continue };
                        if forget(&id, &mut all, &mut new_temporary) {
                            new_temporary.insert(to.clone());
                            lessons.push(Lesson::Temporary(to));
                        } else {
                            existing.remove(&id);
                            existing.insert(to.clone());
                            lessons.push(Lesson::Fact(Fact::Renamed { from: id, to }));
                        }
                    }
                    _ => {}
                }
            }
            all.push(lessons);
        }
        all
    }
}
