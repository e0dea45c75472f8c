//! Holds each exec against what the text of the shell that makes it has said of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use edward_core::Exec;
use edward_core::host::Host;
use edward_policy::files::{Caller, RunningScript};
use edward_policy::rules::{self, Effect, Hit, Plan};

use crate::Engine;

/// How an exec stands to shell text.
#[derive(Debug, Default)]
pub struct Following {
    /// The text that the process carries out after the exec.
    pub script: Option<RunningScript>,
    /// That text's plan, if the exec starts it.
    pub plan: Option<Plan>,
    /// The red line that the exec is part of. Each part is refused in its name, so they share a receipt.
    pub command: Option<String>,
}

impl Engine {
    /// Adds to `hits` the red line that the exec crosses, and drops a secret that nobody will see.
    pub(crate) fn follow_script(
        &self,
        caller: Caller,
        exec: &Exec,
        plan: Plan,
        hits: &mut Vec<Hit>,
        host: &dyn Host,
    ) -> Following {
        let (running, plans) = (self.guard.script_of(caller), self.plans.lock());
        let outer = running.and_then(|script| Some((script, plans.get(script.plan)?)));
        let output = || host.output_of(caller.process).known();
        let reads_secret = |hit: &Hit| matches!(hit.effect, Some(Effect::ReadsSecrets(_)));
        if hits.iter().any(reads_secret)
            && let Some(output) = output()
            && (rules::hides_output(&output)
                || outer.is_some_and(|(script, plan)| {
                    script.output != hash(&output) && plan.consumes_output_of(exec)
                }))
        {
            hits.retain(|hit| !reads_secret(hit));
        }
        let (crossed, command) = outer.and_then(|(_, plan)| plan.crossed_by(exec)).unzip();
        hits.extend(crossed);
        // A host that cannot see the process will not see its execs either.
        if let Some(output) = (!plan.is_empty() && plans.has_room_for(&plan)).then(output).flatten()
        {
            let script = RunningScript { plan: plan.id(), output: hash(&output) };
            return Following { script: Some(script), plan: Some(plan), command };
        }
        hits.extend(plan.into_hits());
        Following { script: running.filter(|_| Plan::passes_through(exec)), plan: None, command }
    }
}

fn hash(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    hasher.finish()
}
