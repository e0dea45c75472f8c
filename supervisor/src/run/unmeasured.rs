//! Keeps a known agent from starting where nothing could hold it to the run's budget.

use std::env;
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use edward_console::exit;
use edward_core::profile::Profile;
use edward_core::{Action, Decision, StepId};
use edward_meter::Proxy;

use super::plan::Plan;

const UNMEASURED: &str = "BUDGET-UNMEASURED";

pub struct Unmeasured {
    has_budget: bool,
    /// The base URL variables that point at the proxy.
    redirected: Vec<OsString>,
    has_agent: AtomicBool,
}

impl Unmeasured {
    /// Fails if the command itself is such an agent.
    pub fn new(plan: &Plan, proxy: Option<&Proxy>) -> Result<Self> {
        let redirected = proxy.into_iter().flat_map(Proxy::variables).map(|(name, _)| name);
        let this = Self {
            has_budget: plan.has_usage_budget(),
            redirected: redirected.collect(),
            has_agent: false.into(),
        };
        let agent = plan.agent.filter(|_| !plan.options.observe);
        let variable = |name: &str| env::var(name).ok();
        match agent.and_then(|agent| this.fault(agent, &plan.options.command, variable)) {
            Some((cause, mend)) => Err(exit::usage(format!("{cause}; {mend}"))),
            None => Ok(this),
        }
    }

    /// The refusal for an agent that starts during the run, if it needs one.
    pub fn check(
        &self,
        agent: &Profile,
        argv: &[OsString],
        variable: impl FnOnce(&str) -> Option<String>,
        step: StepId,
    ) -> Option<Decision> {
        if self.has_agent.load(Ordering::Relaxed) && agent.transcript.is_sub_agent(argv) {
            return None;
        }
        let fault = self.fault(agent, argv, variable);
        self.has_agent.fetch_or(fault.is_none(), Ordering::Relaxed);
        let (cause, mend) = fault?;
        Some(Decision::new(Action::Block, UNMEASURED, cause, step).safer_way(&mend))
    }

    /// The cause, and how to mend it.
    fn fault(
        &self,
        agent: &Profile,
        argv: &[OsString],
        variable: impl FnOnce(&str) -> Option<String>,
    ) -> Option<(String, String)> {
        let base_urls = agent.transcript.base_url_variables;
        let is_proxied = base_urls.iter().any(|name| self.redirected.iter().any(|it| it == name));
        if !self.has_budget || is_proxied {
            return None;
        }
        let (name, switch) = (agent.name, agent.transcript.switched_off_by(argv, variable)?);
        let cause = format!(
            "the budget cannot be measured, because {switch} keeps {name} from writing the transcript that its usage is read from"
        );
        let or_proxy = if base_urls.is_empty() { "" } else { ", or give edward --proxy on" };
        Some((cause, format!("leave out {switch}{or_proxy}")))
    }
}
