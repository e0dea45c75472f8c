//! The wiring of a run.

mod agent;
mod checks;
mod enforcer;
mod gemini_telemetry;
mod hiding;
mod key_hiding;
mod launch;
mod options;
mod plan;
mod proxy;
mod python_flags;
mod receiver;
mod remembering;
mod result_file;
mod summary;
mod unmeasured;
mod workers;

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use edward_console::{exit, terminal};
use edward_core::text;
use edward_engine::{Engine, Mode, Sandbox};
use edward_host::{Launch, LocalHost, secrets};
use edward_interceptor::{Prepared, Starting, keep_past_exit};
use edward_ledger::memory::Memory;
use edward_ledger::{Journal, Limits, LiveRun, Receipts, Recorder, Run, RunInfo, SigningKey};
use edward_meter::{GeminiTelemetry, Meter, Proxy};
use edward_policy::files::{FileSettings, Guard, Hidden, Places};

use self::checks::Finished;
use self::enforcer::{Enforcer, Network};
pub use self::key_hiding::KeyHiding;
pub use self::options::Options;
use self::plan::Plan;
pub use self::plan::{judge_settings, surroundings};
use self::receiver::Receiver;
use self::remembering::Remembering;
use self::result_file::ResultFile;
use self::summary::Summary;
use self::unmeasured::Unmeasured;
use self::workers::Workers;
use crate::control::Server;
use crate::notify::{Notifier, Subject};
use crate::oversight::{Calls, Oversight, Parts};
use crate::reporter::Reporter;

/// An agent that is being set up, with what had to be made before its process was.
struct Ready {
    agent: Starting,
    /// `None` for a stored key, which is read while the agent sets itself up.
    key: Option<SigningKey>,
    hiding: KeyHiding,
    hidden: Option<Arc<Hidden>>,
    guard: Guard,
    proxy: Option<Proxy>,
    telemetry: Option<GeminiTelemetry>,
    unmeasured: Unmeasured,
}

/// Runs the command to its end, and returns edward's exit code.
pub fn supervise(options: Options) -> Result<u8> {
    if edward_interceptor::is_nested() {
        if !options.hide.is_empty() {
            return Err(exit::usage(
                "--hide cannot hold inside another run; give it to the outer one",
            ));
        }
        if !options.done_check.is_empty() {
            return Err(exit::usage(
                "--done-check cannot run inside another run; give it to that one",
            ));
        }
        return Err(launch::hand_over(&options.command));
    }
    match options.check_stage {
        Some(stage) => checks::help(stage, options),
        None => carry_out(Plan::new(options, None)?),
    }
}

fn carry_out(plan: Plan) -> Result<u8> {
    plan.result_file.iter().for_each(ResultFile::clear);
    let ready = prepare(&plan)?;
    let run = plan.records().create_run(RunInfo {
        name: plan.options.name.clone(),
        workspace: plan.workspace.clone(),
        command: text::shell_join(&plan.options.command),
    })?;
    match Wiring::connect(plan, ready, &run) {
        Ok(wiring) => wiring.run(run),
        Err(error) => {
            run.discard();
            Err(error)
        }
    }
}

fn prepare(plan: &Plan) -> Result<Ready> {
    let key =
        (!plan.records().has_stored_key()).then(|| plan.records().signing_key()).transpose()?;
    // The sandbox names what exists, so this is made before the key beside it is hidden.
    plan.home.make_folder(&plan.home.path().join("runs"))?;
    let surroundings = plan.surroundings();
    let places = Places::new(&surroundings, &plan.policy.files, &LocalHost::default());
    // With these, any agent may save a file directly in the home folder.
    let saves_anywhere = plan.options.ask || !plan.policy.files.allow_files.is_empty();
    let hiding = KeyHiding::judge(&plan.home, &places, plan.agent.filter(|_| !saves_anywhere));
    let proxy = proxy::bind(plan)?;
    let unmeasured = Unmeasured::new(plan, proxy.as_ref())?;
    let telemetry = gemini_telemetry::switch_on(plan, &places);
    let mut launch = launch::describe(plan, &places, hiding, proxy.as_ref());
    launch.env_set.extend(telemetry.iter().flat_map(GeminiTelemetry::variables));
    plan.check.iter().for_each(|check| check.adapt(&mut launch));
    let hidden = hiding::hidden(plan);
    launch.hiding = hidden.clone().map(|hidden| hidden as _);
    let agent = edward_interceptor::start(launch).map_err(launch::failure)?;
    // The kernel takes a while over the agent's filter, so what it does not need comes now.
    let guard = plan.guard(places, &surroundings)?;
    let Options { task, constraint, .. } = &plan.options;
    let here = std::env::current_dir().context("cannot read the current directory")?;
    guard.set_task(task.as_deref().unwrap_or_default(), constraint, &here, &LocalHost::default());
    secrets::Search::start(&plan.workspace).finish_in_background();
    Ok(Ready { agent, key, hiding, hidden, guard, proxy, telemetry, unmeasured })
}

struct Wiring {
    plan: Plan,
    agent: Prepared,
    enforcer: Arc<Enforcer>,
    journal: Arc<Journal>,
    notifier: Arc<Notifier>,
}

impl Wiring {
    fn connect(plan: Plan, ready: Ready, run: &Run) -> Result<Self> {
        let Ready { agent, key, hiding, hidden, guard, proxy, telemetry, unmeasured } = ready;
        let receipts = Receipts::open(run, key.map_or_else(|| plan.records().signing_key(), Ok)?)?;
        let journal = Arc::new(Journal::create(run)?);
        let recorder = Arc::new(Recorder::create(run, limits(&plan.policy.files))?);
        recorder.git.cover(&plan.policy.files.write_roots);
        let meter = Meter::new(plan.prices(), &plan.workspace).with_gemini_telemetry(telemetry);
        plan.policy.rules.warm_up();
        let tree = agent.tree();
        let server = Server::start(&run.folder, move |process| tree.contains(process))
            .context("cannot open the run's control socket")?;

        let agent = agent.prepare().map_err(launch::failure)?;
        terminal::detach();
        for gap in &agent.protection().gaps {
            terminal::warn(&format!("{}; {}", gap.lost, gap.mend));
        }
        let observe = plan.options.observe;
        let RunInfo { name, workspace, command } = run.info.clone();
        let subject = Subject { run_id: run.id.clone(), name, workspace, command };
        let notifier = Arc::new(Notifier::start(subject, plan.webhook.clone()));
        let listener = Arc::clone(&notifier);
        let listener = move |decision: &_, enforced| listener.decision(decision, enforced);
        let reporter = Arc::new(Reporter::new(receipts, observe, listener));
        reporter.record(&launch::opening_decision(&plan, agent.protection(), hiding))?;

        let metered = proxy.as_ref().map(Proxy::upstreams).unwrap_or_default();
        if let Some(proxy) = proxy {
            proxy.start(meter.feed()).context("cannot start the metering proxy")?;
        }
        let has_sandbox = agent.protection().floor;
        let (mode, sandbox) = match (observe, plan.options.ask) {
            (true, _) => (Mode::Observe, Sandbox::Observed),
            (_, ask) => (
                if ask { Mode::Ask } else { Mode::Enforce },
                if has_sandbox { Sandbox::On } else { Sandbox::Off },
            ),
        };
        let engine = Engine::new(plan.policy.rules.clone(), guard, sandbox)
            .with_hidden(hidden.clone())
            .with_hosts(plan.policy.hosts.clone());
        let saved = Arc::clone(&recorder);
        let memory = plan.check.as_ref().map(|check| check.memory(run));
        let memory = Arc::new(memory.unwrap_or_else(|| Memory::of(&plan.home, run)));
        let (earlier, home) = (Arc::clone(&memory), plan.home.clone());
        let host = LocalHost::since(Launch {
            time: SystemTime::now(),
            commit: run.head.clone(),
            originals: Box::new(move |path| saved.open_original(path)),
            recall: Box::new(move |path_at_launch, path| earlier.recall(path_at_launch, path)),
            committers: Box::new(move |git| edward_ledger::git::committers(&home, git)),
            reftable: edward_ledger::git::reftable_references,
            memory: memory.clone(),
            may_ask_remotes: plan.policy.hosts.is_empty(),
        });
        let host = host.with_hiding(hidden.map(|hidden| hidden as _));
        if let Err(cause) = host.reads.watch_stores() {
            terminal::warn(&format!("reads of credentials cannot be followed: inotify: {cause}"));
        }
        let calls = Arc::new(Calls::new(engine, host, recorder, reporter, has_sandbox));
        let parts = Parts {
            run,
            server,
            tree: agent.tree(),
            calls: Arc::clone(&calls),
            journal: Arc::clone(&journal),
            meter,
            notifier: Arc::clone(&notifier),
        };
        let oversight = Oversight::start(plan.oversight_settings(), parts)?;
        let enforcer = Arc::new(Enforcer {
            mode,
            calls,
            oversight,
            memory,
            network: Network::new(plan.enforces_hosts(), metered),
            unmeasured,
            workers: Workers::new(),
            bursts: Arc::default(),
            bounds: crate::policy::bounds(&plan.workspace),
            trust_folder: plan.home.trust_folder(),
            check: plan.check.clone(),
            open_questions: Default::default(),
        });
        Ok(Self { plan, agent, enforcer, journal, notifier })
    }

    fn run(self, run: LiveRun) -> Result<u8> {
        let Self { plan, agent, enforcer, journal, notifier } = self;
        let mut receiver = Receiver::new(Arc::clone(&enforcer), agent.root());
        let remembering = Remembering::start(enforcer.memory.clone(), enforcer.calls.clone())
            .context("cannot start a thread")?;
        let tree = agent.tree();
        let ended = agent.supervise(&mut receiver);
        terminal::tree_ended();
        enforcer.network.finish();
        let last_step = receiver.finish();
        let mut outcome = remembering.finish(|| enforcer.oversight.finish());
        let Calls { host, recorder, .. } = &*enforcer.calls;
        keep_past_exit(&Vec::from_iter(host.inotify().chain(recorder.inotify())));
        let (dropped_commits, finished) = match recorder.git.finish() {
            Ok(dropped) => (dropped, recorder.finish()),
            Err(error) => (Vec::new(), recorder.finish().and(Err(error))),
        };
        let ended = match ended {
            Ok(ended) => ended,
            Err(error) => {
                let _ =
                    enforcer.calls.reporter.close(&summary::failed(&error, last_step), &journal);
                // A command that never started must not become the latest run, which undo takes.
                if error.exit_code() != exit::FAILED {
                    run.discard();
                }
                return Err(launch::failure(error));
            }
        };
        let (reporter, was_asked_to_end) = (&*enforcer.calls.reporter, tree.was_asked_to_end());
        let checked = checks::run(
            &Finished {
                plan: &plan,
                run: &run,
                reporter,
                last_step,
                ended: &ended,
                was_asked_to_end,
            },
            &mut outcome,
        );
        let summary = Summary {
            run_id: &run.id,
            last_step,
            ended,
            outcome,
            dropped_commits,
            checked,
            tally: summary::with_true_losses(enforcer.calls.reporter.tally(), &run),
            observe: plan.options.observe,
            fail_on_block: plan.options.fail_on_block,
        };
        let closed =
            enforcer.calls.reporter.close(&summary.closing_decision(), &journal).and(finished);
        summary.print();
        for warning in notifier.finish(summary.exit_code()) {
            terminal::warn(&warning);
        }
        if let Some(file) = plan.result_file {
            file.write(&summary.result()).context("cannot write the --result file")?;
        }
        match closed {
            // A run that was stopped for this very reason keeps the exit code that says so.
            Err(error) if summary.was_stopped() => terminal::insist(&error.to_string()),
            other => other.context("the run has no closing receipt")?,
        }
        Ok(summary.exit_code())
    }
}

fn limits(files: &FileSettings) -> Limits {
    let bytes = |mebibytes: u64| mebibytes.saturating_mul(1 << 20);
    Limits {
        file_bytes: bytes(files.max_saved_file_mb),
        run_bytes: bytes(files.max_saved_run_mb),
        ..Limits::default()
    }
}
