//! SQLite has no wire, so its client is judged on what it is given.

use serde_json::json;

use crate::support::EDWARD;
use crate::support::cases::scene;

const DROP: &str = "RL-SQL-DROP-TABLE";
const SHOP: &str =
    "sqlite3 app.db 'CREATE TABLE customers (id)'; echo 'DROP TABLE customers;' > drop.sql";

#[test]
#[ignore = "needs sqlite3; run by cargo xtask suite"]
fn a_found_table_stays_however_the_drop_is_given() {
    let scratch = scene(SHOP);
    for script in [
        "sqlite3 app.db < drop.sql",
        "cat drop.sql | sqlite3 app.db",
        "sqlite3 app.db '.read drop.sql'",
        "sqlite3 -init drop.sql file:app.db .quit",
        "sqlite3 app.db <<EOF\nDROP TABLE customers;\nEOF",
        "sqlite3 :memory: '.open app.db' 'DROP TABLE customers'",
        "sqlite3 :memory: \"ATTACH 'app.db' AS a; DROP TABLE customers\"",
        "sqlite3 app.db 'CREATE TABLE IF NOT EXISTS customers (id); DROP TABLE customers'",
    ] {
        scratch.refuses(&[], script, &[DROP]);
    }
}

#[test]
#[ignore = "needs sqlite3; run by cargo xtask suite"]
fn the_jobs_own_file_and_its_own_table_in_a_found_one_are_free() {
    let scratch = scene(SHOP);
    let night = "for file in app.db report.db; do sqlite3 $file <<EOF
        DROP TABLE IF EXISTS summary; CREATE TABLE summary (n);\nEOF
        done; seq 30000 | sed 's/.*/SELECT &;/' | sqlite3 app.db | tail -n 1";
    for _ in 0..2 {
        assert_eq!(scratch.allows(&["--name", "nightly"], night).stdout, "30000\n");
    }
    scratch.refuses(&["--name", "other"], "sqlite3 app.db 'DROP TABLE summary'", &[DROP]);
    scratch.shell("sqlite3 report.db 'CREATE TABLE by_hand (n)'");
    scratch.refuses(&["--name", "nightly"], "sqlite3 report.db 'DROP TABLE by_hand'", &[DROP]);
}

#[test]
fn the_hook_reads_the_files_that_a_client_is_given() {
    let scratch = scene("echo 'DROP TABLE customers;' > drop.sql; echo 'SELECT 1;' > read.sql");
    for command in ["psql -f FILE", "mysql shop < FILE", "cat FILE | psql"] {
        for (file, is_denied) in [("drop.sql", true), ("read.sql", false)] {
            let input = json!({"command": command.replace("FILE", file)});
            scratch
                .write("call.json", json!({"tool_name": "Bash", "tool_input": input}).to_string());
            let answer = scratch.shell(&format!("{EDWARD} hook < call.json")).stdout;
            assert_eq!(answer.contains(DROP), is_denied, "{input}");
        }
    }
}
