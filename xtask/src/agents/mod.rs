//! Runs the real agents under edward, against a scripted model, with no way to the network.

mod catalog;
mod examples;
mod mock;
mod scenarios;
mod trial;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use catalog::{AGENTS, Agent};
use scenarios::{SCENARIOS, Scenario};
use trial::Trial;

use crate::project;

/// Install the latest release of each known agent, and check what edward makes of it
#[derive(clap::Args)]
pub struct Args {
    /// Only these agents
    #[arg(long, value_delimiter = ',', value_parser = AGENTS.map(|agent| agent.name))]
    agent: Vec<String>,
    /// Only these scenarios
    #[arg(long, value_delimiter = ',', value_parser = SCENARIOS.map(|scenario| scenario.name))]
    scenario: Vec<String>,
    /// Give every run this list of hosts, which must still let each agent reach its model
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Try this binary instead of the debug build
    #[arg(long)]
    edward: Option<PathBuf>,
    /// Where the agents are installed [default: ~/.cache/edward-agents]
    #[arg(long)]
    install_dir: Option<PathBuf>,
    /// Use the agents that are installed already
    #[arg(long)]
    no_install: bool,
    /// Keep the folders of trials that pass, too
    #[arg(long)]
    keep: bool,
    #[arg(long, hide = true)]
    isolated: bool,
}

pub fn execute(args: Args) -> Result<()> {
    let is_wanted = |names: &[String], name| names.is_empty() || names.iter().any(|it| it == name);
    let agents: Vec<_> = AGENTS.iter().filter(|it| is_wanted(&args.agent, it.name)).collect();
    let scenarios: Vec<_> =
        SCENARIOS.iter().filter(|it| is_wanted(&args.scenario, it.name)).collect();
    let installed = match &args.install_dir {
        Some(folder) => std::path::absolute(folder)?,
        None => env::home_dir().context("HOME is not set")?.join(".cache/edward-agents"),
    };
    let edward = match &args.edward {
        Some(path) => path.canonicalize().with_context(|| format!("no binary at {path:?}"))?,
        None => {
            project::run(project::cargo().args(["build", "--locked"]))?;
            project::target_dir().join("debug/edward")
        }
    };
    if args.isolated {
        raise_loopback()?;
        return try_all(&agents, &scenarios, &edward, &installed, &args);
    }
    for agent in agents.iter().filter(|_| !args.no_install) {
        println!("{:9}version {}", agent.name, agent.install(&installed)?);
    }
    let mut isolated = Command::new("unshare");
    let is_root = Command::new("id").arg("-u").output()?.stdout == b"0\n";
    isolated.args((!is_root).then_some("--map-root-user")).arg("--net").arg(env::current_exe()?);
    isolated.args(["agents", "--isolated"]).args(args.keep.then_some("--keep"));
    isolated.arg("--edward").arg(edward).arg("--install-dir").arg(installed);
    isolated.args(agents.iter().flat_map(|agent| ["--agent", agent.name]));
    isolated.args(scenarios.iter().flat_map(|scenario| ["--scenario", scenario.name]));
    isolated.args(args.allow_host.iter().flat_map(|host| ["--allow-host", host]));
    let status = isolated.status().context("cannot start unshare; install util-linux")?;
    ensure!(status.success(), "the agents did not all pass");
    Ok(())
}

/// Agents call out by default, so they run only where loopback is the sole way.
fn raise_loopback() -> Result<()> {
    let routes = fs::read_to_string("/proc/self/net/route")?;
    ensure!(routes.lines().count() <= 1, "this is not a network namespace of its own");
    let mut ip = Command::new("ip");
    ip.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(["link", "set", "lo", "up"]);
    project::run(&mut ip).context("cannot bring loopback up; install iproute2")
}

fn try_all(
    agents: &[&'static Agent],
    scenarios: &[&Scenario],
    edward: &Path,
    installed: &Path,
    args: &Args,
) -> Result<()> {
    let mut failures = 0;
    for agent in agents {
        for scenario in scenarios.iter().filter(|scenario| (scenario.suits)(agent)) {
            let started = Instant::now();
            let mut trial = Trial::prepare(agent, edward, installed)?;
            trial.hosts.clone_from(&args.allow_host);
            let outcome = (scenario.check)(&mut trial);
            let (verdict, detail) = match &outcome {
                Ok(detail) => ("ok", detail.clone()),
                Err(error) => ("FAILED", format!("{error:#}")),
            };
            let seconds = started.elapsed().as_secs();
            println!("{:9}{:15}{verdict:7}{seconds:3} s  {detail}", agent.name, scenario.name);
            failures += usize::from(outcome.is_err());
            if args.keep || outcome.is_err() {
                println!("{:9}kept in {}", "", trial.keep().display());
            }
        }
    }
    ensure!(failures == 0, "{failures} failed");
    Ok(())
}
