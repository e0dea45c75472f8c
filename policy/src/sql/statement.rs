//! Turns one statement into changes.
//!
//! sqlparser reads the tokens, the names and the conditions. It is not asked for a whole statement:
//! it rejects many that servers take, and one option that it does not know would hide a `DROP`.

use edward_core::database::{Change, Dialect, Harm, Kind, Name, Syntax, Target};
use sqlparser::dialect::{self, GenericDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::cursor::{Cursor, is_word, outermost, quote, string};
use super::lexer::{self, Lexer};
use super::rows;
use super::split::{Piece, Pieces};

const MAX_NESTING: usize = 8;
/// PostgreSQL cuts a longer name to this.
const MAX_NAME_BYTES: usize = 63;
/// The statements that are worth parsing.
const PARSED: &str = "DROP|TRUNCATE|DELETE|UPDATE|CREATE|ALTER|RENAME|GRANT|WITH|EXPLAIN|ANALYZE|\
    PREPARE|EXECUTE|DO|IF|USE|ATTACH";
const COMMIT_IN_MYSQL: &str = "DROP|TRUNCATE|CREATE|ALTER|RENAME|GRANT|REVOKE|LOCK|UNLOCK|ANALYZE|\
    OPTIMIZE|REPAIR|FLUSH|CALL|EXECUTE|BEGIN|START|XA";
/// What `ALTER TABLE … DROP` can name that holds no data.
const NOT_COLUMNS: &str =
    "CONSTRAINT|DEFAULT|NOT|INDEX|KEY|FOREIGN|PRIMARY|CHECK|IDENTITY|EXPRESSION|PERIOD";
/// A statement within a block comes after one of these.
const OPENERS: &str = "BEGIN|ATOMIC|THEN|ELSE|LOOP|DO|REPEAT";
const VERBS: &str = "DROP|TRUNCATE|DELETE|UPDATE|CREATE|ALTER|EXECUTE|SELECT|INSERT|MERGE|WITH";

pub struct Reader {
    pub syntax: Syntax,
    pub changes: Vec<Change>,
    /// What MySQL's `USE` has chosen.
    database: Option<String>,
    depth: usize,
    /// The statement that is being read.
    text: String,
}

impl Reader {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, changes: Vec::new(), database: None, depth: 0, text: String::new() }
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
        let is_mysql = self.is_mysql();
        if is_mysql && (first.is(COMMIT_IN_MYSQL) || (first.is("SET") && mentions("AUTOCOMMIT"))) {
            self.changes.push(Change::Commits);
        }
        let mut needs_parser = first.is(PARSED);
        if first.is("SELECT") {
            let is_postgres = self.syntax.dialect == Dialect::Postgres;
            match lexer.find(|it| is_postgres && it.is("INTO|set_config")) {
                Some(word) if word.is("INTO") => needs_parser = true,
                Some(_) => self.changes.push(Change::SetsPath),
                None => {}
            }
        } else if first.is("BEGIN") || (first.is("START") && mentions("TRANSACTION")) {
            needs_parser = mentions(VERBS) && !mentions("SNAPSHOT");
            self.changes.extend((!needs_parser).then_some(Change::Begins));
        } else if first.is("COMMIT|END") || (first.is("PREPARE") && mentions("TRANSACTION")) {
            self.changes.push(Change::Commits);
        } else if first.is("ROLLBACK|ABORT") {
            let is_partial = mentions("TO");
            self.changes.push(if is_partial {
                Change::RollsBackToSavepoint
            } else {
                Change::RollsBack
            });
        } else if first.is("SAVEPOINT") {
            self.changes.push(Change::Savepoint);
        } else if first.is("SET|RESET|DISCARD") && !is_mysql {
            let sets_path = mentions("search_path|SCHEMA|ROLE|AUTHORIZATION|ALL|TEMP|TEMPORARY");
            self.changes.extend(sets_path.then_some(Change::SetsPath));
        } else if first.is("SET") {
            needs_parser = mentions("STATEMENT");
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
        } else if rest.eat("CREATE") {
            self.create(rest);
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

    /// A statement that carries out others.
    fn wrapper(&mut self, mut rest: Cursor<'_>) {
        let (tokens, start) = (rest.0, self.changes.len());
        let verb = outermost(tokens).skip(1).find(|&at| is_word(&tokens[at], VERBS));
        let (head, inner) = tokens.split_at(verb.unwrap_or(tokens.len()));
        if rest.is_at("WITH") {
            let tops: Vec<_> = outermost(head).chain([head.len()]).collect();
            let groups = tops.windows(2).filter(|it| head[it[0]] == Token::LParen);
            groups.for_each(|it| self.parse(&head[it[0] + 1..it[1]]));
            self.parse(inner);
        } else if rest.is_at("EXPLAIN|ANALYZE") {
            let is_off = |it: &[Token]| is_word(&it[0], "ANALYZE") && is_word(&it[1], "FALSE|OFF");
            if head.iter().any(|it| is_word(it, "ANALYZE|ANALYSE")) && !head.windows(2).any(is_off)
            {
                self.parse(inner);
            }
        } else if rest.is_at("DO") && !self.is_mysql() {
            // Its language may be named in quotes too.
            for body in tokens.iter().filter_map(string) {
                self.block(&self.tokens(&lexer::plain(body, self.syntax)));
            }
            self.changes.push(Change::SetsPath);
        } else if rest.is_at("EXECUTE|PREPARE") && inner.is_empty() {
            self.dynamic(rest.after("FROM").unwrap_or(Cursor(&tokens[1..])));
        } else if rest.eat("PREPARE|SET|IF|BEGIN") {
            self.parse(inner);
        }
        // What is only prepared has not been made.
        if Cursor(tokens).is_at("PREPARE") {
            let inner = self.changes.split_off(start);
            self.changes
                .extend(inner.into_iter().filter(|it| matches!(it, Change::Destroys { .. })));
        }
    }

    fn block(&mut self, tokens: &[Token]) {
        for statement in tokens.split(|token| *token == Token::SemiColon) {
            let opens = |at: usize| at == 0 || is_word(&statement[at - 1], OPENERS);
            let starts = |&at: &usize| opens(at) && is_word(&statement[at], VERBS);
            // The query of `FOR row IN SELECT … LOOP` comes after no opener.
            if let Some(at) = outermost(statement).find(starts) {
                self.parse(&statement[at..]);
            }
        }
    }

    /// SQL in a string. Where the string is only its start, the names are not known.
    fn dynamic(&mut self, mut rest: Cursor<'_>) {
        rest.eat("IMMEDIATE");
        let is_call = rest.eat("format|CONCAT") && rest.eat_token(&Token::LParen);
        let Some(text) = rest.0.first().and_then(string) else { return };
        let tail = &rest.0[1..];
        if !is_call && (tail.is_empty() || Cursor(tail).is_at("USING|INTO")) {
            return self.text(text);
        }
        let parts =
            tail.iter().filter_map(string).fold(text.to_owned(), |all, it| all + " x " + it);
        let start = self.changes.len();
        self.text(&format!("{} x", parts.replace('%', "x")));
        for change in self.changes.split_off(start) {
            if let Change::Destroys { harm, target, cascades, text } = change {
                let target = match target {
                    Target::Named(name) => self.unknown(name.kind),
                    other => other,
                };
                self.changes.push(Change::Destroys { harm, target, cascades, text });
            }
        }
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
        let Some(kind) = self.kind(&mut rest) else { return };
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
