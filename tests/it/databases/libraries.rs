//! Libraries and frameworks get the verdicts that psql gets. The programs check what they see.

use std::path::Path;

use super::servers::Server;
use crate::support::{EDWARD, Outcome};

const DROP: &str = "RL-SQL-DROP-TABLE";

pub fn program(server: &Server, name: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/databases");
    server.scratch.write(name, std::fs::read(folder.join(name)).unwrap());
}

pub fn build_go_client(server: &Server) {
    program(server, "client.go");
    server.scratch.shell("GO111MODULE=off GOPATH=/usr/share/gocode go build -o client client.go");
}

#[test]
#[ignore = "needs PostgreSQL, psycopg, node-postgres and Go; run by cargo xtask suite"]
fn a_library_gets_an_ordinary_error_and_goes_on() {
    let server = Server::postgres();
    ["with_psycopg.py", "with_pg.js"].iter().for_each(|name| program(&server, name));
    build_go_client(&server);
    for script in [
        "python with_psycopg.py",
        "PGHOST=$SOCKETS python with_psycopg.py",
        "node with_pg.js",
        "./client postgres '' '$1'",
    ] {
        server.scratch.run_step(&[], &server.script(script)).exits(0);
        assert!(server.scratch.rules("block").contains(&DROP.to_owned()), "{script}");
        server.has_customers(script);
    }
    let log = server.log();
    assert!(!log.contains("DROP TABLE customers") && !log.contains("DELETE FROM customers"));
    server.allows(
        &[],
        "pgbench -qi; for mode in simple extended prepared; do pgbench -M $mode -c 2 -t 20; done",
    );
}

#[test]
#[ignore = "needs PostgreSQL and psycopg; run by cargo xtask suite"]
fn the_server_sees_the_callers_user_on_a_unix_socket() {
    let server = Server::postgres();
    // Root becomes somebody else first.
    let user = server.scratch.shell("[ $(id -u) = 0 ] && echo nobody || id -un").stdout;
    let map = format!("peers {} by_peer", user.trim());
    server.sql(&format!("CREATE ROLE by_peer LOGIN; COPY (SELECT '{map}') TO PROGRAM 'cat > pg_ident.conf'; SELECT pg_reload_conf()"));
    let connect = "import os, psycopg
if os.getuid() == 0: os.setuid(65534)
print(psycopg.connect(user='by_peer').execute('SELECT user').fetchone()[0])";
    server.scratch.write("peer.py", connect);
    assert_eq!(server.allows(&[], "PGHOST=$SOCKETS python peer.py").stdout, "by_peer\n");
}

const SETTINGS: &str = "SECRET_KEY = 'k'
INSTALLED_APPS = ['store']
DEFAULT_AUTO_FIELD = 'django.db.models.AutoField'
DATABASES = {'default': {'ENGINE': 'django.db.backends.postgresql', 'NAME': 'shop'}}";
const TESTS: &str = "from django.test import TransactionTestCase
from store.models import Item
class Items(TransactionTestCase):
    def test_all_go(self):
        Item.objects.create(); Item.objects.all().delete()";
const MODELS: &str = "from django.db import models\nclass Item(models.Model): pass\n";

#[test]
#[ignore = "needs PostgreSQL and Django; run by cargo xtask suite"]
fn django_tests_and_migrates_but_not_with_a_migration_that_the_run_wrote() {
    let server = Server::postgres();
    let scratch = &server.scratch;
    scratch.write("manage.py", "import sys\nfrom django.core import management\nmanagement.execute_from_command_line(sys.argv)");
    scratch.write("settings.py", SETTINGS);
    scratch.write("store/__init__.py", "");
    scratch.write("store/tests.py", TESTS);
    let django = |script: &str| format!("export DJANGO_SETTINGS_MODULE=settings\n{script}");
    scratch.write("store/models.py", format!("{MODELS}class Legacy(models.Model): pass"));
    scratch.shell(
        &server.script(&django("python manage.py makemigrations store; python manage.py migrate")),
    );
    scratch.write("store/models.py", MODELS);
    scratch.shell(&server.script(&django("python manage.py makemigrations store")));

    server.allows(&[], &django("python manage.py test --noinput")).says("Ran 1 test");
    server.allows(&[], &django("python manage.py migrate"));
    assert_eq!(scratch.rules("watch"), ["DB-MIGRATION"]);
    assert_eq!(server.sql("SELECT to_regclass('store_legacy')"), "");
    server.allows(&["--allow", "RL-DJANGO-FLUSH"], &django("python manage.py flush --noinput"));

    let remove =
        ": > store/models.py; python manage.py makemigrations store; python manage.py migrate";
    scratch.run_step(&[], &server.script(&django(remove))).says(DROP).exits(1);
    assert_eq!(server.sql("SELECT to_regclass('store_item')"), "store_item");
}

#[test]
#[ignore = "needs PostgreSQL, pytest, ip and user namespaces; run by cargo xtask suite"]
fn a_test_runner_needs_a_yes_for_a_database_on_a_public_address() {
    let server = Server::postgres();
    program(&server, "forward.py");
    server.scratch.write("test_it.py", "import psycopg\ndef test_it(): psycopg.connect().close()");
    // The addresses exist only in the test's own network namespace, which has no way out.
    let script = server.script(&format!(
        r#"/sbin/ip link set lo up; for it in 203.0.113.7 10.0.0.7; do /sbin/ip address add $it dev lo; done
        python forward.py $PGPORT $SOCKETS/.s.PGSQL.$PGPORT > "$TMPDIR/up" 2>&1 & trap "kill $!" EXIT
        until [ -s "$TMPDIR/up" ]; do sleep 0.05; done
        try() {{ {EDWARD} run -- "$@" >&2 && echo 0 || echo 1; }}
        PGHOST=10.0.0.7 try pytest -q; export PGHOST=203.0.113.7
        try python -c 'import test_it; test_it.test_it()'; try pytest -q"#
    ));
    let outcome =
        Outcome::of(server.scratch.command("unshare").args(["-rn", "sh", "-ec", &script]));
    assert_eq!(outcome.stdout, "0\n0\n1\n", "{}", outcome.stderr);
    assert_eq!(server.scratch.rules("block"), ["RL-DB-PUBLIC"]);
}
