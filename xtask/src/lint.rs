//! The linters for all that is not Rust source: Python, shell, workflows, licences and advisories.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::project::{self, run, tracked};
use crate::suite;

pub fn execute() -> Result<()> {
    suite::install_programs()?;
    let venv = suite::python_tools()?;
    let tool = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(project::root());
        command
    };
    run(tool(venv.join("bin/ruff")).args(["check", "--quiet"]))?;
    run(tool(venv.join("bin/ruff")).args(["format", "--check", "--quiet"]))?;
    run(tool(venv.join("bin/mypy")).args(tracked(&["*.py", ":!tests/"])?))?;
    run(tool("shellcheck".into()).args(tracked(&["*.sh", ".ci/run"])?))?;
    run(tool(from_conda("actionlint")?).arg("examples/ci/github.yml"))?;
    let deny = from_conda("cargo-deny")?;
    run(tool(deny.clone()).args(["--locked", "check", "licenses", "sources"]))?;
    // The database is a git repository on the internet, which not every CI machine reaches.
    if !tool(deny.clone()).args(["fetch", "db"]).output()?.status.success() {
        println!("the advisory database cannot be fetched, so advisories are not checked");
        return Ok(());
    }
    run(tool(deny).args(["--locked", "check", "advisories"]))
}

fn from_conda(program: &str) -> Result<PathBuf> {
    if project::is_on_path(program) {
        return Ok(program.into());
    }
    let prefix = project::target_dir().join("tools").join(program);
    let path = prefix.join("bin").join(program);
    if !path.exists() {
        ensure!(
            project::is_on_path("micromamba"),
            "install {program}, or micromamba to have it fetched"
        );
        let mut micromamba = Command::new("micromamba");
        run(micromamba
            .args(["create", "--quiet", "--yes", "-c", "conda-forge", program, "-p"])
            .arg(prefix))?;
    }
    Ok(path)
}
