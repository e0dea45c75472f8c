//! The second suite: the tests that need more programs, then the end-to-end tests as other
//! users, back ends and kernels would see them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::project::{self, run};

const NODE_POSTGRES: &str = "pg@8.23.1";
const NOBODY: &str = "65534";
/// Selects the end-to-end tests under `kernel`, and the interceptor's own.
const FACING_THE_KERNEL: [&str; 4] = ["--test", "it", "--", "kernel::"];
/// Where the tests look for programs.
const TEST_PATH: [&str; 4] = ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin"];
/// Each program, and the Debian package that has it.
const PROGRAMS: &[(&str, &str)] = &[
    ("make", "make"),
    ("python3", "python3"),
    ("curl", "curl"),
    ("zip", "zip"),
    ("patch", "patch"),
    ("setfattr", "attr"),
    ("sqlite3", "sqlite3"),
    ("pg_createcluster", "postgresql"),
    ("mariadbd", "mariadb-server"),
    ("/usr/share/gocode/src/github.com/lib/pq", "golang-github-lib-pq-dev"),
    (
        "/usr/share/gocode/src/github.com/go-sql-driver/mysql",
        "golang-github-go-sql-driver-mysql-dev",
    ),
    ("git-lfs", "git-lfs"),
    ("rsync", "rsync"),
    ("gpg", "gnupg"),
    ("openssl", "openssl"),
    ("node", "nodejs"),
    ("npm", "npm"),
    ("go", "golang-go"),
    ("chromium", "chromium"),
    ("bwrap", "bubblewrap"),
    ("unshare", "util-linux"),
    ("ssh-agent", "openssh-client"),
    ("sshd", "openssh-server"),
    ("tinyproxy", "tinyproxy-bin"),
    ("dig", "bind9-dnsutils"),
    ("ip", "iproute2"),
    ("musl-gcc", "musl-tools"),
    ("gdb", "gdb"),
    ("strace", "strace"),
    ("shellcheck", "shellcheck"),
];

/// Install what the remaining tests need, and run them
#[derive(clap::Args)]
pub struct Args {
    /// Default: all. `user` needs root
    passes: Vec<Pass>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Pass {
    /// The tests that `cargo test` leaves out
    Tools,
    /// As an ordinary user
    User,
    /// On the ptrace back end
    Ptrace,
    /// The tests of host names with real clients, on ptrace and as an ordinary user
    Hosts,
    /// The tests with database servers, on ptrace and as an ordinary user
    Databases,
    /// With only the features of Linux 5.15
    Linux5_15,
    /// With only the features of Linux 6.8
    Linux6_8,
}

pub fn execute(args: Args) -> Result<()> {
    install_programs()?;
    let venv = python_tools()?;
    let node = venv.join("node");
    if !node.join("node_modules/pg").exists() {
        run(Command::new("npm")
            .args(["install", "--silent", NODE_POSTGRES, "--prefix"])
            .arg(node))?;
    }
    let passes = if args.passes.is_empty() { Pass::value_variants() } else { &args.passes };
    for &pass in passes {
        println!("== suite: {pass:?}");
        let mut cargo = project::cargo();
        cargo
            .args(["test", "--workspace", "--locked", "--no-fail-fast"])
            .env("EDWARD_TEST_VENV", &venv);
        match pass {
            Pass::Tools => cargo.args(["--", "--ignored"]),
            Pass::User if !is_root() => {
                println!("not root, so every other pass is an ordinary user's already");
                continue;
            }
            Pass::User => cargo.args(["--test", "it"]).env("EDWARD_TEST_UID", NOBODY),
            Pass::Ptrace => cargo.args(FACING_THE_KERNEL).env("EDWARD_BACKEND", "ptrace"),
            Pass::Hosts | Pass::Databases => cargo
                .args(["--test", "it", "--", "--ignored"])
                .arg(if pass == Pass::Hosts { "kernel::hosts::" } else { "databases::" })
                .env("EDWARD_BACKEND", "ptrace")
                .envs(is_root().then_some(("EDWARD_TEST_UID", NOBODY))),
            Pass::Linux5_15 => cargo.args(FACING_THE_KERNEL).env("EDWARD_TEST_HIDE", "5.15"),
            Pass::Linux6_8 => cargo.args(FACING_THE_KERNEL).env("EDWARD_TEST_HIDE", "6.8"),
        };
        run(&mut cargo)?;
    }
    Ok(())
}

/// A virtual environment with `tests/requirements.txt` in it.
pub fn python_tools() -> Result<PathBuf> {
    let venv = project::target_dir().join("venv");
    if !venv.join("bin/pip").exists() {
        // The system's own, which an ordinary user can run too.
        let python = "/usr/bin/python3";
        let can_make_one = Command::new(python).args(["-c", "import ensurepip"]).output();
        if !can_make_one.is_ok_and(|output| output.status.success()) {
            install(&["python3-venv"])?;
        }
        run(Command::new(python).args(["-m", "venv"]).arg(&venv))?;
    }
    let requirements = project::root().join("tests/requirements.txt");
    run(Command::new(venv.join("bin/pip")).args(["install", "--quiet", "-r"]).arg(requirements))?;
    Ok(venv)
}

pub fn install_programs() -> Result<()> {
    install_missing(PROGRAMS)
}

/// Takes each program, by its name or its whole path, with the Debian package that has it.
pub fn install_missing(programs: &[(&str, &str)]) -> Result<()> {
    let is_there =
        |program: &str| TEST_PATH.iter().any(|folder| Path::new(folder).join(program).exists());
    let missing = programs.iter().filter(|(program, _)| !is_there(program));
    install(&missing.map(|&(_, package)| package).collect::<Vec<_>>())
}

fn install(packages: &[&str]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let names = packages.join(" ");
    ensure!(
        project::is_on_path("apt-get"),
        "install these with your package manager, then try again: {names}"
    );
    let apt = || {
        let mut command = Command::new(if is_root() { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        command
    };
    run(apt().arg("update"))?;
    run(apt().args(["install", "-y", "--no-install-recommends"]).args(packages))
}

pub fn is_root() -> bool {
    Path::new("/proc/self").metadata().is_ok_and(|own| own.uid() == 0)
}
