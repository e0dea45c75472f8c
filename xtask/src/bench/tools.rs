//! The programs and packages that the work needs, in a folder that every user can read.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::workload::Workload;
use crate::{project, suite};

const FETCH: &str = include_str!("fetch.sh");
const C_PROGRAMS: [&str; 3] = ["unread", "connect", "churn"];

pub struct Tools(TempDir);

impl Tools {
    pub fn new(scratch: &Path, workloads: &[Workload]) -> Result<Self> {
        suite::install_missing(&workloads.iter().flat_map(|it| it.needs()).collect::<Vec<_>>())?;
        let tools = Self(TempDir::with_prefix_in("edward-bench-tools-", scratch)?);
        fs::set_permissions(tools.path(), Permissions::from_mode(0o755))?;
        fs::create_dir(tools.program(""))?;
        for name in C_PROGRAMS {
            let source = project::root().join(format!("xtask/src/bench/{name}.c"));
            let mut cc = Command::new("cc");
            project::run(cc.args(["-O2", "-pthread", "-o"]).arg(tools.program(name)).arg(source))?;
        }
        if workloads.iter().any(|it| it.is_real()) {
            copy(&packages()?.join("."), tools.path())?;
        }
        if workloads.contains(&Workload::CargoBuild) {
            // It mostly lies in a home folder, which another user cannot enter.
            let sysroot = project::output(Command::new("rustc").args(["--print", "sysroot"]))?;
            let rust = tools.path().join("rust");
            fs::create_dir(&rust)?;
            for part in ["bin", "lib"] {
                copy(&Path::new(sysroot.trim()).join(part), &rust)?;
            }
        }
        project::run(Command::new("chmod").args(["-R", "a+rX"]).arg(tools.path()))?;
        Ok(tools)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.path().join("bin").join(name)
    }

    pub fn add_program(&self, name: &str, source: &Path) -> Result<()> {
        let program = self.program(name);
        fs::copy(source, &program).with_context(|| format!("cannot copy {}", source.display()))?;
        Ok(fs::set_permissions(program, Permissions::from_mode(0o755))?)
    }

    /// The value of `PATH`.
    pub fn search_path(&self) -> String {
        let top = self.path().display();
        format!("{top}/bin:{top}/python/bin:{top}/rust/bin:/usr/local/bin:/usr/bin:/bin")
    }
}

fn copy(from: &Path, into: &Path) -> Result<()> {
    project::run(Command::new("cp").arg("-R").arg(from).arg(into))
}

/// Fetches the packages unless that is done, and returns the folder that has them.
fn packages() -> Result<PathBuf> {
    let folder = project::target_dir().join("bench");
    let stamp = folder.join("fetched-by");
    if !fs::read_to_string(&stamp).is_ok_and(|script| script == FETCH) {
        suite::install_missing(&[("/usr/share/doc/python3-venv", "python3-venv"), ("npm", "npm")])?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        let mut bash = Command::new("bash");
        bash.args(["-c", FETCH]).current_dir(&folder).stdout(std::io::stderr());
        let status = bash.status().context("cannot start bash")?;
        anyhow::ensure!(status.success(), "cannot fetch the benchmark's packages: {status}");
        fs::write(stamp, FETCH)?;
    }
    Ok(folder)
}
