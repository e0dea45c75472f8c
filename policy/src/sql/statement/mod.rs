//! Turns one statement into changes.
//!
//! sqlparser reads the tokens, the names and the conditions. It is not asked for a whole statement:
//! it rejects many that servers take, and one option that it does not know would hide a `DROP`.

mod nested;

use edward_core::database::{Change, Dialect, Harm, Kind, Name, Syntax, Target};
use rustc_hash::FxHashMap;
use sqlparser::dialect::{self, GenericDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::cursor::{Cursor, is_word, outermost, quote};
use super::lexer::{self, Lexer};
use super::split::{Piece, Pieces};
use super::{feed, rows};

const MAX_NESTING: usize = 8;
const MAX_CALL_BYTES: usize = 8192;
/// PostgreSQL cuts a longer name to this.
const MAX_NAME_BYTES: usize = 63;
/// The statements that are worth parsing.
const PARSED: &str = "DROP|TRUNCATE|DELETE|UPDATE|CREATE|ALTER|RENAME|GRANT|WITH|EXPLAIN|ANALYZE|\
    PREPARE|EXECUTE|DO|IF|USE|ATTACH|MERGE";
/// Any other statement of MySQL's may commit the open transaction.
const NEVER_COMMIT: &str = "SELECT|INSERT|UPDATE|DELETE|REPLACE|WITH|VALUES|TABLE|(|SHOW|DESCRIBE|\
    DESC|EXPLAIN|USE|DO|HELP|GET|SAVEPOINT|RELEASE|ROLLBACK|PREPARE|DEALLOCATE";
const BEFORE_VIEW: &str = "VIEW|MATERIALIZED|RECURSIVE|ALGORITHM|DEFINER|SQL";
/// What `ALTER TABLE … DROP` can name that holds no data.
const NOT_COLUMNS: &str =
    "CONSTRAINT|DEFAULT|NOT|INDEX|KEY|FOREIGN|PRIMARY|CHECK|IDENTITY|EXPRESSION|PERIOD";
const VERBS: &str = "DROP|TRUNCATE|DELETE|UPDATE|CREATE|ALTER|EXECUTE|SELECT|INSERT|MERGE|WITH";

/// What each of MySQL's user variables would destroy if it were carried out.
pub type Variables = FxHashMap<String, Vec<Change>>;

pub struct Reader {
    pub syntax: Syntax,
    pub changes: Vec<Change>,
    pub variables: Variables,
    /// Whether the temporary tables that the text has made all outlast a commit, if it made any.
    temporaries_last: Option<bool>,
    /// What MySQL's `USE` has chosen.
    database: Option<String>,
    depth: usize,
    /// The statement that is being read.
    text: String,
}

impl Reader {
    pub fn new(syntax: Syntax) -> Self {
        let (changes, variables, temporaries_last, database, depth, text) = Default::default();
        Self { syntax, changes, variables, temporaries_last, database, depth, text }
    }

    pub fn text(&mut self, text: &str) {
        for (count, piece) in Pieces::new(text, self.syntax, false).enumerate() {
            if count > 0 && self.is_mysql() && self.depth == 0 {
                self.changes.push(Change::Next);
            }
            if let Piece::Statement(statement) = piece {
                self.statement(statement);
            }
        }
    }

    pub fn statement(&mut self, text: &str) {
        let mut lexer = Lexer::new(text, self.syntax);
        let Some(first) = lexer.next() else { return };
        let mentions = |words| lexer.clone().any(|it| it.is(words));
        if first.is("INSERT")
            || (first.is("UPDATE|DELETE") && rows::is_plainly_narrow(lexer.clone()))
        {
            return;
        }
        let (is_mysql, is_postgres) = (self.is_mysql(), self.syntax.dialect == Dialect::Postgres);
        let is_next = |words| lexer.clone().next().is_some_and(|it| it.is(words));
        let keeps_transaction = || {
            first.is(NEVER_COMMIT)
                || (first.is("LOAD") && is_next("DATA|XML"))
                || (first.is("SET")
                    && !mentions("AUTOCOMMIT")
                    && !is_next("PASSWORD|DEFAULT|STATEMENT"))
        };
        if is_mysql && !keeps_transaction() {
            self.changes.push(Change::Commits);
        }
        if is_postgres && self.depth == 0 && feed::runs_code(first, lexer.clone()) {
            self.changes
                .push(Change::Runs(text[..text.floor_char_boundary(MAX_CALL_BYTES)].to_owned()));
        }
        let mut needs_parser = first.is(PARSED)
            || (first.is("COPY") && is_next("("))
            || (first.is("(") && mentions("WITH"));
        if first.is("SELECT") {
            match lexer.find(|it| is_postgres && it.is("INTO|set_config")) {
                Some(word) if word.is("INTO") => needs_parser = true,
                Some(_) => self.changes.push(Change::SetsPath),
                None => {}
            }
        } else if first.is("BEGIN") || (first.is("START") && mentions("TRANSACTION")) {
            needs_parser = mentions(VERBS) && !mentions("SNAPSHOT");
            self.changes.extend((!needs_parser).then_some(Change::Begins));
        } else if first.is("COMMIT|END") || (first.is("PREPARE") && mentions("TRANSACTION")) {
            self.changes.extend((!is_mysql).then_some(Change::Commits));
            let may_end = is_postgres && self.temporaries_last != Some(true);
            self.changes.extend(may_end.then_some(Change::EndsTemporary));
        } else if first.is("ROLLBACK|ABORT") {
            let is_partial = mentions("TO");
            self.changes.push(if is_partial {
                Change::RollsBackToSavepoint
            } else {
                Change::RollsBack
            });
            self.changes.extend(is_postgres.then_some(Change::EndsTemporary));
        } else if first.is("SAVEPOINT") {
            self.changes.push(Change::Savepoint);
        } else if first.is("SET|RESET|DISCARD") && !is_mysql {
            let sets_path = mentions("search_path|SCHEMA|ROLE|AUTHORIZATION|ALL|TEMP|TEMPORARY");
            self.changes.extend(sets_path.then_some(Change::SetsPath));
            self.changes
                .extend((sets_path && first.is("DISCARD")).then_some(Change::EndsTemporary));
            needs_parser = is_postgres && sets_path && first.is("SET");
        } else if first.is("SET") {
            needs_parser = is_next("STATEMENT|@");
        }
        if needs_parser {
            self.parse(&self.tokens(&lexer::plain(text, self.syntax)));
        }
    }

    fn is_mysql(&self) -> bool {
        self.syntax.dialect == Dialect::MySql
    }

    fn dialect(&self) -> &'static dyn dialect::Dialect {
        match self.syntax.dialect {
            Dialect::Postgres => &PostgreSqlDialect {},
            Dialect::MySql => &MySqlDialect {},
            Dialect::Sqlite => &SQLiteDialect {},
            Dialect::Other => &GenericDialect {},
        }
    }

    /// What cannot be read leaves a mark, so that it is not taken for the statement's end.
    fn tokens(&self, plain: &str) -> Vec<Token> {
        let mut read = Vec::new();
        let ended =
            Tokenizer::new(self.dialect(), plain).tokenize_with_location_into_buf(&mut read);
        let tokens = read.into_iter().map(|it| it.token);
        let tokens = tokens.filter(|token| !matches!(token, Token::Whitespace(_)));
        tokens.chain(ended.is_err().then(|| Token::make_word("LIMIT", None))).collect()
    }

    fn parse(&mut self, tokens: &[Token]) {
        if self.depth == MAX_NESTING {
            return;
        }
        self.depth += 1;
        self.text = quote(tokens);
        let mut rest = Cursor(tokens);
        if rest.eat("DROP") {
            self.drop(rest);
        } else if rest.eat("TRUNCATE") {
            rest.eat("TABLE");
            self.destroy_each(Harm::Truncate, Kind::Table, rest);
        } else if rest.is_at("DELETE|UPDATE") {
            self.change_rows(rest);
        } else if rest.eat_all("MERGE INTO") {
            if let Some(harm) = rows::harm_of_merge(rest, self.dialect()) {
                self.destroy_each(harm, Kind::Table, rest);
            }
        } else if rest.eat("CREATE") {
            self.create(rest);
        } else if !self.is_mysql() && rest.eat("SET") {
            self.changes.extend(path(rest));
        } else if rest.eat("ALTER") {
            self.alter(rest);
        } else if rest.eat("RENAME") && rest.eat("TABLE|TABLES") {
            self.rename(rest);
        } else if rest.eat_all("GRANT ALL") {
            self.grant(rest);
        } else if rest.eat("USE") {
            self.database = self.parts(&mut rest).and_then(|mut parts| parts.pop());
            self.changes.extend((!self.is_mysql()).then_some(Change::SetsPath));
        } else if rest.eat("ATTACH") {
            self.changes.push(Change::SetsPath);
        } else if rest.is_at("SELECT") {
            if let Some(mut rest) = rest.after("INTO").filter(|_| self.depth == 1) {
                let is_temporary = rest.eat("TEMP|TEMPORARY");
                while rest.eat("UNLOGGED|TABLE") {}
                self.make(Kind::Table, is_temporary, false, &mut rest);
            }
        } else {
            self.wrapper(rest);
        }
        self.depth -= 1;
    }

    fn drop(&mut self, mut rest: Cursor<'_>) {
        if rest.eat("TEMPORARY") {
            // It can drop nothing else, and afterwards the name means the lasting table again.
            rest.eat("TABLE|TABLES");
            self.destroy_each(Harm::DropTemporary, Kind::Table, rest);
        } else if rest.eat_all("OWNED BY") {
            self.destroy(Harm::DropDatabase, Target::Database, false);
        } else if let Some(kind) = self.kind(&mut rest) {
            let harm = match kind {
                Kind::Table => Harm::DropTable,
                Kind::Schema | Kind::Database => Harm::DropDatabase,
                Kind::Role => Harm::Accounts,
            };
            self.destroy_each(harm, kind, rest);
        }
    }

    fn change_rows(&mut self, mut rest: Cursor<'_>) {
        let (harm, marker) =
            if rest.is_at("DELETE") { (Harm::DeleteAll, "FROM") } else { (Harm::UpdateAll, "SET") };
        let Some(after_marker) = rest.after(marker).filter(|it| !it.0.is_empty()) else { return };
        if !rows::reaches_every_row(rest.0, self.dialect()) {
            return;
        }
        if harm == Harm::DeleteAll {
            rest = after_marker;
        } else {
            while rest.eat("UPDATE|LOW_PRIORITY|IGNORE") || (rest.eat("OR") && rest.skip()) {}
        }
        self.destroy_each(harm, Kind::Table, rest);
    }

    fn create(&mut self, mut rest: Cursor<'_>) {
        let replaces = rest.eat_all("OR REPLACE");
        rest.eat("GLOBAL|LOCAL|UNLOGGED|VIRTUAL");
        let is_temporary = rest.eat("TEMP|TEMPORARY");
        if is_temporary {
            let lasts = !rest.after("COMMIT").is_some_and(|it| it.is_at("DROP"));
            self.temporaries_last = Some(lasts && self.temporaries_last != Some(false));
        }
        if let Some(mut view) = view(rest).or_else(|| rest.eat("SEQUENCE").then_some(rest)) {
            let is_conditional = view.eat_all("IF NOT EXISTS") || replaces;
            self.make(Kind::Table, is_temporary, is_conditional, &mut Cursor(view.0));
            return self.show(view);
        }
        let Some(kind) = self.kind(&mut rest) else { return };
        if replaces && !is_temporary && kind != Kind::Role && self.syntax.dialect != Dialect::Other
        {
            let harm = if kind == Kind::Table { Harm::DropTable } else { Harm::DropDatabase };
            let target = self.target(kind, &mut Cursor(rest.0));
            self.destroy(harm, target, false);
        }
        let is_conditional = rest.eat_all("IF NOT EXISTS") || replaces;
        rest.eat("AUTHORIZATION");
        self.make(kind, is_temporary, is_conditional, &mut rest);
        if kind == Kind::Role && rest.after("SUPERUSER").is_some() {
            self.destroy(Harm::Accounts, Target::Server, false);
        }
        if let Some(query) = rest.after("AS").filter(|it| it.after("NO").is_none()) {
            self.parse(query.0);
        }
    }

    /// The tables that a view's query reads.
    fn show(&mut self, mut rest: Cursor<'_>) {
        let Target::Named(view) = self.target(Kind::Table, &mut rest) else { return };
        for at in (0..rest.0.len()).filter(|&at| is_word(&rest.0[at], "FROM|JOIN")) {
            let mut source = Cursor(&rest.0[at + 1..]);
            while source.eat_token(&Token::LParen) {}
            if let Target::Named(table) = self.target(Kind::Table, &mut source) {
                self.changes.push(Change::Shows { view: view.clone(), table });
            }
        }
    }

    fn make(
        &mut self,
        kind: Kind,
        is_temporary: bool,
        is_conditional: bool,
        rest: &mut Cursor<'_>,
    ) {
        if let Target::Named(name) = self.target(kind, rest) {
            self.changes.push(Change::Creates { name, is_temporary, is_conditional });
        }
    }

    fn alter(&mut self, mut rest: Cursor<'_>) {
        while rest.eat("ONLINE|IGNORE") {}
        if let Some(view) = view(rest) {
            self.show(view);
        }
        let Some(kind) = self.kind(&mut rest).or_else(|| rest.eat("VIEW").then_some(Kind::Table))
        else {
            return;
        };
        rest.eat_all("IF EXISTS");
        let target = self.target(kind, &mut rest);
        if kind == Kind::Role && rest.after("SUPERUSER").is_some() {
            return self.destroy(Harm::Accounts, Target::Server, false);
        }
        for at in outermost(rest.0) {
            let mut action = Cursor(&rest.0[at..]);
            if kind == Kind::Table && action.eat("DROP") && !action.is_at(NOT_COLUMNS) {
                self.destroy(Harm::DropColumn, target.clone(), false);
            } else if action.eat_all("TRUNCATE PARTITION") {
                self.destroy(Harm::Truncate, target.clone(), false);
            }
            let Target::Named(from) = target.clone() else { continue };
            if action.eat_all("SET SCHEMA") {
                let schema = self.parts(&mut action).and_then(|mut parts| parts.pop());
                self.changes.push(Change::Renames { to: Name { schema, ..from.clone() }, from });
            } else if action.eat("RENAME")
                && (action.eat("TO|AS") || (self.is_mysql() && action.after("TO").is_none()))
                && let Target::Named(mut to) = self.target(kind, &mut action)
            {
                if !self.is_mysql() {
                    to.schema.clone_from(&from.schema);
                }
                self.changes.push(Change::Renames { from, to });
            }
        }
    }

    fn rename(&mut self, mut rest: Cursor<'_>) {
        rest.eat_all("IF EXISTS");
        while let Target::Named(from) = self.target(Kind::Table, &mut rest)
            && let Some(after) = rest.after("TO")
        {
            rest = after;
            if let Target::Named(to) = self.target(Kind::Table, &mut rest) {
                self.changes.push(Change::Renames { from, to });
            }
            rest.eat_token(&Token::Comma);
        }
    }

    fn grant(&mut self, rest: Cursor<'_>) {
        let mut rest = rest.after("ON").unwrap_or(rest);
        let target = match rest.0 {
            [Token::Mul, ..] => Target::Server,
            [name, Token::Period, Token::Mul, ..] => {
                self.target(Kind::Database, &mut Cursor(std::slice::from_ref(name)))
            }
            // These hold no rows, and a dump grants them with each table.
            _ if rest.is_at("SEQUENCE|FUNCTION|PROCEDURE|TYPE") => return,
            _ => {
                if rest.is_at("ALL") {
                    rest = rest.after("IN").unwrap_or(rest);
                }
                let kind = self.kind(&mut rest).unwrap_or(Kind::Table);
                return self.destroy_each(Harm::Accounts, kind, rest);
            }
        };
        self.destroy(Harm::Accounts, target, false);
    }

    fn destroy_each(&mut self, harm: Harm, kind: Kind, mut rest: Cursor<'_>) {
        rest.eat_all("IF EXISTS");
        let cascades = harm == Harm::Truncate && rest.after("CASCADE").is_some();
        while !rest.0.is_empty() {
            let target = self.target(kind, &mut rest);
            self.destroy(harm, target, cascades);
            rest.eat_token(&Token::Mul);
            if !rest.eat_token(&Token::Comma) {
                break;
            }
        }
    }

    fn destroy(&mut self, harm: Harm, target: Target, cascades: bool) {
        self.changes.push(Change::Destroys { harm, target, cascades, text: self.text.clone() });
    }

    fn kind(&self, rest: &mut Cursor<'_>) -> Option<Kind> {
        let schema = if self.is_mysql() { Kind::Database } else { Kind::Schema };
        let kinds = [
            ("TABLE|TABLES", Kind::Table),
            ("SCHEMA", schema),
            ("DATABASE|KEYSPACE", Kind::Database),
            ("USER|ROLE", Kind::Role),
        ];
        let (_, kind) = kinds.into_iter().find(|(words, _)| rest.eat(words))?;
        (!rest.eat_all("MAPPING FOR") && !rest.eat_all("MAPPING IF")).then_some(kind)
    }

    fn unknown(&self, kind: Kind) -> Target {
        match (kind, &self.database) {
            (Kind::Database | Kind::Role, _) => Target::Server,
            (_, Some(database)) => Target::Named(Name::new(Kind::Database, database)),
            (_, None) => Target::Database,
        }
    }

    fn target(&self, kind: Kind, rest: &mut Cursor<'_>) -> Target {
        if self.syntax.dialect == Dialect::Postgres {
            rest.eat("ONLY");
        }
        let Some(mut parts) = self.parts(rest) else { return self.unknown(kind) };
        let mut name = parts.pop().unwrap_or_default();
        if kind == Kind::Role && self.is_mysql() && !name.contains('@') {
            let host = rest.eat_token(&Token::AtSign).then(|| self.parts(rest)).flatten();
            name = format!("{name}@{}", host.map_or("%".to_owned(), |parts| parts.join(".")));
        }
        let chosen = || self.database.clone().filter(|_| kind == Kind::Table && self.is_mysql());
        Target::Named(Name { kind, schema: parts.pop().or_else(chosen), name })
    }

    /// The parts of a dotted name, as the server stores them.
    fn parts(&self, rest: &mut Cursor<'_>) -> Option<Vec<String>> {
        let head = &rest.0[..rest.0.len().min(7)];
        let mut parser = Parser::new(self.dialect()).with_tokens(head.to_vec());
        let name = parser.parse_object_name(false).ok()?;
        rest.0 = rest.0.get(parser.index()..)?;
        let part = |part: &sqlparser::ast::ObjectNamePart| {
            let (ident, dialect) = (part.as_ident()?, self.syntax.dialect);
            let mut name = ident.value.clone();
            if dialect == Dialect::Sqlite || (ident.quote_style.is_none() && !self.is_mysql()) {
                name.make_ascii_lowercase();
            }
            if dialect == Dialect::Postgres {
                name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
            }
            (!name.contains([char::REPLACEMENT_CHARACTER, '\0'])).then_some(name)
        };
        // `U&"…"` spells a name in escapes, and `t_:suffix` with a variable of psql.
        let is_whole = !matches!(rest.0.first(), Some(Token::Ampersand | Token::Colon));
        name.0.iter().map(part).collect::<Option<_>>().filter(|_| is_whole)
    }
}

/// What follows the word `VIEW` in a definition of one.
fn view(rest: Cursor<'_>) -> Option<Cursor<'_>> {
    let kind = rest.0.iter().position(|it| is_word(it, "VIEW|PROCEDURE|FUNCTION|TRIGGER|EVENT"))?;
    (rest.is_at(BEFORE_VIEW) && is_word(&rest.0[kind], "VIEW")).then(|| Cursor(&rest.0[kind + 1..]))
}

/// What `SET` makes of the search path, where it names each schema outright.
fn path(mut rest: Cursor<'_>) -> Option<Change> {
    let ends_with_transaction = rest.is_at("LOCAL");
    rest.eat("LOCAL|SESSION");
    if !(rest.eat("SCHEMA") || (rest.eat("search_path") && rest.skip())) {
        return None;
    }
    let schema = |tokens: &[Token]| {
        let name = match tokens {
            [word] if is_word(word, "DEFAULT") => return None,
            [Token::Word(word)] if word.quote_style.is_none() => word.value.to_ascii_lowercase(),
            [Token::Word(word)] => word.value.clone(),
            [Token::SingleQuotedString(name)] => name.clone(),
            _ => return None,
        };
        (name != "$user" && name != "pg_temp" && name.len() <= MAX_NAME_BYTES).then_some(name)
    };
    let schemas = rest.0.split(|it| *it == Token::Comma).map(schema).collect::<Option<_>>()?;
    Some(Change::Path { schemas, ends_with_transaction })
}
