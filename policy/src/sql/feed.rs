//! Follows a script as its client sends it, so that a refusal leaves nothing worse than it was.

use edward_core::database::{Change, Harm, Syntax};
use rustc_hash::FxHashSet;

use super::lexer::{Class, Lexeme, Lexer};
use super::split::{Piece, Pieces};

const MAX_HEAD_WORDS: usize = 32;
const MAX_REMOVED: usize = 10_000;
/// `pg_dump` starts each dump with this.
const DUMP: &str = "SELECT pg_catalog.set_config('search_path', '', false)";
const READS: &str = "SELECT|WITH|VALUES|TABLE|(|EXPLAIN|COPY|DECLARE";
const WRITES: &str = "INSERT|UPDATE|DELETE|MERGE|CREATE|EXECUTE|INTO|setval|lo_unlink";
const OF_SESSION: &str = "SHOW|DESCRIBE|DESC|HELP|USE|SET|RESET|BEGIN|START|COMMIT|END|ROLLBACK|\
    ABORT|SAVEPOINT|RELEASE|FETCH|CLOSE|UNLOCK";
/// What a script may take away for a while, and make again.
const FITTINGS: &str =
    "INDEX|KEY|CONSTRAINT|TRIGGER|POLICY|RULE|VIEW|FUNCTION|PROCEDURE|PUBLICATION|STATISTICS";
/// The functions that clients and drivers call by themselves, besides those that start with `pg_`.
const BUILT_IN: &str = "set_config|current_setting|current_schema|current_schemas|current_database|\
    database|user|version|now|count|exists|cast|coalesce|nextval|currval|setval|lastval|to_regclass";

#[derive(Default)]
pub struct Feed {
    may_be_dump: bool,
    is_dump: bool,
    /// The names of the fittings that it has dropped or disabled, in lower case.
    removed: FxHashSet<String>,
}

impl Feed {
    /// What comes through a pipe could not be weighed as a whole.
    pub fn new(is_piped: bool) -> Self {
        Self { may_be_dump: is_piped, ..Self::default() }
    }

    /// Notes a text before any refusal. A dump strips its tables before it drops them, so such a
    /// statement stands for the drop, which is returned.
    pub fn note(&mut self, text: &str, syntax: Syntax) -> Option<Change> {
        let head = head(text, syntax);
        self.is_dump |= self.may_be_dump && text[head.first()?.start..].starts_with(DUMP);
        if self.removed.len() < MAX_REMOVED {
            self.removed.extend(fitting(&head, "DROP|DISABLE"));
        }
        let name: String =
            stripped(&head).filter(|_| self.is_dump)?.iter().map(|it| it.text).collect();
        let Change::Destroys { target, .. } =
            super::changes(&format!("DROP TABLE {name}"), syntax).pop()?
        else {
            return None;
        };
        let text = text[head.first()?.start..head.last()?.end()].trim_end_matches(';').to_owned();
        Some(Change::Destroys { harm: Harm::DropTable, target, cascades: false, text })
    }

    /// Whether a text may still run after a refusal: it reads, or puts back what the script took away.
    pub fn may_follow_refusal(&self, text: &str, syntax: Syntax) -> bool {
        Pieces::new(text, syntax, false).all(|(Piece::Statement(it) | Piece::Command(it))| {
            let made = || fitting(&head(it, syntax), "CREATE|ADD|ENABLE");
            only_reads(it, syntax) || made().is_some_and(|name| self.removed.contains(&name))
        })
    }
}

/// Whether a statement of PostgreSQL's is there to run a block, a procedure or a function.
pub(super) fn runs_code<'a>(first: Lexeme<'a>, mut rest: Lexer<'a>) -> bool {
    if !first.is("SELECT") {
        return first.is("DO|CALL");
    }
    let (mut name, mut sign) = (rest.next(), rest.next());
    if name.is_some_and(|it| it.text == "*") {
        (name, sign) = (rest.next(), rest.next());
    }
    if sign.is_some_and(|it| it.text == ".") {
        (name, sign) = (rest.next(), rest.next());
    }
    sign.is_some_and(|it| it.text == "(")
        && name.is_some_and(|it| is_name(&it) && !it.is(BUILT_IN) && !it.text.starts_with("pg_"))
        && !rest.any(|it| it.is("FROM"))
}

fn only_reads(statement: &str, syntax: Syntax) -> bool {
    let mut rest = Lexer::new(statement, syntax);
    let Some(first) = rest.next() else { return true };
    let mentions = |words| rest.clone().any(|it| it.is(words));
    if first.is(OF_SESSION) {
        return !first.is("SET|BEGIN") || !mentions(WRITES);
    }
    first.is(READS)
        && !mentions(WRITES)
        && (!first.is("COPY") || mentions("STDOUT"))
        && !runs_code(first, rest.clone())
}

fn head(text: &str, syntax: Syntax) -> Vec<Lexeme<'_>> {
    Lexer::new(text, syntax).take(MAX_HEAD_WORDS).collect()
}

fn is_name(lexeme: &Lexeme<'_>) -> bool {
    lexeme.class == Class::Word || lexeme.text.starts_with(['"', '`'])
}

/// The dotted name that comes first.
fn name_in<'a, 'b>(words: &'a [Lexeme<'b>]) -> &'a [Lexeme<'b>] {
    let before =
        words.iter().take_while(|it| it.is("IF|NOT|EXISTS|ONLY|CONCURRENTLY|VIEW")).count();
    match &words[before..] {
        name @ [_, dot, _, ..] if dot.text == "." => &name[..3],
        name @ [first, ..] if is_name(first) => &name[..1],
        _ => &[],
    }
}

/// The name of the fitting that one of `verbs` is applied to. A primary key may have none.
fn fitting(head: &[Lexeme<'_>], verbs: &str) -> Option<String> {
    head.first().filter(|it| it.is("CREATE|ALTER|DROP"))?;
    let rest = &head[head.iter().position(|it| it.is(verbs))?..];
    let kind = rest.iter().position(|it| it.is(FITTINGS) || it.is("TABLE"))?;
    let name = name_in(&rest[kind + 1..]).last().map(|it| it.text.trim_matches(['"', '`']));
    rest[kind].is(FITTINGS).then(|| name.unwrap_or_default().to_lowercase())
}

/// The table, view, index or sequence that a statement of a dump takes apart.
fn stripped<'a, 'b>(head: &'a [Lexeme<'b>]) -> Option<&'a [Lexeme<'b>]> {
    let [verb, kind, rest @ ..] = head else { return None };
    let after = |word| Some(&rest[rest.iter().position(|it| it.is(word))? + 1..]);
    if verb.is("DROP") && kind.is("TRIGGER|POLICY|RULE") {
        return after("ON").map(name_in);
    }
    let strips = (verb.is("DROP") && kind.is("INDEX|VIEW|MATERIALIZED|SEQUENCE"))
        || (verb.is("ALTER") && kind.is("TABLE") && after("DROP").is_some());
    strips.then(|| name_in(rest))
}
