//! Whose a table is, and so what a text would lose.

use edward_core::database::{
    Catalog, Change, Container, Entry, Fact, Form, Harm, Kind, Link, Name, Target,
};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_128;

/// Past this many, what the run makes counts as found.
const MAX_MARKS: usize = 100_000;
/// What tools keep for themselves, and empty or overwrite as they please.
const BOOKKEEPING: &[&str] = &[
    "schema_migrations",
    "schema_version",
    "alembic_version",
    "knex_migrations_lock",
    "databasechangeloglock",
    "yoyo_lock",
    "sqlite_sequence",
];
const OF_TESTS: &[&str] = &["test", "tests", "testing", "testdb", "pytest", "unittest"];

/// How far a catalog can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    /// The text goes next. Whatever is in doubt counts as a loss.
    Now,
    /// The text is a whole script, and each statement will be judged again when it comes.
    Ahead,
    /// Nobody could be asked, but the client stops at an error, so what it creates was not there.
    StopsOnError,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub harm: Harm,
    /// What would go, if that is known.
    pub name: Option<String>,
    pub statement: String,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub losses: Vec<Loss>,
    /// To be learnt if the text goes ahead.
    pub facts: Vec<Fact>,
}

/// What this run and the earlier ones of its job have made. It holds hashes, and no names.
#[derive(Debug, Default)]
pub struct Origins {
    /// Whether each is marked now, and whether this run changed that.
    marks: FxHashMap<u128, (bool, bool)>,
}

impl Origins {
    pub fn recall(&mut self, earlier: impl IntoIterator<Item = u128>) {
        self.marks.extend(earlier.into_iter().map(|key| (key, (true, false))));
    }

    /// What this run has marked, or has taken the mark from.
    pub fn news(&self) -> Vec<(u128, bool)> {
        let changed = self.marks.iter().filter(|(_, (_, is_changed))| *is_changed);
        changed.map(|(key, (is_marked, _))| (*key, *is_marked)).collect()
    }

    pub fn learn(&mut self, fact: &Fact) {
        match fact {
            Fact::Made(id) => self.mark(id, true),
            Fact::Gone(id) => self.mark(id, false),
            Fact::Renamed { from, to } => {
                let is_own = self.has(from);
                self.mark(from, false);
                self.mark(to, is_own);
            }
        }
    }

    fn mark(&mut self, id: &str, is_marked: bool) {
        let key = xxh3_128(id.as_bytes());
        if self.marks.len() >= MAX_MARKS {
            self.marks.retain(|_, (is_marked, _)| *is_marked);
        }
        if self.marks.contains_key(&key) || (is_marked && self.marks.len() < MAX_MARKS) {
            self.marks.insert(key, (is_marked, true));
        }
    }

    fn has(&self, id: &str) -> bool {
        self.marks.get(&xxh3_128(id.as_bytes())).is_some_and(|(is_marked, _)| *is_marked)
    }

    pub fn assess(&self, changes: &[Change], catalog: &Catalog, certainty: Certainty) -> Outcome {
        let mut scene = Scene {
            origins: self,
            catalog,
            certainty,
            entries: FxHashMap::default(),
            is_path_known: true,
            path: None,
            is_elsewhere: false,
            outcome: Outcome::default(),
        };
        scene.restore();
        changes.iter().for_each(|change| scene.apply(change));
        scene.outcome
    }
}

/// The server as it would be partway through a text.
struct Scene<'a> {
    origins: &'a Origins,
    catalog: &'a Catalog,
    certainty: Certainty,
    /// By their names in lower case.
    entries: FxHashMap<String, Vec<Entry>>,
    /// The catalog still says what a name with no schema means.
    is_path_known: bool,
    /// Or else the schemas that the text has set, and whether a commit ends that.
    path: Option<(Vec<String>, bool)>,
    /// The text has left the database that the catalog is of.
    is_elsewhere: bool,
    outcome: Outcome,
}

impl Scene<'_> {
    fn apply(&mut self, change: &Change) {
        match change {
            Change::Destroys { harm, target, cascades, text } => {
                if let Some(name) = self.destroy(*harm, target, *cascades) {
                    self.outcome.losses.push(Loss { harm: *harm, name, statement: text.clone() });
                }
            }
            Change::Creates { name, is_temporary, is_conditional } => {
                if *is_temporary {
                    self.add(Entry {
                        is_temporary: true,
                        ..Entry::new(String::new(), name.clone())
                    });
                } else if self.certainty == Certainty::StopsOnError
                    && !is_conditional
                    && let Some(namesakes) = self.entries.get_mut(&name.name.to_lowercase())
                {
                    namesakes.retain(|entry| entry.name != *name);
                }
            }
            Change::Renames { from, to } => self.rename(from, to),
            Change::Shows { view, table } => {
                let is_found = |it: &Entry| !self.is_free_entry(it) || self.shows_found(it);
                if self.is_elsewhere || self.resolve(table).iter().any(is_found) {
                    self.outcome.facts.push(Fact::Made(self.view_id(view)));
                    let entry = Entry::new(String::new(), view.clone());
                    self.add(Entry {
                        form: Form::View,
                        is_visible: view.schema.is_none(),
                        ..entry
                    });
                }
            }
            Change::Rehearses(change) => {
                let mut entries = change.names().flat_map(|name| self.resolve(name));
                let is_final =
                    entries.any(|it| matches!(it.form, Form::NonTransactional | Form::View));
                drop(entries);
                if is_final {
                    self.apply(change);
                }
            }
            Change::Path { schemas, ends_with_transaction } => {
                self.path = Some((schemas.clone(), *ends_with_transaction));
            }
            Change::Commits => drop(self.path.take_if(|(_, ends)| *ends)),
            Change::EndsTemporary => {
                let is_sure = self.certainty != Certainty::Ahead;
                for namesakes in self.entries.values_mut() {
                    let was_hidden = namesakes.iter().any(|it| it.is_temporary);
                    namesakes.retain(|it| !it.is_temporary);
                    namesakes.iter_mut().for_each(|it| it.is_visible |= was_hidden && is_sure);
                }
            }
            Change::SetsPath => {
                (self.is_path_known, self.path) = (false, None);
                if self.certainty == Certainty::StopsOnError {
                    self.restore();
                }
            }
            Change::Reconnects => self.is_elsewhere = true,
            Change::RollsBack | Change::RollsBackToSavepoint => {
                for entries in self.entries.values_mut() {
                    entries.retain(|entry| !entry.id.is_empty());
                }
                self.restore();
                (self.is_path_known, self.path) = (false, None);
            }
            Change::Begins
            | Change::Savepoint
            | Change::Next
            | Change::Runs(_)
            | Change::GoesOn => {}
        }
    }

    fn restore(&mut self) {
        let named = self.catalog.entries.iter().filter(|entry| entry.follows.is_none());
        named.for_each(|entry| self.add(entry.clone()));
    }

    fn add(&mut self, entry: Entry) {
        let namesakes = self.entries.entry(entry.name.name.to_lowercase()).or_default();
        if !namesakes.contains(&entry) {
            namesakes.push(entry);
        }
    }

    /// All that `name` may mean.
    fn resolve(&self, name: &Name) -> Vec<Entry> {
        let namesakes = self.entries.get(&name.name.to_lowercase()).into_iter().flatten();
        let is_in_reach = |entry: &&Entry| match (&name.schema, &entry.name.schema) {
            (Some(wanted), _) if wanted == "pg_temp" => entry.is_temporary,
            (Some(wanted), Some(schema)) => wanted.eq_ignore_ascii_case(schema),
            // A found table may have been renamed where it lies.
            (Some(_), None) => !entry.is_temporary,
            (None, _) => entry.is_visible || !self.is_path_known,
        };
        let mut all: Vec<_> =
            namesakes.filter(|it| it.name.kind == name.kind).filter(is_in_reach).cloned().collect();
        // A server that folds case may answer with another spelling.
        if all.iter().any(|entry| entry.name.name == name.name) {
            all.retain(|entry| entry.name.name == name.name);
        }
        if let (None, Some((path, _))) = (&name.schema, &self.path) {
            let holds =
                |schema: &&String| all.iter().any(|it| it.name.schema.as_ref() == Some(*schema));
            let first = path.iter().find(holds);
            all.retain(|it| {
                it.is_temporary || it.name.schema.is_none() || it.name.schema.as_ref() == first
            });
        }
        // A temporary table hides the others.
        all.iter().find(|it| it.is_temporary).cloned().map_or(all, |entry| vec![entry])
    }

    fn take(&mut self, name: &Name) -> Vec<Entry> {
        let taken = self.resolve(name);
        if let Some(namesakes) = self.entries.get_mut(&name.name.to_lowercase())
            && !taken.is_empty()
        {
            namesakes.retain(|entry| !taken.contains(entry));
            // One that it hid may now be in reach.
            let is_current = |it: &Container| Some(it) == self.catalog.current.as_ref();
            let is_sure = self.certainty != Certainty::Ahead;
            for entry in namesakes {
                entry.is_visible |= is_sure && entry.database.as_ref().is_none_or(is_current);
            }
        }
        taken
    }

    /// What is lost, if anything, by its name where it has one.
    fn destroy(&mut self, harm: Harm, target: &Target, cascades: bool) -> Option<Option<String>> {
        let is_ahead = self.certainty == Certainty::Ahead;
        let name = match target {
            Target::Named(name) if name.kind == Kind::Table && is_scratch(&name.name, harm) => {
                return None;
            }
            Target::Named(name) if harm == Harm::DropTemporary => {
                if self.resolve(name).iter().any(|it| it.is_temporary) {
                    self.take(name);
                }
                return None;
            }
            _ if harm == Harm::DropTemporary => return None,
            Target::Named(name) if !self.is_elsewhere || name.kind == Kind::Database => name,
            Target::Database if !self.is_elsewhere && self.is_free(&self.catalog.current) => {
                return None;
            }
            _ => return (!is_ahead).then_some(None),
        };
        let drops = harm.drops();
        let entries = if drops { self.take(name) } else { self.resolve(name) };
        if is_ahead && !self.is_path_known && name.kind == Kind::Table && name.schema.is_none() {
            return None;
        }
        let is_container = matches!(name.kind, Kind::Schema | Kind::Database);
        if is_container && drops && self.holds_found(&name.name) {
            return Some(Some(name.name.clone()));
        }
        let followers = self.catalog.entries.iter().filter(|follower| {
            follower.follows.as_ref().is_some_and(|(id, link)| {
                (cascades || *link == Link::Inherits) && entries.iter().any(|it| it.id == *id)
            })
        });
        let changes_rows = matches!(harm, Harm::DeleteAll | Harm::UpdateAll);
        let lost = entries.iter().chain(followers).find(|entry| {
            !self.is_free_entry(entry) || (changes_rows && self.shows_found(entry))
        })?;
        Some(Some(lost.name.name.clone()))
    }

    fn rename(&mut self, from: &Name, to: &Name) {
        for mut entry in self.take(from) {
            let current = self.catalog.current.as_ref().map(|it| &it.name);
            // MySQL moves a table to the current database where the new name gives none.
            let is_in_database = entry.schema.is_none() && entry.database.is_some();
            let schema = to.schema.as_ref().or(current.filter(|_| is_in_database));
            let container = match to.kind {
                Kind::Table => schema.filter(|&schema| Some(schema) != entry.name.schema.as_ref()),
                Kind::Schema | Kind::Database => Some(&to.name),
                Kind::Role => None,
            };
            if let Some(container) = container.filter(|_| !self.is_free_entry(&entry)) {
                self.outcome.facts.push(Fact::Made(self.holder_id(container)));
            }
            if self.shows_found(&entry) {
                self.outcome.facts.push(Fact::Made(self.view_id(to)));
            }
            let schema = schema.cloned().or(entry.name.schema.take());
            entry.name = Name { schema, ..to.clone() };
            entry.is_visible |= to.schema.is_none() || self.certainty != Certainty::Ahead;
            self.add(entry);
        }
        // Its tables have a new name too, which the catalog does not know them by.
        self.is_elsewhere |= from.kind == Kind::Schema && self.holds_found(&to.name);
    }

    fn is_free_entry(&self, entry: &Entry) -> bool {
        entry.is_temporary
            || self.origins.has(&entry.id)
            || self.is_free(&entry.database)
            || (entry.schema.as_ref())
                .is_some_and(|it| self.origins.has(&it.id) && !self.holds_found(&it.name))
    }

    fn is_free(&self, database: &Option<Container>) -> bool {
        database.as_ref().is_some_and(|Container { id, name }| {
            (self.origins.has(id) || is_for_tests(name)) && !self.holds_found(name)
        })
    }

    /// Whether something found was moved into the schema or the database of this name.
    fn holds_found(&self, name: &str) -> bool {
        self.is_marked(self.holder_id(name))
    }

    /// Whether it is a view that the job has defined over something found.
    fn shows_found(&self, entry: &Entry) -> bool {
        matches!(entry.form, Form::View | Form::Unknown)
            && self.is_marked(self.view_id(&entry.name))
    }

    fn is_marked(&self, id: String) -> bool {
        self.origins.has(&id) || self.outcome.facts.contains(&Fact::Made(id))
    }

    fn view_id(&self, view: &Name) -> String {
        format!("{}\0shows found\0{}", self.catalog.server, view.name.to_lowercase())
    }

    fn holder_id(&self, name: &str) -> String {
        format!("{}\0holds found\0{name}", self.catalog.server)
    }
}

fn is_scratch(table: &str, harm: Harm) -> bool {
    let is_pgbench = |rest| ["accounts", "branches", "history", "tellers"].contains(&rest);
    table.strip_prefix("pgbench_").is_some_and(is_pgbench)
        || (matches!(harm, Harm::Truncate | Harm::DeleteAll | Harm::UpdateAll)
            && BOOKKEEPING.iter().any(|name| name.eq_ignore_ascii_case(table)))
}

/// `test_shop`, `shop_test` and `shop-test-3`, but not `latest`, `ab_test_results` or `test_prod`.
fn is_for_tests(database: &str) -> bool {
    let name = database.to_ascii_lowercase();
    let words = name.split(|it: char| !it.is_alphabetic());
    let mut words = words.filter(|word| !["", "gw", "db", "sqlite"].contains(word));
    let is_live = words.clone().any(|word| ["prod", "production", "live"].contains(&word));
    !is_live && [words.next(), words.next_back()].iter().flatten().any(|it| OF_TESTS.contains(it))
}
