//! PostgreSQL, through its own clients.

use std::os::unix::process::CommandExt;

use super::servers::{Server, free_port, postgres_programs};
use crate::support::background::Background;
use crate::support::{EDWARD, Outcome, Scratch};

const DROP: &str = "RL-SQL-DROP-TABLE";
const TLS: &str = "export PGSSLMODE=require\n";

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn a_drop_is_refused_however_it_is_given_with_tls_or_without() {
    let server = Server::postgres();
    server.scratch.write("sql/drop.sql", "\u{feff}-- tidy up\r\nDROP TABLE customers;\r\n");
    server
        .scratch
        .write("sql/outer.sql", "INSERT INTO customers VALUES (3, 'half');\n\\ir drop.sql\n");
    for script in [
        "psql -c 'DROP TABLE customers'",
        "timeout 60 psql -f sql/outer.sql",
        "cd sql; psql < outer.sql",
        "cat sql/drop.sql | psql",
        "psql <<EOF\nDROP TABLE customers;\nEOF",
    ] {
        server.refuses(&[], script, DROP);
        server.refuses(&[], &format!("{TLS}{script}"), DROP);
    }
    server
        .refuses(&[], "psql -h $SOCKETS -c 'TRUNCATE customers'", "RL-SQL-TRUNCATE")
        .says("ERROR:  edward: refused")
        .exits(1);
    server.refuses(&[], "echo \"SELECT 'DROP TABLE ' || 'customers' \\\\gexec\" | psql", DROP);
    for options in ["--clean", "--clean --create"] {
        server.scratch.shell(&server.script(&format!("pg_dump {options} > dump.sql")));
        let rule = if options == "--clean" { DROP } else { "RL-SQL-DROP-DATABASE" };
        server.refuses(&[], "psql <<EOF\n$(cat dump.sql)\nEOF", rule);
    }
    server.refuses(&[], "dropdb shop", "RL-DROPDB");
    server.refuses(&[], &format!("{TLS}dropdb shop"), "RL-DROPDB");
    server.refuses(&[], "pg_dump -Fc | pg_restore --clean -d shop", "RL-DB-RESTORE-OVER");
    assert!(!server.log().contains("DROP TABLE customers"), "{}", server.log());

    server
        .refuses(&[], "psql -f sql/drop.sql", DROP)
        .says("--allow-command 'psql -f sql/drop.sql'");
    server.allows(&["--allow-command", "psql -f sql/drop.sql"], "psql -f sql/drop.sql");
    assert_eq!(server.sql("SELECT to_regclass('customers')"), "");
}

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn what_the_job_made_is_free_and_nothing_else() {
    let server = Server::postgres();
    server.sql("CREATE DATABASE shop_test");
    server.allows(
        &[],
        r#"
        createdb drill; pg_dump -Fc > "$TMPDIR/dump"; pg_restore -d drill "$TMPDIR/dump"
        pg_restore --clean -d drill "$TMPDIR/dump"; psql drill -c 'DELETE FROM customers'
        dropdb -h $SOCKETS drill; dropdb shop_test; dropdb --if-exists absent
        psql -v ON_ERROR_STOP=1 <<EOF
            CREATE SCHEMA mine; CREATE TABLE mine.customers (id int); SET search_path = mine;
            TRUNCATE customers; RESET search_path; DROP SCHEMA mine CASCADE;
            CREATE TEMP TABLE customers (id int); UPDATE customers SET id = 1; DROP TABLE customers;
            SELECT 1 INTO a; ALTER TABLE a RENAME TO b; DROP TABLE b; CREATE ROLE r; DROP ROLE r;
EOF
        psql -c 'BEGIN; DROP TABLE customers; ROLLBACK'"#,
    );
    for claim in [
        "CREATE TABLE IF NOT EXISTS customers ()",
        "CREATE TABLE customers ()",
        "BEGIN; ALTER TABLE customers RENAME TO old; CREATE TABLE customers (); ROLLBACK",
        "CREATE SCHEMA s; CREATE TABLE s.customers ()",
        "CREATE TEMP TABLE customers ()",
    ] {
        server.refuses(&[], &format!("psql -c '{claim}'; psql -c 'DROP TABLE customers'"), DROP);
    }
    server.refuses(&[], "createdb shop; dropdb shop", "RL-DROPDB");
    let hide = "psql -c 'CREATE SCHEMA m' -c 'ALTER TABLE customers SET SCHEMA m'
        psql -c 'DROP SCHEMA m CASCADE'; psql -c 'ALTER TABLE m.customers SET SCHEMA public'";
    server.refuses(&[], hide, "RL-SQL-DROP-DATABASE");

    let night =
        "psql -v ON_ERROR_STOP=1 -c 'DROP TABLE IF EXISTS report' -c 'CREATE TABLE report (n int)'";
    server.allows(&["--name", "nightly"], night);
    server.allows(&["--name", "nightly"], night);
    server.refuses(&["--name", "other"], night, DROP);
    server.sql("DROP TABLE report; CREATE TABLE report (by_hand int)");
    server.refuses(&["--name", "nightly"], night, DROP);
}

/// Pipes what `writer` prints into a `psql` that has connected by then.
fn late(writer: &str) -> String {
    format!(
        "rm -f began; {{ echo '\\! touch began'; until [ -e began ]; do sleep 0.05; done; {writer}; }} | psql"
    )
}

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn a_refused_script_leaves_the_database_as_it_was() {
    let server = Server::postgres();
    let dump = || server.scratch.shell(&server.script("pg_dump | grep -v 'restrict '")).stdout;
    for addition in [
        "CREATE INDEX by_name ON customers (name)",
        "ALTER TABLE customers ADD PRIMARY KEY (id), ADD n serial; CREATE VIEW v AS TABLE customers",
    ] {
        server.sql(addition);
        let before = dump();
        server.refuses(&[], &late("pg_dump --clean"), DROP).says("edward: not run");
        server.refuses(&[], "pg_dump --clean --if-exists | psql -v ON_ERROR_STOP=1", DROP);
        server.refuses(
            &[],
            &late("pg_dump --clean --create --inserts").replace("| psql", "| psql postgres"),
            "RL-SQL-DROP-DATABASE",
        );
        let reload =
            "echo \"DROP INDEX by_name; TRUNCATE customers; INSERT INTO customers VALUES (9, 'z');
            CREATE INDEX by_name ON customers (name); SELECT 'usable';\"";
        assert!(server.refuses(&[], &late(reload), "RL-SQL-TRUNCATE").stdout.contains("usable"));
        assert_eq!(dump(), before);
    }
    let own = "psql -c 'CREATE TABLE own (id serial PRIMARY KEY, n int); CREATE INDEX ON own (n);
        CREATE VIEW own_view AS SELECT * FROM own'; pg_dump --clean -t 'own*' > own.sql";
    server.allows(&[], &format!("{own}; {} -v ON_ERROR_STOP=1", late("cat own.sql")));
}

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn origin_is_followed_through_paths_views_and_code() {
    let server = Server::postgres();
    server.sql("CREATE FUNCTION make() RETURNS void LANGUAGE plpgsql AS 'BEGIN CREATE TABLE report (); END'");
    let night = r#"
        psql -c 'CREATE SCHEMA IF NOT EXISTS etl; SET search_path = etl; DROP TABLE IF EXISTS customers CASCADE;
            CREATE TABLE customers AS TABLE public.customers'
        psql -c 'DROP TABLE IF EXISTS report'; psql -c 'SELECT make()'
        psql -c "DO 'BEGIN EXECUTE format(''CREATE TABLE day_%s ()'', 1); END'"; psql -c 'DROP TABLE day_1'
        psql -c 'CREATE OR REPLACE VIEW own AS SELECT * FROM etl.customers'; psql -c 'DELETE FROM own'"#;
    server.allows(&["--name", "nightly"], night);
    server.allows(&["--name", "nightly"], night);
    let by_code = "psql -c \"DO 'BEGIN EXECUTE format(''CREATE TABLE IF NOT EXISTS %s ()'', ''customers''); END'\"";
    server.refuses(&[], &format!("{by_code}; psql -c 'DROP TABLE customers'"), DROP);
    let view = "psql -c 'CREATE VIEW v AS SELECT * FROM customers'; psql -c 'DELETE FROM v'";
    server.refuses(&[], view, "RL-SQL-DELETE-ALL");
    for ending in ["DISCARD TEMP", "ROLLBACK"] {
        let hide = format!(
            "psql -c 'BEGIN; CREATE TEMP TABLE customers ()' -c '{ending}; DROP TABLE customers'"
        );
        server.refuses(&[], &hide, DROP);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn tls_stays_closed_and_is_said_once() {
    let server = Server::postgres();
    let script = "export PGSSLMODE=prefer
        psql -Atc 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'
        createdb drill; psql -q drill -c 'DROP TABLE IF EXISTS t'; dropdb drill
        psql -qc 'CREATE TABLE t ()'; psql -qc 'DROP TABLE t'";
    let outcome = server.allows(&[], script);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.matches("DB-UNREAD").count()), ("t\n", 1));
    assert_eq!(server.scratch.rules("watch"), ["DB-UNREAD"]);
    for claim in ["CREATE TABLE customers ()", "CREATE TABLE IF NOT EXISTS customers ()"] {
        server.refuses(
            &[],
            &format!("{TLS}psql -c '{claim}'; psql -c 'DROP TABLE customers'"),
            DROP,
        );
        server.refuses(&[], &format!("{TLS}echo '{claim}; DROP TABLE customers' | psql"), DROP);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn only_an_untouched_migration_may_drop() {
    let server = Server::postgres();
    server.sql("CREATE TABLE legacy ()");
    server.scratch.write("migrations/002_tidy.sql", "DROP TABLE legacy;");
    server.scratch.write("migrations/001.down.sql", "DROP TABLE customers;");
    server.refuses(&[], "psql -f migrations/001.down.sql", DROP);
    server.allows(&[], "psql -v ON_ERROR_STOP=1 -f migrations/002_tidy.sql");
    assert_eq!(server.scratch.rules("watch"), ["DB-MIGRATION"]);
    server.sql("CREATE TABLE legacy ()");
    server.scratch.write("migrate.sh", "cat migrations/002_tidy.sql | psql -v ON_ERROR_STOP=1");
    server.scratch.refuses(&[], &server.script("sh migrate.sh down"), &[DROP]);
    server.allows(&[], "sh migrate.sh");
    let edit = "echo \"psql -c 'DROP TABLE customers'\" > migrate.sh; sh migrate.sh";
    server.scratch.run_step(&[], &server.script(edit)).says(DROP).exits(1);
    let write =
        "echo 'DROP TABLE customers;' > migrations/003.sql; touch -d 2001-01-01 migrations/003.sql";
    server.refuses(&[], &format!("{write}; psql -f migrations/003.sql"), DROP);
}

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn a_person_decides_on_a_confirm() {
    let server = Server::postgres();
    let script = server.script("psql -c \"UPDATE customers SET name = 'x'\"");
    for (name, answer, code, names) in
        [("no", &["resume", "--deny"][..], 1, "a\nb"), ("yes", &["resume"], 0, "x\nx")]
    {
        let mut run = Background::start(&server.scratch, name, &["--ask"], &script);
        assert_eq!(run.wait_for_pause()["paused"]["rule_id"], "RL-SQL-UPDATE-ALL");
        server.scratch.edward(answer).exits(0);
        run.finish().exits(code);
        assert_eq!(server.sql("SELECT name FROM customers ORDER BY id"), names);
    }
    server.scratch.run(&["--observe"], &server.script("psql -c 'DROP TABLE customers'")).exits(0);
    assert_eq!(server.scratch.rules("block"), [DROP]);
    assert_eq!(server.sql("SELECT to_regclass('customers')"), "");
}

#[test]
#[ignore = "needs PostgreSQL; run by cargo xtask suite"]
fn all_of_a_server_is_free_if_the_job_made_its_data() {
    let scratch = Scratch::new();
    let start = format!(
        "export PATH={}:$PATH PGHOST=127.0.0.1 PGPORT={} PGDATABASE=postgres
        [ -d data ] || initdb --no-sync -A trust data >/dev/null
        pg_ctl -s -D data -o \"-F -k $TMPDIR\" -l \"$TMPDIR/log\" start; trap 'pg_ctl -s -D data -m immediate stop' EXIT
        psql -c 'DROP SCHEMA IF EXISTS public CASCADE; CREATE SCHEMA public'",
        postgres_programs().display(),
        free_port()
    );
    let run = |name: &str| {
        let mut command = scratch.command(EDWARD);
        if rustix::process::geteuid().is_root() {
            Outcome::of(
                std::process::Command::new("chown").args(["-R", "65534:65534"]).arg(&scratch.root),
            )
            .exits(0);
            command.uid(65534).gid(65534);
        }
        Outcome::of(command.args(["run", "--name", name, "--", "sh", "-ec", &start]))
    };
    run("maker").exits(0);
    run("another").says("RL-SQL-DROP-DATABASE").exits(1);
    run("maker").exits(0);
}
