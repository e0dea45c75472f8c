//! Whether a run gets the metering proxy.

mod base_urls;
pub(super) mod project;

use std::env;

use anyhow::Result;
use edward_console::{exit, terminal};
use edward_core::text;
use edward_meter::{Proxy, ProxyChoice};

use self::project::ProjectFiles;
use super::plan::Plan;

pub fn bind(plan: &Plan) -> Result<Option<Proxy>> {
    let choice = plan.options.proxy.unwrap_or_default();
    let variable = |name: &str| env::var(name).ok();
    if !choice.wanted(plan.has_usage_budget(), plan.agent.is_some()) {
        return Ok(None);
    }
    if choice == ProxyChoice::On {
        return Proxy::bind(variable).map(Some).map_err(exit::usage);
    }
    let project = ProjectFiles::read(&plan.options.command, &plan.workspace);
    if project.starts_known_agent {
        if let Some(script) = project.own_client() {
            terminal::insist(&format!(
                "the budget misses the requests that {} makes itself, since the metering proxy stays off beside a known agent; pass --proxy on to count both",
                text::printable(script)
            ));
        }
        return Ok(None);
    }
    let (proxy, passed_over) = Proxy::bind_harmless(variable, &project).map_err(exit::usage)?;
    for cause in passed_over {
        terminal::insist(&format!(
            "the budget misses what goes past the metering proxy, unless a known agent records it; {cause}"
        ));
    }
    Ok(proxy)
}
