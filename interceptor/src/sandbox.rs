//! Landlock: the write roots, enforced by the kernel where a checked path could be raced.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, AccessNet, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::error::LaunchError;
use crate::features::{Features, REFER, SIGNAL_SCOPE, TCP, TRUNCATE, UDP};
use crate::options::Launch;
use crate::proc::{self, Fields};
use crate::protection::{FloorChoice, Gap};

/// Hiding a file takes a rule for each of its neighbours, and theirs, up to `/`.
const MOST_NEIGHBOURS: usize = 5_000;

#[derive(Default)]
pub struct Sandbox {
    pub ruleset: Option<RulesetCreated>,
    pub signals_scoped: bool,
    pub hidden: bool,
    pub gaps: Vec<Gap>,
}

/// A file that edward was started with, open for writing: the agent may open it again.
pub struct Inherited {
    path: PathBuf,
    pub device: u64,
    pub inode: u64,
}

pub fn inherited_outputs() -> Vec<Inherited> {
    let inherited = |fd| {
        let path = PathBuf::from(format!("/proc/self/fd/{fd}"));
        // The mode of the link is that of the descriptor.
        if path.symlink_metadata().ok()?.permissions().mode() & 0o200 == 0 {
            return None;
        }
        let flags = Fields::of(proc::own_pid(), &format!("fdinfo/{fd}"))?.number("flags", 8)?;
        let file = path.metadata().ok().filter(|_| flags & libc::O_CLOEXEC as u64 == 0)?;
        Some(Inherited { path, device: file.dev(), inode: file.ino() })
    };
    proc::own_descriptors().into_iter().filter_map(inherited).collect()
}

impl Sandbox {
    pub fn build(
        launch: &Launch,
        features: &Features,
        inherited: &[Inherited],
    ) -> Result<Self, LaunchError> {
        if launch.observe || launch.floor == FloorChoice::Off {
            return Ok(Self::default());
        }
        let mut gaps = Vec::from_iter(features.sandbox_gap());
        if features.landlock_abi >= REFER {
            let readable = readable_without(&launch.hide);
            let roots = launch.write_roots.iter().chain(inherited.iter().map(|file| &file.path));
            match ruleset(features, launch, roots, readable.as_deref()) {
                Ok(ruleset) => {
                    let signals_scoped = features.landlock_abi >= SIGNAL_SCOPE;
                    let hidden = readable.is_some();
                    return Ok(Self { ruleset: Some(ruleset), signals_scoped, hidden, gaps });
                }
                Err(error) => {
                    let lost = format!("Landlock failed ({error}), so the sandbox is off");
                    gaps = vec![Gap::new("floor", lost, "check the write roots")];
                }
            }
        }
        match (launch.floor, gaps.first()) {
            (FloorChoice::Require, Some(gap)) => Err(LaunchError::NoSandbox(gap.lost.clone())),
            _ => Ok(Self { gaps, ..Self::default() }),
        }
    }
}

fn ruleset<'a>(
    features: &Features,
    launch: &Launch,
    roots: impl Iterator<Item = &'a PathBuf>,
    readable: Option<&[PathBuf]>,
) -> Result<RulesetCreated, RulesetError> {
    let (abi, socket_folders) = (features.landlock_abi, &launch.socket_folders);
    let level = if abi >= TRUNCATE { ABI::V3 } else { ABI::V2 };
    let write = AccessFs::from_write(level);
    let mut ruleset = Ruleset::default().handle_access(write)?;
    if readable.is_some() {
        ruleset = ruleset.handle_access(AccessFs::ReadFile)?;
    }
    if abi >= SIGNAL_SCOPE {
        ruleset = ruleset.scope(Scope::Signal)?;
    }
    // edward makes these calls itself. One that reaches the kernel was passed as another kind of
    // socket's, and its descriptor was swapped since.
    if launch.pins_addresses && abi >= TCP {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        if features.pidfd_getfd && abi >= UDP {
            ruleset = ruleset.handle_access(AccessNet::ConnectSendUdp)?;
        }
    }
    let mut ruleset = ruleset.create()?;
    // For a file, the crate leaves out the rights that only a folder can have.
    for root in roots.filter_map(|root| open(root, OFlags::empty())) {
        let added = (&mut ruleset).add_rule(PathBeneath::new(&root, write));
        // Pipes, sockets and memory files take no rule, and need none.
        if let Err(error) = added
            && is_folder(&root)
        {
            return Err(error);
        }
    }
    for folder in socket_folders.iter().filter_map(|path| open(path, OFlags::DIRECTORY)) {
        let access = AccessFs::MakeSock | AccessFs::RemoveFile;
        (&mut ruleset).add_rule(PathBeneath::new(folder, access))?;
    }
    for file in readable.into_iter().flatten().filter_map(|path| open(path, OFlags::NOFOLLOW)) {
        let _ = (&mut ruleset).add_rule(PathBeneath::new(file, AccessFs::ReadFile));
    }
    Ok(ruleset)
}

fn open(path: &Path, flags: OFlags) -> Option<OwnedFd> {
    rustix::fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()
}

fn is_folder(file: &OwnedFd) -> bool {
    rustix::fs::fstat(file).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
}

/// Paths that cover everything but `hidden`, or `None` where nothing can be hidden.
fn readable_without(hidden: &[PathBuf]) -> Option<Vec<PathBuf>> {
    let hidden: Vec<_> = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let folders: BTreeSet<_> = hidden.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let mut readable = Vec::new();
    for folder in &folders {
        for entry in fs::read_dir(folder).ok()? {
            let path = entry.ok()?.path();
            let is_within_hidden = hidden.iter().any(|hidden| path.starts_with(hidden));
            if !folders.contains(path.as_path()) && !is_within_hidden {
                readable.push(path);
            }
            if readable.len() > MOST_NEIGHBOURS {
                return None;
            }
        }
    }
    (!hidden.is_empty()).then_some(readable)
}
