use std::path::Path;

use edward_core::database::Dialect::{MySql, Postgres, Sqlite};
use edward_core::database::{Catalog, Change, Container, Dialect, Entry, Fact, Kind, Name, Target};
use proptest::prelude::*;

use super::{Certainty, Feed, Origins, Script, Session, changes};

fn show(changes: &[Change]) -> String {
    let name =
        |it: &Name| it.schema.iter().chain([&it.name]).cloned().collect::<Vec<_>>().join(".");
    let show = |change: &Change| match change {
        Change::Destroys { harm, target: Target::Named(it), .. } => {
            Some(format!("{harm:?} {}", name(it)))
        }
        Change::Destroys { harm, target, .. } => Some(format!("{harm:?} in {target:?}")),
        Change::Creates { name: it, .. } => Some(format!("Create {}", name(it))),
        Change::Renames { from, to } => Some(format!("Rename {} {}", name(from), name(to))),
        _ => None,
    };
    changes.iter().filter_map(show).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn check(dialect: Dialect, cases: &[(&str, &str)]) {
    let read = |(text, _): &&(&str, &str)| show(&changes(text, dialect.into()));
    let wrong: Vec<_> =
        cases.iter().filter(|it| read(it) != it.1).map(|it| (it, read(&it))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn postgres_statements() {
    check(
        Postgres,
        &[
            (
                "/* a /* b */ */ drop\ttable IF EXISTS A, s.\"B\" cascade",
                "DropTable a, DropTable s.B",
            ),
            ("DROP DATABASE app WITH (FORCE)", "DropDatabase app"),
            ("DROP OWNED BY app", "DropDatabase in Database"),
            ("TRUNCATE ONLY a, b * RESTART IDENTITY", "Truncate a, Truncate b"),
            ("DROP TABLE U&\"\\0061\"", "DropTable in Database"),
            ("SELECT E'\\''; DROP TABLE t", "DropTable t"),
            ("SELECT '\\'; DROP TABLE t", "DropTable t"),
            ("SELECT a$b$c; DROP TABLE t; SELECT a$b$c", "DropTable t"),
            ("SELECT $q$; DROP TABLE t$q$, '; DROP TABLE t' -- ; DROP TABLE t", ""),
            ("WITH a AS (SELECT 1), gone AS (DELETE FROM t RETURNING *) SELECT 1", "DeleteAll t"),
            ("EXPLAIN (ANALYZE, BUFFERS) DELETE FROM t", "DeleteAll t"),
            ("EXPLAIN (ANALYZE false) DELETE FROM t; EXPLAIN DELETE FROM t", ""),
            ("PREPARE p (int) AS UPDATE t SET a = $1", "UpdateAll t"),
            ("DO $$ BEGIN IF true THEN DROP TABLE t; END IF; END $$", "DropTable t"),
            (
                "DO $$ BEGIN FOR r IN SELECT 1 LOOP EXECUTE 'DROP TABLE ' || r.n; END LOOP; END $$",
                "DropTable in Database",
            ),
            ("DO $$ BEGIN EXECUTE format('TRUNCATE %I', n); END $$", "Truncate in Database"),
            ("DO $$ BEGIN EXECUTE 'DELETE FROM ' || n || ' WHERE id = 1'; END $$", ""),
            (
                "CREATE FUNCTION f() RETURNS void AS $$ BEGIN NULL; TRUNCATE t; END $$ LANGUAGE plpgsql",
                "",
            ),
            (
                "CREATE PROCEDURE p() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; DELETE FROM t; END; DROP TABLE u",
                "DropTable u",
            ),
            ("ALTER TABLE t ADD a int, DROP b", "DropColumn t"),
            ("ALTER TABLE t DROP CONSTRAINT c, ALTER a DROP NOT NULL, ALTER b DROP DEFAULT", ""),
            ("ALTER TABLE s.t RENAME TO u; ALTER TABLE t RENAME a TO b", "Rename s.t s.u"),
            ("ALTER TABLE t SET SCHEMA s", "Rename t s.t"),
            (
                "CREATE UNLOGGED TABLE IF NOT EXISTS t (begin int); SELECT 1 INTO u",
                "Create t, Create u",
            ),
            ("GRANT ALL PRIVILEGES ON DATABASE app TO a; GRANT SELECT ON t TO a", "Accounts app"),
            ("DROP USER MAPPING FOR a SERVER s; DROP INDEX i; DROP VIEW v", ""),
            ("INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2", ""),
            ("BEGIN; DROP TABLE t; CREATE TABLE u (); ROLLBACK", ""),
            (
                "CREATE TABLE a AS WITH d AS (DELETE FROM t RETURNING *) TABLE d",
                "Create a, DeleteAll t",
            ),
            (
                "CREATE TABLE a AS (WITH d AS (DELETE FROM t RETURNING *) TABLE d)",
                "Create a, DeleteAll t",
            ),
            (
                "CREATE TABLE a AS WITH d AS (DELETE FROM t RETURNING *) TABLE d WITH NO DATA",
                "Create a",
            ),
            ("(WITH d AS (UPDATE t SET a = 1 RETURNING *) TABLE d)", "UpdateAll t"),
            ("COPY (DELETE FROM t RETURNING *) TO STDOUT", "DeleteAll t"),
            (
                "COPY (DELETE FROM t WHERE a < 1 RETURNING *) TO STDOUT; COPY (TABLE t) TO STDOUT",
                "",
            ),
            ("MERGE INTO t USING (SELECT 1) s ON true WHEN MATCHED THEN DELETE", "DeleteAll t"),
            ("MERGE INTO t USING s ON 1 = 1 WHEN MATCHED THEN UPDATE SET a = 1", "UpdateAll t"),
            ("MERGE INTO t USING s ON false WHEN NOT MATCHED BY SOURCE THEN DELETE", "DeleteAll t"),
            ("MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE", ""),
            ("MERGE INTO t USING s ON true WHEN MATCHED AND t.a < 1 THEN DELETE", ""),
            ("BEGIN; DROP TABLE t; COMMIT; ROLLBACK", "DropTable t"),
            ("BEGIN; DROP TABLE t; SAVEPOINT s; ROLLBACK TO s", "DropTable t"),
        ],
    );
}

#[test]
fn a_condition_that_chooses_nothing_is_none() {
    let reaches_all =
        |condition| !changes(&format!("DELETE FROM t {condition}"), Postgres.into()).is_empty();
    let all = [
        "",
        "USING u",
        "WHERE true",
        "WHERE 1 = 1",
        "WHERE (2 > 1)",
        "WHERE id = id",
        "WHERE 'a' = 'a'",
        "WHERE id = 1 OR 1 = 1 RETURNING *",
        "WHERE NOT false",
    ];
    let some = [
        "WHERE id = $1",
        "WHERE t.id = 7",
        "WHERE 1 = 1 AND id = 2",
        "WHERE a = b",
        "WHERE 1 = 0",
        "WHERE id IN (SELECT 1)",
        "WHERE CURRENT OF c",
        "WHERE a #@ b",
    ];
    all.iter().for_each(|it| assert!(reaches_all(it), "{it}"));
    some.iter().for_each(|it| assert!(!reaches_all(it), "{it}"));
}

#[test]
fn mysql_statements() {
    check(
        MySql,
        &[
            ("/*!40000 DROP DATABASE IF EXISTS `App`*/", "DropDatabase App"),
            ("# ; DROP TABLE t\nSELECT '\\'; DROP TABLE t', \"; DROP TABLE t\"", ""),
            ("SELECT 1--1; DROP TABLE t", "DropTable t"),
            ("USE shop; DROP TABLES a, b.c", "DropTable shop.a, DropTable b.c"),
            ("DROP TEMPORARY TABLE t", "DropTemporary t"),
            ("CREATE OR REPLACE TABLE t (a int)", "DropTable t, Create t"),
            ("RENAME TABLE a TO b, c TO d.a", "Rename a b, Rename c d.a"),
            ("ALTER TABLE a RENAME b; ALTER TABLE a RENAME COLUMN x TO y", "Rename a b"),
            (
                "UPDATE LOW_PRIORITY t SET a = ?; DELETE FROM t LIMIT 9; DELETE FROM t WHERE ? = ?",
                "UpdateAll t",
            ),
            (
                "PREPARE s FROM 'DROP TABLE t'; EXECUTE IMMEDIATE 'TRUNCATE u'",
                "DropTable t, Truncate u",
            ),
            ("SET @a = 1, @Q := 'DROP TABLE t'; PREPARE s FROM @q", "DropTable t"),
            ("SET @q = CONCAT('TRUNCATE ', @t); EXECUTE IMMEDIATE @q", "Truncate in Database"),
            ("SET @q = 'DROP TABLE t'; SET @q = 'SELECT 1'; PREPARE s FROM @q", ""),
            ("SET STATEMENT max_statement_time = 1 FOR DELETE FROM t", "DeleteAll t"),
            (
                "CREATE PROCEDURE p() BEGIN IF a THEN SELECT 1; END IF; TRUNCATE t; END; DROP TABLE u",
                "DropTable u",
            ),
            ("BEGIN; DROP TABLE t; ROLLBACK", "DropTable t"),
            (
                "GRANT ALL ON shop.* TO a; GRANT ALL ON *.* TO a",
                "Accounts shop, Accounts in Server",
            ),
            (
                "CREATE USER 'a'@'localhost'; DROP USER a@localhost",
                "Create a@localhost, Accounts a@localhost",
            ),
        ],
    );
}

#[test]
fn a_script_has_commands_includes_and_rows() {
    let read_file = |path: &Path| match path.to_str()? {
        "sql/outer.sql" => Some("\u{feff}\\ir inner.sql\r\n\\i sql/outer.sql".to_owned()),
        "sql/inner.sql" => Some("DROP TABLE inner_t;".to_owned()),
        _ => None,
    };
    for (dialect, text, expected) in [
        (Postgres, "\\i 'sql/outer.sql'", "DropTable inner_t"),
        (Postgres, "COPY t FROM stdin;\nit's\nDROP TABLE t;\n\\.\nTRUNCATE u \\g", "Truncate u"),
        (Postgres, "\\echo it's\nDROP TABLE :name;", "DropTable in Database"),
        (MySql, "use shop\nsource sql/inner.sql", "DropTable shop.inner_t"),
        (
            MySql,
            "DELIMITER $$\nCREATE EVENT e DO BEGIN SELECT 1; TRUNCATE t; END$$\nDELIMITER ;\nDROP TABLE u",
            "DropTable u",
        ),
        (Sqlite, ".mode csv\n.read sql/inner.sql", "DropTable inner_t"),
        (
            Sqlite,
            "CREATE TRIGGER a AFTER INSERT ON t BEGIN SELECT 1; DELETE FROM u; END; DROP TABLE [V]",
            "DropTable v",
        ),
    ] {
        let mut script = Script::new(dialect, &read_file);
        script.add_text(text);
        let mut changes = script.changes();
        changes.dedup();
        assert_eq!(show(&changes), expected, "{text}");
    }
}

/// `found` and `own` are in `public`, `other.own` is found, and the schema `mine` is the run's.
fn losses(database: &str, text: &str) -> usize {
    let container = |name: &str| Some(Container { id: name.to_owned(), name: name.to_owned() });
    let table = |schema: &str, name: &str| Entry {
        schema: container(schema),
        database: container(database),
        is_visible: schema == "public",
        ..Entry::new(
            format!("{schema}.{name}"),
            Name { schema: Some(schema.into()), ..Name::new(Kind::Table, name) },
        )
    };
    let schema = Entry {
        schema: container("mine"),
        ..Entry::new("mine".into(), Name::new(Kind::Schema, "mine"))
    };
    let entries = vec![
        table("public", "found"),
        table("public", "own"),
        table("other", "own"),
        table("mine", "any"),
        schema,
    ];
    let catalog = Catalog { server: String::new(), current: container(database), entries };
    let mut origins = Origins::default();
    ["public.own", "mine"].iter().for_each(|id| origins.learn(&Fact::Made((*id).to_owned())));
    origins.assess(&changes(text, Postgres.into()), &catalog, Certainty::Now).losses.len()
}

#[test]
fn each_allowance_has_a_twin_that_loses() {
    for (free, twin) in [
        ("DROP TABLE own", "DROP TABLE other.own"),
        ("DROP TABLE IF EXISTS absent", "DROP TABLE IF EXISTS own, found"),
        (
            "CREATE TABLE new (); DROP TABLE new",
            "CREATE TABLE IF NOT EXISTS found (); DROP TABLE found",
        ),
        (
            "CREATE TEMP TABLE found (); DROP TABLE found",
            "CREATE TEMP TABLE found (); DROP TABLE found; DROP TABLE found",
        ),
        (
            "CREATE TEMP TABLE found (); TRUNCATE found",
            "CREATE TEMP TABLE found (); TRUNCATE public.found",
        ),
        (
            "BEGIN; CREATE TEMP TABLE found (); TRUNCATE found",
            "SAVEPOINT s; CREATE TEMP TABLE found (); ROLLBACK TO s; TRUNCATE found",
        ),
        (
            "CREATE TEMP TABLE found (); COMMIT; DROP TABLE found",
            "CREATE TEMP TABLE found () ON COMMIT DROP; COMMIT; DROP TABLE found",
        ),
        (
            "CREATE TEMP TABLE found (); DISCARD PLANS; DROP TABLE found",
            "CREATE TEMP TABLE found (); DISCARD TEMP; DROP TABLE found",
        ),
        (
            "CREATE VIEW v AS SELECT * FROM own; DELETE FROM v",
            "CREATE VIEW v AS SELECT * FROM found; DELETE FROM v",
        ),
        (
            "CREATE VIEW v AS SELECT * FROM own; CREATE TEMP VIEW w AS SELECT * FROM v; DELETE FROM w",
            "CREATE VIEW v AS SELECT * FROM found; CREATE TEMP VIEW w AS SELECT * FROM v; DELETE FROM w",
        ),
        (
            "SET search_path = mine; DROP TABLE IF EXISTS found",
            "SET search_path = mine, public; DROP TABLE IF EXISTS found",
        ),
        (
            "SET search_path TO 'public', other; DROP TABLE own",
            "SET search_path TO other, public; DROP TABLE own",
        ),
        (
            "SET LOCAL search_path = mine; DROP TABLE found",
            "SET LOCAL search_path = mine; COMMIT; DROP TABLE found",
        ),
        (
            "SET SCHEMA 'mine'; DROP TABLE found",
            "SET SCHEMA 'mine'; RESET search_path; DROP TABLE found",
        ),
        ("SET timezone = 'UTC'; DROP TABLE own", "SET search_path = other; DROP TABLE own"),
        (
            "ALTER TABLE own RENAME TO new; DROP TABLE new",
            "ALTER TABLE found RENAME TO new; DROP TABLE new",
        ),
        (
            "TRUNCATE mine.any; DROP SCHEMA mine CASCADE",
            "ALTER TABLE found SET SCHEMA mine; DROP SCHEMA mine CASCADE",
        ),
    ] {
        assert_eq!((losses("shop", free), losses("shop", twin)), (0, 1), "{free} / {twin}");
    }
    for name in ["test", "test_shop", "shop_test", "shop-test-3", "shop_test_gw0"] {
        assert_eq!(losses(name, "DROP TABLE found"), 0, "{name}");
    }
    for name in ["latest", "testimonials", "ab_test_results", "test_prod"] {
        assert_eq!(losses(name, "DROP TABLE found"), 1, "{name}");
    }
}

#[test]
fn a_receipt_quotes_no_data() {
    let changes = changes("ALTER ROLE a SUPERUSER PASSWORD 'hunter2'", Postgres.into());
    assert!(
        matches!(&changes[..], [Change::Destroys { text, .. }] if text == "ALTER ROLE a SUPERUSER PASSWORD '…'")
    );
}

#[test]
fn a_receipt_quotes_an_inner_statement_alone() {
    let changes = changes("WITH d AS (DELETE FROM t RETURNING *) TABLE d", Postgres.into());
    assert!(
        matches!(&changes[..], [Change::Destroys { text, .. }] if text == "DELETE FROM t RETURNING *")
    );
}

#[test]
fn in_mysql_all_may_commit_but_what_is_known_not_to() {
    let commits = |text| changes(text, MySql.into()).contains(&Change::Commits);
    for text in [
        "CHECK TABLE t",
        "RESET QUERY CACHE",
        "BACKUP LOCK t",
        "LOAD INDEX INTO CACHE t",
        "SET PASSWORD = ''",
    ] {
        assert!(commits(text), "{text}");
    }
    for text in [
        "(SELECT 1)",
        "SHOW TABLES",
        "SET @a = 1",
        "LOAD DATA INFILE 'a' INTO TABLE t",
        "ROLLBACK TO s",
    ] {
        assert!(!commits(text), "{text}");
    }
}

#[test]
fn a_variable_is_kept_from_one_text_to_the_next() {
    let mut session = Session::default();
    assert_eq!(show(&session.changes("SET @q = 'DROP TABLE t'", MySql.into())), "");
    assert_eq!(show(&session.changes("PREPARE s FROM @q", MySql.into())), "DropTable t");
}

#[test]
fn after_a_refusal_a_script_only_reads_and_puts_back() {
    let mut feed = Feed::new(true);
    for text in ["DROP INDEX IF EXISTS s.by_name;", "ALTER TABLE t DROP CONSTRAINT t_pkey;"] {
        assert_eq!(feed.note(text, Postgres.into()), None);
    }
    for (runs, twin) in [
        ("SELECT count(*) FROM t", "SELECT 1; INSERT INTO t VALUES (1)"),
        ("SELECT version()", "SELECT pg_catalog.setval('s', 1)"),
        ("SELECT max(a) FROM t", "SELECT refill()"),
        ("COPY t TO STDOUT", "COPY t FROM stdin"),
        ("WITH a AS (SELECT 1) TABLE a", "WITH a AS (SELECT 1) INSERT INTO t TABLE a"),
        ("ROLLBACK", "DO $$ BEGIN END $$"),
        ("CREATE UNIQUE INDEX by_name ON t (a)", "CREATE INDEX other ON t (a)"),
        (
            "ALTER TABLE t ADD CONSTRAINT t_pkey PRIMARY KEY (a)",
            "CREATE TABLE u (a int CONSTRAINT t_pkey PRIMARY KEY)",
        ),
    ] {
        let verdicts = [runs, twin].map(|it| feed.may_follow_refusal(it, Postgres.into()));
        assert_eq!(verdicts, [true, false], "{runs} / {twin}");
    }
}

#[test]
fn what_a_dump_strips_stands_for_its_drop() {
    let mut feed = Feed::new(true);
    for (text, expected) in [
        ("ALTER TABLE ONLY s.t DROP CONSTRAINT c;", ""),
        ("SELECT pg_catalog.set_config('search_path', '', false);", ""),
        ("ALTER TABLE IF EXISTS ONLY s.\"T\" DROP CONSTRAINT IF EXISTS c;", "DropTable s.T"),
        ("ALTER TABLE s.t ALTER COLUMN id DROP DEFAULT;", "DropTable s.t"),
        ("DROP TRIGGER audit ON s.t;", "DropTable s.t"),
        ("DROP MATERIALIZED VIEW s.v;", "DropTable s.v"),
        ("ALTER TABLE ONLY s.t ADD CONSTRAINT c PRIMARY KEY (id);", ""),
    ] {
        assert_eq!(show(feed.note(text, Postgres.into()).as_slice()), expected, "{text}");
    }
}

#[test]
fn deep_and_long_statements_are_read() {
    let long = format!("DELETE FROM t WHERE a = 1{}", " OR a = 1".repeat(50_000));
    let deep = format!("{}DELETE FROM t{}", "WITH a AS (".repeat(5_000), ")".repeat(5_000));
    assert_eq!(
        show(&changes(&format!("{long}; {deep}; DROP TABLE t"), Postgres.into())),
        "DropTable t"
    );
}

proptest! {
    #[test]
    fn no_text_panics(words in prop::collection::vec(prop::sample::select(vec![
        "DROP ", "TABLE ", "DELETE ", "FROM ", "WHERE ", "WITH ", "DO ", "CREATE ", "TRIGGER ", "BEGIN ", "END ",
        "EXECUTE ", "ALTER ", "RENAME ", "TO ", "GRANT ALL ON ", "COPY ", "stdin", "delimiter ", "t", "é", "1", "'", "E'",
        "\"", "`", "[", "$$", "$é$", "\\", "\\g", "\\.", "/*", "/*!", "*/", "--", "\n", ";", "(", ")", ",", ".", "=", " ",
    ]), 0..24)) {
        for dialect in [Postgres, MySql, Sqlite, Dialect::Other] {
            changes(&words.concat(), dialect.into());
            Script::new(dialect, &|_| None).add_text(&words.concat());
        }
    }
}
