//! Asks PostgreSQL what names mean. Every role may read these tables, and no name makes it fail.

use std::collections::BTreeSet;

use edward_core::database::{Catalog, Change, Container, Entry, Form, Kind, Link, Name};

use super::Awaited;
use super::messages::{message, parse};

/// The statement and the portal have a name, so that the client's unnamed ones stay as they are.
pub const NAME: &[u8] = b"edward";
/// How the id of a server that has answered starts.
pub const SERVER: &str = "PostgreSQL ";
/// The answer ends with this many `CloseComplete`.
pub const CLOSES: u8 = 3;

pub(super) fn request(changes: &[Change], awaited: &Awaited) -> Vec<u8> {
    let close = |kind: &[u8]| message(b'C', &[kind, NAME, b"\0"]);
    [
        close(b"S"),
        parse(NAME, &query(changes, awaited)),
        message(b'B', &[NAME, b"\0", NAME, &[0; 7]]),
        message(b'E', &[NAME, &[0; 5]]),
        close(b"P"),
        close(b"S"),
    ]
    .concat()
}

fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// The tables that are new since some code started. Another session may have made one meanwhile, so
/// the start of its name has to be in that statement, or in a routine that the statement names.
fn made_by(code: &str, newest: u32) -> String {
    let code = literal(&code.to_ascii_lowercase());
    format!(
        " UNION ALL SELECT 'made', oid::text, relname FROM pg_catalog.pg_class
           WHERE oid > '{newest}' AND relkind IN ('r', 'p') AND pg_catalog.pg_has_role(relowner, 'USAGE')
           AND (SELECT source ~ 'create|into'
               AND strpos(source, lower(substring(relname::text, '^.[^0-9]*'))) > 0
             FROM (SELECT {code} || coalesce(lower(string_agg(prosrc, ' ')), '') FROM pg_catalog.pg_proc
               WHERE oid >= 16384 AND strpos({code}, lower(proname)) > 0) AS code(source))"
    )
}

fn query(changes: &[Change], awaited: &Awaited) -> String {
    let more = &awaited.names;
    let made =
        awaited.code.as_ref().map(|(code, newest)| made_by(code, *newest)).unwrap_or_default();
    let list = |kind: Kind| {
        let names = changes.iter().flat_map(Change::names).chain(more).filter(|it| it.kind == kind);
        let quote = |it: &Name| literal(&it.name);
        let quoted: Vec<_> = names.map(quote).collect::<BTreeSet<_>>().into_iter().collect();
        format!("ANY (ARRAY[{}]::pg_catalog.name[])", quoted.join(", "))
    };
    let [tables, schemas, databases, roles] =
        [Kind::Table, Kind::Schema, Kind::Database, Kind::Role].map(list);
    let cascades = changes.iter().any(|it| matches!(it, Change::Destroys { cascades: true, .. }));
    // A child that is younger than its parent was made as a part of it, perhaps by an extension.
    format!(
        "/* edward */ WITH RECURSIVE reach(oid, root, link) AS (
           SELECT oid, oid, 0 FROM pg_catalog.pg_class WHERE relname = {tables}
             AND NOT pg_catalog.pg_is_other_temp_schema(relnamespace)
           UNION SELECT child, root, greatest(link, kind) FROM reach JOIN (
             SELECT inhparent, inhrelid, 1 FROM pg_catalog.pg_inherits WHERE inhrelid < inhparent
             UNION ALL SELECT confrelid, conrelid, 2 FROM pg_catalog.pg_constraint
               WHERE contype = 'f' AND {cascades}) AS edge(parent, child, kind) ON parent = reach.oid)
         SELECT CASE WHEN relkind = 'v' THEN 'view' WHEN whole IS NULL THEN 'table' ELSE 'part' END,
           coalesce(whole, c.oid)::text, relname::text, n.oid::text, nspname::text, root::text, link,
           pg_catalog.pg_table_is_visible(c.oid), relpersistence = 't'
           FROM reach JOIN pg_catalog.pg_class c USING (oid)
           JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
           LEFT JOIN LATERAL (SELECT indrelid FROM pg_catalog.pg_index WHERE indexrelid = c.oid
             UNION ALL SELECT refobjid FROM pg_catalog.pg_depend WHERE relkind = 'S' AND objid = c.oid
               AND classid = c.tableoid AND refclassid = c.tableoid LIMIT 1) AS part(whole) ON true
         UNION ALL SELECT kind, id, name::text, '', '', '', 0, true, false FROM (
           SELECT 'schema', oid::text, nspname FROM pg_catalog.pg_namespace WHERE nspname = {schemas}
           UNION ALL SELECT 'database', oid::text, datname FROM pg_catalog.pg_database
             WHERE datname = {databases}
           UNION ALL SELECT 'role', oid::text, rolname FROM pg_catalog.pg_roles WHERE rolname = {roles}
           UNION ALL SELECT 'current', oid::text, datname FROM pg_catalog.pg_database
             WHERE datname = pg_catalog.current_database()
           UNION ALL SELECT 'newest', max(oid)::text, '' FROM pg_catalog.pg_class{made}
           UNION ALL SELECT 'server', system_identifier::text, ''
             FROM pg_catalog.pg_control_system()) AS other(kind, id, name)"
    )
}

/// The id of the relation that was made last.
pub fn newest(rows: &[Vec<String>]) -> Option<u32> {
    of_kind(rows, "newest").next()?.parse().ok()
}

/// The ids of the tables that the awaited code has made.
pub fn made(rows: &[Vec<String>], catalog: &Catalog) -> Vec<String> {
    let Some(current) = &catalog.current else { return Vec::new() };
    of_kind(rows, "made").map(|oid| table_id(current, oid)).collect()
}

fn of_kind<'a>(rows: &'a [Vec<String>], kind: &'a str) -> impl Iterator<Item = &'a String> {
    rows.iter()
        .filter(move |row| row.first().is_some_and(|it| it == kind))
        .filter_map(|row| row.get(1))
}

fn table_id(database: &Container, oid: &str) -> String {
    format!("{}/table {oid}", database.id)
}

pub fn from_rows(rows: &[Vec<String>]) -> Option<Catalog> {
    let rows: Vec<&[String; 9]> =
        rows.iter().map(|it| it[..].try_into().ok()).collect::<Option<_>>()?;
    let only = |kind: &str| rows.iter().find(|row| row[0] == kind);
    let server = format!("{SERVER}{}", only("server")?[1]);
    let container = |outer: &str, oid: &str, name: &str| Container {
        id: format!("{outer}/{oid}"),
        name: name.to_owned(),
    };
    let current = only("current").map(|row| container(&server, &row[1], &row[2]))?;
    let entry = |[kind, oid, name, schema_oid, schema, root, link, visible, temporary]: &[String;
                      9]| {
        let table = |oid: &str| table_id(&current, oid);
        let holder =
            |kind, it: Container| (Entry::new(it.id.clone(), Name::new(kind, name)), Some(it));
        Some(match kind.as_str() {
            "table" | "view" | "part" => Entry {
                id: table(oid),
                name: Name { kind: Kind::Table, schema: Some(schema.clone()), name: name.clone() },
                schema: Some(container(&current.id, schema_oid, schema)),
                database: Some(current.clone()),
                is_visible: visible == "t",
                is_temporary: temporary == "t",
                form: match kind.as_str() {
                    "view" => Form::View,
                    "part" => Form::Part,
                    _ => Form::Table,
                },
                follows: match link.as_str() {
                    "0" => None,
                    "1" => Some((table(root), Link::Inherits)),
                    _ => Some((table(root), Link::ForeignKey)),
                },
            },
            "schema" => {
                let (entry, schema) = holder(Kind::Schema, container(&current.id, oid, name));
                Entry { schema, database: Some(current.clone()), ..entry }
            }
            "database" => {
                let (entry, database) = holder(Kind::Database, container(&server, oid, name));
                Entry { database, ..entry }
            }
            "role" => Entry::new(format!("{server}/role {oid}"), Name::new(Kind::Role, name)),
            _ => return None,
        })
    };
    let entries = rows.iter().copied().filter_map(entry).collect();
    Some(Catalog { server, current: Some(current), entries })
}
