//! From a command line to a supervised tree.

mod agent;
pub mod channel;
mod family;
mod handshake;
mod helpers;

use std::ffi::OsString;
use std::io;
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::path::PathBuf;

use edward_core::{ExitStatus, Pid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::agent::{Agent, Command};
use self::channel::{Channel, Kind};
pub use self::family::Family;
use self::handshake::Interception;
pub use self::helpers::KEEPER_NAME;
use crate::attendant::{self, Attendant, Progress};
use crate::call::Powers;
use crate::dispatch::Dispatcher;
use crate::error::{LaunchError, cannot};
use crate::features::{self, Features};
use crate::filter::Shape;
use crate::floor::{self, Floor, Inherited};
use crate::inspect::Inspector;
use crate::lineage::Lineage;
use crate::protection::{Backend, BackendChoice, FloorChoice, Gap, Protection};
use crate::sys::process::OnlyThread;
use crate::sys::{signal, startup};
use crate::tree::Tree;
use crate::{Handler, notify, proc, ptrace};

/// Half of the limit goes to watching processes, and the supervisor's threads share the rest.
const MIN_FREE_DESCRIPTORS: u64 = 96;

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub argv: Vec<OsString>,
    pub env_set: Vec<(OsString, OsString)>,
    /// These are also wiped from the supervisor's `/proc/PID/environ`.
    pub env_remove: Vec<OsString>,
    pub backend: BackendChoice,
    pub floor: FloorChoice,
    /// Files or folders. Missing ones are skipped.
    pub write_roots: Vec<PathBuf>,
    /// To make unreadable. What is later made in a folder on the way to one is unreadable too.
    pub hide: Vec<PathBuf>,
    /// No floor, and nothing is refused that the handler does not refuse.
    pub observe: bool,
}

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
    powers: Powers,
    kernel_keeps_exit_status: bool,
    /// Only the thread that seized a process can trace it.
    _stays_on_its_thread: PhantomData<*const ()>,
}

/// An agent that is confining itself, which leaves the supervisor time for other work. Dropping it
/// ends the agent.
pub struct Starting {
    launch: Launch,
    features: Features,
    inherited: Vec<Inherited>,
    floor: Floor,
    has_floor: bool,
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
        NoListener(_) | NoTracer(_) | NoBackend { .. } | Masked(_) | KeeperLost | System(..)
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
    let inherited = floor::inherited_outputs();
    let mut floor = Floor::build(&launch, &features, &inherited)?;
    let has_floor = floor.ruleset.is_some();

    let agent = Agent {
        command,
        floor: floor.ruleset.take(),
        shape: Shape {
            backend: Backend::Notify,
            observe: launch.observe,
            signals_scoped: floor.signals_scoped,
            kernel_keeps_exit_status: features.exit_status,
        },
        features: &features,
        signal_mask: attendant::blocked_signals().block(),
        ignores_children: signal::set_ignored(libc::SIGCHLD, false),
    };
    let family = Family::fork(&only_thread, agent).map_err(cannot("start the agent's process"))?;
    harden();
    handshake::open(launch.backend, &features, &family.agent);
    Ok(Starting { launch, features, inherited, floor, has_floor, family })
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
        let Self { launch, features, inherited, mut floor, mut has_floor, family } = self;
        let (root, floor_error) = handshake::meet(&family.agent)?;
        if let Some(error) = floor_error {
            let lost = format!("Landlock could not be applied ({error}), so the floor is off");
            if launch.floor == FloorChoice::Require {
                return Err(LaunchError::NoFloor(lost));
            }
            let gap = Gap::new("floor", lost, "start edward under fewer Landlock layers");
            (floor, has_floor) = (Floor { gaps: vec![gap], ..Floor::default() }, false);
        }
        let (interception, fallback) =
            handshake::intercept(launch.backend, &features, root, &family.agent)?;
        let backend = match &interception {
            Interception::Notify(listener) => {
                family.keeper.send_with(Kind::Hold, 0, Some(listener.as_fd()));
                Backend::Notify
            }
            Interception::Ptrace(_) => Backend::Ptrace,
        };
        // Until then, a SIGKILL to the process group would take the keeper along.
        family
            .keeper
            .receive()
            .filter(|ready| ready.kind == Kind::Born)
            .ok_or(LaunchError::KeeperLost)?;
        let gaps = fallback.into_iter().chain(floor.gaps).chain(features.backend_gaps(backend));
        let signals_need_no_help = floor.signals_scoped || launch.observe;
        let inspector = Inspector::new(family.tree.clone(), inherited, signals_need_no_help);
        Ok(Prepared {
            name: launch.argv.into_iter().next().unwrap_or_default(),
            protection: Protection {
                backend,
                floor: has_floor,
                landlock_abi: features.landlock_abi,
                hidden: floor.hidden,
                gaps: gaps.collect(),
            },
            root,
            inspector: inspector.map_err(cannot("open /proc"))?,
            family,
            interception,
            powers: Powers {
                has_floor,
                copies_descriptors: features.pidfd_getfd,
                holds_through_signals: features.wait_killable || backend == Backend::Ptrace,
                may_fail_unreceived: backend == Backend::Notify && !features.restart_before_receive,
            },
            kernel_keeps_exit_status: features.exit_status,
            _stays_on_its_thread: PhantomData,
        })
    }
}

/// What the agent must not inherit.
fn harden() {
    let _ = nix::sys::prctl::set_dumpable(false);
    // If the keeper is killed, the tree comes here.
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
        let Self { name, root, family, interception, inspector, powers, .. } = self;
        let progress = Progress::new().map_err(cannot("make an eventfd"))?;
        let attendant = Attendant::new(root, &family, &progress);
        let attendant = attendant.map_err(cannot("receive signals"))?;
        let lineage = match &interception {
            Interception::Notify(_) => {
                Lineage::watching(&family.tree, root, self.kernel_keeps_exit_status)
            }
            Interception::Ptrace(_) => Lineage::told(&family.tree, root),
        };
        let lineage = lineage.map_err(cannot("watch processes"))?;
        let mut dispatcher =
            Dispatcher { handler, inspector, lineage, powers, group_signals: Default::default() };

        let attended = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("attendant".into());
            let thread = thread.spawn_scoped(scope, || attendant.attend());
            let thread = thread.map_err(cannot("start a thread"))?;
            // Should the handler panic, this ends the tree, and with it the attendant.
            let _end_of_tree = HangUp(&family.keeper);
            family.agent.send(Kind::Go, 0);
            match interception {
                Interception::Notify(listener) => {
                    notify::serve(listener, &mut dispatcher, &progress)
                }
                Interception::Ptrace(stops) => {
                    ptrace::serve(&stops, &mut dispatcher, &progress, &family.tree)
                }
            }?;
            thread.join().map_err(|panic| std::panic::resume_unwind(panic))
        })?;
        let Some((status, leftovers)) = attended else {
            helpers::kill_descendants();
            return Err(LaunchError::KeeperLost);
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
