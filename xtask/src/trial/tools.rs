//! The programs and projects that the jobs use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::suite;

/// Where the jobs see what was fetched.
pub const MOUNT: &str = "/mnt";
pub const FETCH: &str = include_str!("fetch.sh");
/// Each program, and the Debian package that has it.
const PROGRAMS: &[(&str, &str)] = &[
    ("/usr/share/doc/python3-venv", "python3-venv"),
    ("automake", "automake"),
    ("borg", "borgbackup"),
    ("bwrap", "bubblewrap"),
    ("ccache", "ccache"),
    ("chromium", "chromium"),
    ("cmake", "cmake"),
    ("curl", "curl"),
    ("git-lfs", "git-lfs"),
    ("go", "golang-go"),
    ("gpg", "gpg"),
    ("gpg-agent", "gpg-agent"),
    ("jq", "jq"),
    ("logrotate", "logrotate"),
    ("make", "make"),
    ("mariadbd", "mariadb-server"),
    ("meson", "meson"),
    ("ninja", "ninja-build"),
    ("node", "nodejs"),
    ("npm", "npm"),
    ("pg_createcluster", "postgresql"),
    ("redis-server", "redis-server"),
    ("restic", "restic"),
    ("rsync", "rsync"),
    ("sqlite3", "sqlite3"),
    ("ssh-keygen", "openssh-client"),
    ("zip", "zip"),
    ("zstd", "zstd"),
];

/// Installs the programs, fetches the rest unless that is done, and returns the folder that has it.
pub fn fetch(folder: &Path) -> Result<PathBuf> {
    suite::install_missing(PROGRAMS)?;
    let tools = folder.join("tools");
    let stamp = tools.join("fetched-by");
    if fs::read_to_string(&stamp).is_ok_and(|script| script == FETCH) {
        return Ok(tools);
    }
    if tools.exists() {
        fs::remove_dir_all(&tools)?;
    }
    // The sandbox mounts the toolchain and the binary on these.
    fs::create_dir_all(tools.join("rust"))?;
    fs::write(tools.join("edward"), "")?;
    // A virtual environment holds its own path, so it is made where the jobs will see it.
    let mut bwrap = Command::new("bwrap");
    bwrap.args(["--dev-bind", "/", "/", "--bind"]).arg(&tools).args([MOUNT, "--chdir", MOUNT]);
    let status = bwrap.args(["bash", "-c", FETCH]).status().context("cannot start bwrap")?;
    ensure!(status.success(), "cannot fetch the trial's projects and tools: {status}");
    fs::write(stamp, FETCH)?;
    Ok(tools)
}
