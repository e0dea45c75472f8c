//! A server that is not the run's, with the database `shop` and two rows in its table `customers`.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::support::{Outcome, Scratch, wait_until};

/// `daemon`. No server runs as root, and an ordinary user's edward cannot inspect this one.
const SERVER_USER: u32 = 1;
const CUSTOMERS: &str =
    "CREATE TABLE customers (id int, name text); INSERT INTO customers VALUES (1, 'a'), (2, 'b')";

pub struct Server {
    pub scratch: Scratch,
    pub folder: TempDir,
    /// Shell text that points the clients at it.
    settings: String,
    client: &'static str,
    child: Child,
    stop: Signal,
}

pub fn postgres_programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is installed");
    versions.map(|it| it.unwrap().path().join("bin")).max().unwrap()
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn folder() -> TempDir {
    let folder = TempDir::with_prefix_in("edward-server-", "/tmp").unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
    folder
}

fn as_server(folder: &Path, script: &str) -> Child {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).env_clear().current_dir(folder).stdin(Stdio::null());
    command.env("PATH", format!("{}:/usr/bin:/usr/sbin:/bin", postgres_programs().display()));
    if geteuid().is_root() {
        command.uid(SERVER_USER).gid(SERVER_USER);
    }
    let log = fs::File::create(folder.join("log")).unwrap();
    command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
}

impl Server {
    /// It offers TLS, which the clients take only where a test asks for it.
    pub fn postgres() -> Self {
        let (folder, port) = (folder(), free_port());
        let script = format!(
            r#"initdb --no-sync --no-locale -E UTF8 -U app -A trust data
            sed -i '1i local all by_peer peer map=peers' data/pg_hba.conf
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \
                -keyout data/server.key -out data/server.crt
            exec postgres -D data -F -p {port} -k "$PWD" -c ssl=on -c log_statement=all"#
        );
        let child = as_server(folder.path(), &script);
        let settings = format!(
            "export PGHOST=127.0.0.1 PGPORT={port} PGUSER=app PGDATABASE=shop PGSSLMODE=disable"
        );
        let server = Self {
            scratch: Scratch::new(),
            folder,
            settings,
            client: "psql -XAtq -c",
            child,
            stop: Signal::QUIT,
        };
        server.set_up("createdb shop")
    }

    pub fn mariadb() -> Self {
        let (folder, port) = (folder(), free_port());
        let options = r#"--no-defaults --datadir="$PWD/data" --innodb-log-file-size=4M --innodb-buffer-pool-size=8M"#;
        let script = format!(
            r#"mariadb-install-db {options} --auth-root-authentication-method=normal --skip-test-db
            exec mariadbd {options} --port={port} --bind-address=127.0.0.1 --socket="$PWD/any.sock" \
                --max-allowed-packet=64M --general-log --general-log-file="$PWD/log.sql""#
        );
        let child = as_server(folder.path(), &script);
        let scratch = Scratch::new();
        scratch.write(
            scratch.home.join(".my.cnf"),
            format!("[client]\nhost=127.0.0.1\nport={port}\nuser=root\nskip-ssl\n"),
        );
        let settings = format!("export PORT={port}");
        let server = Self {
            scratch,
            folder,
            settings,
            client: "mariadb -N shop -e",
            child,
            stop: Signal::KILL,
        };
        server.set_up("mariadb -e 'CREATE DATABASE shop'")
    }

    fn set_up(mut self, create: &str) -> Self {
        wait_until("the server is up", || {
            assert!(self.child.try_wait().unwrap().is_none(), "{}", self.log());
            Outcome::of(self.scratch.command("sh").args(["-c", &self.script(create)])).code
                == Some(0)
        });
        self.sql(CUSTOMERS);
        self
    }

    pub fn script(&self, script: &str) -> String {
        let tools = std::env::var("EDWARD_TEST_VENV").unwrap();
        let (settings, folder) = (&self.settings, self.folder.path().display());
        format!(
            "{settings} SOCKETS={folder} NODE_PATH={tools}/node/node_modules PATH={tools}/bin:$PATH\n{script}"
        )
    }

    /// With no supervisor.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        let mut command = self.scratch.command("sh");
        command.args(["-c", &self.script(&format!("{} \"$0\"", self.client)), statements]);
        Outcome::of(&mut command).exits(0).stdout.trim().to_owned()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn allows(&self, options: &[&str], script: &str) -> Outcome {
        self.scratch.allows(options, &self.script(script))
    }

    /// `rule` refuses it, and `customers` is as it was.
    #[track_caller]
    pub fn refuses(&self, options: &[&str], script: &str, rule: &str) -> Outcome {
        let outcome = self.scratch.refuses(options, &self.script(script), &[rule]);
        self.has_customers(script);
        outcome
    }

    #[track_caller]
    pub fn has_customers(&self, after: &str) {
        assert_eq!(self.sql("SELECT name FROM customers ORDER BY id"), "a\nb", "after `{after}`");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|ended| ended.is_none()) {
            let _ = kill_process(Pid::from_child(&self.child), self.stop);
            let _ = self.child.wait();
        }
    }
}
