//! From a command line to a supervised tree.

mod agent;
mod family;
mod forwarder;
mod handshake;
mod helpers;

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::marker::PhantomData;
use std::os::fd::AsFd;

use edward_core::{ExitStatus, Pid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::agent::{Agent, Command};
use self::family::Family;
use self::forwarder::SignalForwarder;
use self::handshake::Interception;
use crate::channel::{Channel, Kind};
use crate::dispatch::Dispatcher;
use crate::error::{LaunchError, cannot};
use crate::features::{self, Features};
use crate::filter::Shape;
use crate::handler::Handler;
use crate::inspect::{Hider, Inspector, Sockets};
use crate::lineage::Lineage;
use crate::options::Launch;
use crate::progress::Progress;
use crate::protection::{Backend, FloorChoice, Gap, KernelCaps, Protection};
use crate::sandbox::{self, Inherited, Sandbox};
use crate::sys::process::OnlyThread;
use crate::sys::{signal, startup};
use crate::tree::Tree;
use crate::{notify, proc, ptrace};

/// Half of the limit goes to watching processes, and the supervisor's threads share the rest.
const MIN_FREE_DESCRIPTORS: u64 = 96;

#[derive(Clone, Debug)]
pub struct Ended {
    pub status: ExitStatus,
    /// What was still running when the agent exited, and has been ended.
    pub leftovers: Vec<(Pid, String)>,
    /// The handler refused the launched command itself.
    pub launch_refused: bool,
}

/// An agent that is confined, and waits to exec. Dropping it ends the agent.
pub struct Prepared {
    name: OsString,
    protection: Protection,
    root: Pid,
    family: Family,
    interception: Interception,
    inspector: Inspector,
    caps: KernelCaps,
    shape: Shape,
    /// Only the thread that seized a process can trace it.
    _stays_on_its_thread: PhantomData<*const ()>,
}

/// An agent that is confining itself, which leaves the supervisor time for other work. Dropping it
/// ends the agent.
pub struct Starting {
    launch: Launch,
    features: Features,
    inherited: Vec<Inherited>,
    sandbox: Sandbox,
    has_sandbox: bool,
    shape: Shape,
    family: Family,
}

/// Must come before the process has a second thread. From here on, the signals that are passed on
/// to the agent are blocked in the supervisor.
pub fn start(launch: Launch) -> Result<Starting, LaunchError> {
    fork_agent(launch).map_err(with_cause)
}

/// gVisor fails the set-up at a different point in each release, and says nothing of itself.
fn with_cause(error: LaunchError) -> LaunchError {
    use LaunchError::*;
    match error {
        NoListener(_) | NoTracer(_) | NoBackend { .. } | Masked(_) | ReaperLost | System(..)
            if features::is_gvisor() =>
        {
            GVisor(Box::new(error))
        }
        _ => error,
    }
}

fn check_descriptors() -> Result<(), LaunchError> {
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    match limit.saturating_sub(proc::own_descriptors().len() as u64) {
        MIN_FREE_DESCRIPTORS.. => Ok(()),
        free => Err(LaunchError::FewDescriptors { free, needed: MIN_FREE_DESCRIPTORS }),
    }
}

fn fork_agent(launch: Launch) -> Result<Starting, LaunchError> {
    if !proc::is_usable() {
        return Err(LaunchError::NoProc);
    }
    check_descriptors()?;
    let features = features::probe();
    if features.nested {
        return Err(LaunchError::Nested);
    }
    let threads = || cannot("launch")(io::Error::other("the supervisor already has threads"));
    let only_thread = OnlyThread::check().ok_or_else(threads)?;
    let command = Command::new(&launch)?;
    launch.env_remove.iter().for_each(|name| startup::conceal_variable(&only_thread, name));
    let inherited = sandbox::inherited_outputs();
    let mut sandbox = Sandbox::build(&launch, &features, &inherited)?;
    let has_sandbox = sandbox.ruleset.is_some();

    let shape = Shape {
        backend: Backend::Notify,
        observe: launch.observe,
        hides: launch.hiding.is_some(),
        has_sandbox,
        signals_scoped: sandbox.signals_scoped,
        kernel_keeps_exit_status: features.exit_status,
        restarts_calls: !features.restart_before_receive && features.ptrace,
        pins_addresses: launch.pins_addresses,
        pass: RandomState::new().hash_one(()),
    };
    let agent = Agent {
        command,
        sandbox: sandbox.ruleset.take(),
        shape,
        features: &features,
        signal_mask: forwarder::blocked_signals().block(),
        ignores_children: signal::set_ignored(libc::SIGCHLD, false),
    };
    let family = Family::fork(&only_thread, agent).map_err(cannot("start the agent's process"))?;
    harden();
    handshake::open(launch.backend, &features, &family.agent);
    Ok(Starting { launch, features, inherited, sandbox, has_sandbox, shape, family })
}

impl Starting {
    pub fn tree(&self) -> Tree {
        self.family.tree.clone()
    }

    /// Waits until the agent is confined.
    pub fn prepare(self) -> Result<Prepared, LaunchError> {
        self.confine().map_err(with_cause)
    }

    fn confine(self) -> Result<Prepared, LaunchError> {
        let Self { launch, features, inherited, mut sandbox, mut has_sandbox, shape, family } =
            self;
        let (root, sandbox_error) = handshake::meet(&family.agent)?;
        if let Some(error) = sandbox_error {
            let lost = format!("Landlock could not be applied ({error}), so the sandbox is off");
            if launch.floor == FloorChoice::Require {
                return Err(LaunchError::NoSandbox(lost));
            }
            let gap = Gap::new("floor", lost, "start edward under fewer Landlock layers");
            (sandbox, has_sandbox) = (Sandbox { gaps: vec![gap], ..Sandbox::default() }, false);
        }
        let (interception, fallback) =
            handshake::intercept(launch.backend, &features, root, &family.agent)?;
        let backend = match &interception {
            Interception::Notify(listener) => {
                family.reaper.send_with(Kind::Hold, 0, Some(listener.as_fd()));
                Backend::Notify
            }
            Interception::Ptrace(_) => Backend::Ptrace,
        };
        // Wait until the reaper has left the process group, where a SIGKILL would reach it.
        family
            .reaper
            .receive()
            .filter(|ready| ready.kind == Kind::Born)
            .ok_or(LaunchError::ReaperLost)?;
        let gaps = fallback.into_iter().chain(sandbox.gaps).chain(features.backend_gaps(backend));
        let signals_need_no_help = sandbox.signals_scoped || launch.observe;
        let bars_tcp = has_sandbox && features.landlock_abi >= features::TCP;
        let gaps =
            gaps.chain(features.host_gaps(bars_tcp).into_iter().filter(|_| launch.pins_addresses));
        let sockets = Sockets::new(launch.pins_addresses, features.pidfd_getfd, bars_tcp);
        let inspector =
            Inspector::new(family.tree.clone(), inherited, signals_need_no_help, sockets);
        let hider = launch.hiding.clone().map(|hiding| Hider { hiding, observe: launch.observe });
        let mut inspector = inspector.map_err(cannot("open /proc"))?;
        inspector.hider = hider;
        Ok(Prepared {
            name: launch.argv.into_iter().next().unwrap_or_default(),
            protection: Protection {
                backend,
                floor: has_sandbox,
                landlock_abi: features.landlock_abi,
                hidden: sandbox.hidden,
                gaps: gaps.collect(),
            },
            root,
            inspector,
            family,
            interception,
            caps: KernelCaps {
                has_sandbox,
                copies_descriptors: features.pidfd_getfd,
                holds_through_signals: features.wait_killable || backend == Backend::Ptrace,
            },
            shape: Shape { backend, signals_scoped: sandbox.signals_scoped, ..shape },
            _stays_on_its_thread: PhantomData,
        })
    }
}

/// Changes to the supervisor that come after the fork, so that the agent does not inherit them.
fn harden() {
    let _ = nix::sys::prctl::set_dumpable(false);
    // If the reaper is killed, its descendants are reparented to the supervisor.
    let _ = nix::sys::prctl::set_child_subreaper(true);
    // Each live process takes a descriptor.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
}

impl Prepared {
    pub fn protection(&self) -> &Protection {
        &self.protection
    }

    pub fn root(&self) -> Pid {
        self.root
    }

    pub fn tree(&self) -> Tree {
        self.family.tree.clone()
    }

    /// Runs the agent until the tree is empty. Its own exec is the first event.
    pub fn supervise(self, handler: &mut dyn Handler) -> Result<Ended, LaunchError> {
        let Self { name, root, family, interception, inspector, caps, shape, .. } = self;
        let progress = Progress::new().map_err(cannot("make an eventfd"))?;
        let forwarder = SignalForwarder::new(root, &family, &progress);
        let forwarder = forwarder.map_err(cannot("receive signals"))?;
        let lineage = match &interception {
            Interception::Notify(_) => {
                Lineage::watching(&family.tree, root, shape.kernel_keeps_exit_status)
            }
            Interception::Ptrace(_) => Lineage::told(&family.tree, root),
        };
        let lineage = lineage.map_err(cannot("watch processes"))?;
        let mut dispatcher =
            Dispatcher { handler, inspector, lineage, caps, group_signals: Default::default() };

        let outcome = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("signals".into());
            let thread = thread.spawn_scoped(scope, || forwarder.run());
            let thread = thread.map_err(cannot("start a thread"))?;
            // Should the handler panic, this ends the tree, and with it the signal forwarder.
            let _end_of_tree = HangUp(&family.reaper);
            family.agent.send(Kind::Go, 0);
            match interception {
                Interception::Notify(listener) => {
                    notify::serve(listener, &mut dispatcher, &progress, shape, &family.tree)
                }
                Interception::Ptrace(stops) => {
                    ptrace::serve(&stops, &mut dispatcher, &progress, &family.tree)
                }
            }?;
            thread.join().map_err(|panic| std::panic::resume_unwind(panic))
        })?;
        let Some((status, leftovers)) = outcome else {
            helpers::kill_descendants();
            return Err(LaunchError::ReaperLost);
        };
        dispatcher.lineage.finish(status, dispatcher.handler);
        match family.agent.receive().map(|failure| failure.value) {
            None => Ok(Ended { status, leftovers, launch_refused: false }),
            Some(libc::EPERM) => {
                Ok(Ended { status: ExitStatus::Code(126), leftovers, launch_refused: true })
            }
            Some(libc::ENOENT) => Err(LaunchError::NoInterpreter(name)),
            Some(errno) => {
                Err(LaunchError::NotExecutable(name, io::Error::from_raw_os_error(errno)))
            }
        }
    }
}

struct HangUp<'a>(&'a Channel);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        self.0.hang_up();
    }
}
