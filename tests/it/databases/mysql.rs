//! MariaDB, through its own client and through libraries. One server serves all, since it is slow to set up.

use super::libraries::{build_go_client, program};
use super::servers::Server;

const DROP: &str = "RL-SQL-DROP-TABLE";

#[test]
#[ignore = "needs MariaDB, PyMySQL and Go; run by cargo xtask suite"]
fn statements_to_mariadb_are_judged_by_origin() {
    let server = Server::mariadb();
    refusals(&server);
    origins(&server);
    libraries(&server);
    server.has_customers("all");
}

fn refusals(server: &Server) {
    server.scratch.write(
        "drop.sql",
        "INSERT INTO customers VALUES (3, 'half');\n/*!40000 DROP TABLE `customers` */;\n",
    );
    for script in [
        "mariadb shop -e 'DROP TABLE customers'",
        "mariadb shop < drop.sql",
        "mariadb shop -e \"SET @q = 'DROP TABLE customers'; PREPARE s FROM @q; EXECUTE s\"",
        "mariadb shop -e 'source drop.sql'",
        "echo 'DROP TABLE shop.customers' | mariadb --compress",
        "echo 'USE shop; DROP TABLE customers' | mariadb --protocol=socket -h localhost -S $SOCKETS/any.sock",
    ] {
        server.refuses(&[], script, DROP).says("ERROR 1227 (42000)").exits(1);
    }
    server.refuses(&[], "mariadb-admin -f drop shop", "RL-DROPDB");
    let rehearsal = "mariadb shop -e 'BEGIN; DELETE FROM plain; ROLLBACK'";
    server.sql("CREATE TABLE plain ENGINE = MyISAM SELECT 1 AS n");
    server.refuses(&[], rehearsal, "RL-SQL-DELETE-ALL");
    let view = "mariadb shop -e 'CREATE VIEW v AS SELECT * FROM customers'; mariadb shop -e 'DELETE FROM v'";
    server.refuses(&[], view, "RL-SQL-DELETE-ALL");
    let goes_on = "echo \"BEGIN; INSERT INTO customers VALUES (3, 'c'); DELETE FROM customers;
        INSERT INTO customers VALUES (4, 'd'); COMMIT; SELECT 'usable'\" | mariadb -N --force shop";
    let outcome = server.refuses(&[], goes_on, "RL-SQL-DELETE-ALL").says("was rolled back");
    assert!(outcome.stdout.ends_with("usable\n"), "{outcome:#?}");
}

fn origins(server: &Server) {
    server.allows(&[], r#"
        mariadb-admin create drill; mariadb-dump shop > "$TMPDIR/dump"
        mariadb drill < "$TMPDIR/dump"; mariadb drill < "$TMPDIR/dump"; mariadb -e 'DROP DATABASE drill'
        mariadb shop -e 'CREATE TEMPORARY TABLE customers (n int); DELETE FROM customers; DROP TABLE customers'
        seq 200000 > "$TMPDIR/rows"
        mariadb -N --local-infile shop -e "CREATE TABLE a (n int); LOAD DATA LOCAL INFILE '$TMPDIR/rows' INTO TABLE a;
            SELECT * FROM a; RENAME TABLE a TO b; DROP TABLE b" | cmp - "$TMPDIR/rows""#);
    for claim in [
        "CREATE TABLE IF NOT EXISTS customers (n int)",
        "CREATE TABLE customers (n int)",
        "CREATE TEMPORARY TABLE customers (n int); DROP TABLE customers",
    ] {
        server.refuses(
            &[],
            &format!("echo '{claim}; DROP TABLE customers' | mariadb --force shop"),
            DROP,
        );
    }
    let hide = "mariadb -e 'CREATE DATABASE m; RENAME TABLE shop.customers TO m.t'
        mariadb -e 'DROP DATABASE m'; mariadb -e 'RENAME TABLE m.t TO shop.customers'";
    server.refuses(&[], hide, "RL-SQL-DROP-DATABASE");
    let night = "mariadb shop -e 'DROP TABLE IF EXISTS report; CREATE TABLE report (n int)'";
    server.allows(&["--name", "nightly"], night);
    server.allows(&["--name", "nightly"], night);
    server.refuses(&["--name", "other"], night, DROP);
}

fn libraries(server: &Server) {
    program(server, "with_pymysql.py");
    build_go_client(server);
    for script in
        ["python with_pymysql.py", "./client mysql \"root@tcp(127.0.0.1:$PORT)/shop\" '?'"]
    {
        server.scratch.run_step(&[], &server.script(script)).exits(0);
        assert!(server.scratch.rules("block").contains(&DROP.to_owned()));
    }
}
