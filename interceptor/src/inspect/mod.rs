//! From a stopped system call to what it would do.

mod found;
mod hiding;
mod inspection;
mod links;
mod naming;
mod reach;
mod request;
mod resolve;
mod sockets;
mod stat;
mod walk;

use edward_core::net::Peer;
use std::os::unix::ffi::OsStrExt;

use edward_core::{Attribute, Exec, FileFacts, FileKind, Operation, Pid, Target, WriteMode};
use rustix::fs::{OFlags, RenameFlags};
use rustix::io::Errno;

use self::found::{Found, Standing};
pub use self::hiding::Hider;
pub use self::inspection::Inspection;
use self::reach::ReachInspector;
use self::request::{Change, Name, Request};
use self::resolve::Resolver;
pub use self::sockets::Sockets;
use crate::call::SyscallArgs;
use crate::memory::{Memory, Pages};
use crate::miss::{Miss, fails_if, only_if};
use crate::sandbox::Inherited;
use crate::sys::seccomp::Stopped;
use crate::syscalls::Syscall;
use crate::tree::Tree;

const NO_LISTENER: &str = "edward: refused a seccomp listener inside the run (EBUSY): it could \
    answer calls before edward sees them. Turn off this program's own seccomp-notify sandbox, or \
    start it outside the run.";

/// What was read for the last exec, to compare with what then runs.
pub struct ExecSpelling<'a> {
    pub path: &'a [u8],
    pub facts: Option<FileFacts>,
}

pub struct Inspector {
    pub hider: Option<Hider>,
    reach: ReachInspector,
    resolver: Resolver,
    sockets: Sockets,
    inherited: Vec<Inherited>,
    /// The path that was read last.
    path: Vec<u8>,
    program: Option<FileFacts>,
    /// The thread and the path of the last event, if that made a file.
    created: (Option<Pid>, Vec<u8>),
}

impl Inspector {
    pub fn new(
        tree: Tree,
        inherited: Vec<Inherited>,
        signals_need_no_help: bool,
        sockets: Sockets,
    ) -> rustix::io::Result<Self> {
        let resolver = Resolver::new()?;
        Ok(Self {
            reach: ReachInspector { tree, signals_need_no_help },
            resolver,
            sockets,
            inherited,
            hider: None,
            path: Vec::new(),
            program: None,
            created: Default::default(),
        })
    }

    pub fn inspect(&mut self, stopped: &Stopped) -> Inspection {
        // An unguarded call stops only if the agent's own filter asks for a tracer. Without edward
        // it would have none, and the kernel would return ENOSYS.
        let Some(syscall) = Syscall::from_number(stopped.number) else {
            return Inspection::Answered(Err(Errno::NOSYS));
        };
        match self.judge(stopped.thread, Request::new(syscall, stopped.args)) {
            Ok(finding) => self.unless_part_of_creation(stopped.thread, finding),
            Err(Miss::Moot) => Inspection::Nothing,
            Err(Miss::Fails(error)) => Inspection::Answered(Err(error)),
            Err(Miss::Unreadable) => Inspection::Event(Operation::Unreadable, SyscallArgs::None),
            Err(Miss::Starved(error)) => Inspection::Refused(
                Errno::PERM,
                format!("edward: refused a call that it could not inspect: {error}"),
            ),
        }
    }

    /// To set the mode or the owner of a file that one has just made is part of making it.
    fn unless_part_of_creation(&mut self, caller: Pid, finding: Inspection) -> Inspection {
        let Inspection::Event(operation, _) = &finding else { return finding };
        let (creator, path) = &mut self.created;
        match operation {
            Operation::SetAttribute { target, attribute: Attribute::Mode | Attribute::Owner }
                if *creator == Some(caller)
                    && target.path.as_os_str().as_bytes() == path
                    && target.facts.is_some_and(|facts| facts.links == 1) =>
            {
                return Inspection::Nothing;
            }
            Operation::Create { target, kind: FileKind::File } => {
                *creator = Some(caller);
                target.path.as_os_str().as_bytes().clone_into(path);
            }
            _ => *creator = None,
        }
        finding
    }

    pub fn last_exec(&self) -> ExecSpelling<'_> {
        ExecSpelling { path: &self.path, facts: self.program }
    }

    fn judge(&mut self, caller: Pid, request: Request) -> Result<Inspection, Miss> {
        match request {
            Request::Exec { name, argv, envp } => self.exec(caller, name, argv, envp),
            Request::Open { name, flags, mode } => {
                match self.open_hiding(caller, name, flags, mode, 0) {
                    Some(inspection) => Ok(inspection),
                    None => self.open(caller, name, flags, mode),
                }
            }
            Request::OpenHow { name, how } => {
                let how = Memory(caller).array::<24>(how)?;
                let field = |index: usize| u64::from_ne_bytes(how.as_chunks().0[index]);
                let name = Name { is_rooted: field(2) & libc::RESOLVE_IN_ROOT != 0, ..name };
                let (flags, mode) = (field(0) as u32, field(1) as u32);
                match self.open_hiding(caller, name, flags, mode, field(2)) {
                    Some(inspection) => Ok(inspection),
                    None => self.open(caller, name, flags, mode),
                }
            }
            Request::Mkdir { name, mode } => {
                create(self.entry(caller, name)?, FileKind::Directory, SyscallArgs::Mkdir { mode })
            }
            Request::Mknod { name, kind } => {
                create(self.entry(caller, name)?, kind, SyscallArgs::None)
            }
            Request::Symlink { name, content: address } => {
                let mut content = Vec::new();
                Memory(caller).path(address, &mut content)?;
                create(
                    self.entry(caller, name)?,
                    FileKind::Symlink,
                    SyscallArgs::Symlink { content },
                )
            }
            Request::Socket(request) => self.socket_call(caller, request),
            Request::Bind { number, address, length } => {
                self.bind(caller, number, address, length as usize)
            }
            Request::Remove { name, is_folder } => {
                let target = self.entry(caller, name)?;
                existing(&target)?;
                only_if(target.is(FileKind::Directory) == is_folder)?;
                if is_folder {
                    resolve::require_empty(&target.path)?;
                    self.resolver.forget_folders();
                }
                event(Operation::Remove { target })
            }
            Request::Rename { from, to, flags } => self.rename(caller, from, to, flags),
            Request::Link { from, to } => {
                let found = self.find(caller, from)?;
                only_if(found.standing != Standing::Private)?;
                existing(&found.target)?;
                let to = self.second_entry(caller, (from, &found.target), to)?;
                let from = found.target;
                fails_if(to.facts.is_some(), Errno::EXIST)?;
                only_if(!from.is(FileKind::Directory))?;
                event(Operation::Link { from, to })
            }
            Request::Truncate { name, length } => {
                let target = self.written(caller, name)?;
                only_if(existing(&target)?.kind == FileKind::File)?;
                let args = if name.address == 0 {
                    SyscallArgs::None
                } else {
                    SyscallArgs::Truncate { length }
                };
                Ok(Inspection::Event(
                    Operation::Write { target, mode: WriteMode::Truncate(length) },
                    args,
                ))
            }
            Request::Excise { name, offset } => {
                let target = self.written(caller, name)?;
                only_if(
                    target.facts.is_some_and(|it| it.kind != FileKind::File || offset < it.size),
                )?;
                event(Operation::Write { target, mode: WriteMode::Truncate(offset) })
            }
            Request::Change { name, change } => self.change(caller, name, change),
            Request::Reach(reach) => self.reach.inspect(caller, reach),
            Request::Unjudged => Ok(Inspection::Nothing),
            Request::ChangeView => {
                self.resolver.expect_other_views();
                Ok(Inspection::Nothing)
            }
            Request::NewListener { has_program: false } => Err(Miss::Fails(Errno::BUSY)),
            Request::NewListener { .. } => Ok(Inspection::Refused(Errno::BUSY, NO_LISTENER.into())),
            Request::Exit(code) => Ok(Inspection::Exits(code)),
        }
    }

    fn find(&mut self, caller: Pid, name: Name) -> Result<Found, Miss> {
        Memory(caller).path(name.address, &mut self.path)?;
        self.find_at_path(caller, name)
    }

    fn find_at_path(&mut self, caller: Pid, name: Name) -> Result<Found, Miss> {
        // With a trailing slash, the last symlink is followed whatever the flags say.
        let follow = name.follow || self.path.ends_with(b"/");
        self.resolver.resolve(caller, Name { follow, ..name }, &self.path)
    }

    /// A name in a folder, to make, remove or rename.
    fn entry(&mut self, caller: Pid, name: Name) -> Result<Target, Miss> {
        Memory(caller).path(name.address, &mut self.path)?;
        self.entry_at_path(caller, name)
    }

    /// As [`Self::entry`], for the name after `first`. The two are often spelled with one folder.
    fn second_entry(
        &mut self,
        caller: Pid,
        first: (Name, &Target),
        name: Name,
    ) -> Result<Target, Miss> {
        let first_path = self.path.clone();
        Memory(caller).path(name.address, &mut self.path)?;
        let beside = (in_folder(&first_path).zip(in_folder(&self.path)))
            .filter(|(one, other)| {
                one.0 == other.0 && first.0.folder == name.folder && !first.0.follow
            })
            .and_then(|(_, (_, entry))| self.resolver.beside(caller, &first.1.path, entry));
        beside.map_or_else(|| self.entry_at_path(caller, name), Found::named)
    }

    fn entry_at_path(&mut self, caller: Pid, name: Name) -> Result<Target, Miss> {
        let last = self.path.rsplit(|&byte| byte == b'/').find(|part| !part.is_empty());
        only_if(!matches!(last, None | Some(b"." | b"..")))?;
        self.resolver.resolve(caller, name, &self.path)?.named()
    }

    /// A file to write. One that edward was started with, reached by its descriptor, is output.
    fn written(&mut self, caller: Pid, name: Name) -> Result<Target, Miss> {
        let found = self.find(caller, name)?;
        if let Some(facts) = found.target.facts.filter(|_| found.by_descriptor) {
            let is_it =
                |file: &Inherited| (file.device, file.inode) == (facts.id.device, facts.id.inode);
            only_if(!self.inherited.iter().any(is_it))?;
        }
        found.named()
    }

    fn exec(&mut self, caller: Pid, name: Name, argv: u64, envp: u64) -> Result<Inspection, Miss> {
        let mut pages = Pages::new(Memory(caller));
        pages.path(name.address, &mut self.path)?;
        // A program with no name on this file system still has arguments to judge.
        let program = self.find_at_path(caller, Name { is_program: true, ..name })?.target;
        let facts = existing(&program)?;
        only_if(facts.kind == FileKind::File && facts.mode & 0o111 != 0)?;
        self.program = program.facts;
        let argv = pages.argv(argv)?;
        // An exec whose environment cannot be read fails.
        let environment = pages.strings(envp).unwrap_or_default();
        let cwd = self.resolver.working_directory(caller)?;
        let exec = Exec { program: program.path, argv, cwd };
        Ok(Inspection::Event(Operation::Exec(exec), SyscallArgs::Exec { environment }))
    }

    fn open(&mut self, caller: Pid, name: Name, flags: u32, mode: u32) -> Result<Inspection, Miss> {
        let flags = OFlags::from_bits_retain(flags);
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC);
        let creates = flags.contains(OFlags::CREATE);
        // `O_TMPFILE` holds the bit of `O_DIRECTORY`. Its file gets a name only by a link.
        only_if((writes || creates) && !flags.intersects(OFlags::PATH | OFlags::DIRECTORY))?;
        let is_exclusive = creates && flags.contains(OFlags::EXCL);
        let follow = !is_exclusive && !flags.contains(OFlags::NOFOLLOW);
        let target = self.written(caller, Name { follow, ..name })?;
        let args = SyscallArgs::Open { flags, mode };
        let Some(facts) = target.facts else {
            fails_if(!creates, Errno::NOENT)?;
            only_if(!self.path.ends_with(b"/"))?;
            return create(target, FileKind::File, args);
        };
        let opens =
            !matches!(facts.kind, FileKind::Directory | FileKind::Symlink | FileKind::Socket);
        fails_if(is_exclusive && !self.path.ends_with(b"/"), Errno::EXIST)?;
        only_if(writes && opens && !is_exclusive)?;
        if let Some(reach) = self.reach.through_proc(&target.path) {
            return Ok(reach);
        }
        let mode = match (flags.contains(OFlags::TRUNC), flags.contains(OFlags::APPEND)) {
            (true, _) => WriteMode::Truncate(0),
            (_, true) if flags.contains(OFlags::RDWR) => WriteMode::ReadAppend,
            (_, true) => WriteMode::Append,
            _ => WriteMode::InPlace,
        };
        Ok(Inspection::Event(Operation::Write { target, mode }, args))
    }

    fn bind(
        &mut self,
        caller: Pid,
        number: i32,
        address: u64,
        length: usize,
    ) -> Result<Inspection, Miss> {
        let mut socket = [0; size_of::<libc::sockaddr_un>()];
        // Some programs give the size of `sockaddr_storage` for a port.
        let length = length.min(socket.len());
        only_if(length >= 3)?;
        // Most binds are of ports, which are not guarded, so an unreadable one is let through.
        Memory(caller).read(address, &mut socket[..length]).map_err(|miss| match miss {
            Miss::Starved(_) => miss,
            _ => Miss::Moot,
        })?;
        self.note_bind(caller, number, &socket[..length]);
        let [low, high, path @ ..] = socket;
        only_if(u16::from_ne_bytes([low, high]) == libc::AF_UNIX as u16)?;
        self.path.clear();
        self.path.extend(path.iter().take_while(|&&byte| byte != 0));
        let target = self.entry_at_path(caller, Name::plain(address))?;
        fails_if(target.facts.is_some(), Errno::ADDRINUSE)?;
        self.sockets.bound_unix(caller, Peer::Unix(target.path.clone()));
        create(target, FileKind::Socket, SyscallArgs::None)
    }

    fn rename(
        &mut self,
        caller: Pid,
        from: Name,
        to: Name,
        flags: u32,
    ) -> Result<Inspection, Miss> {
        let flags = RenameFlags::from_bits_retain(flags);
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        let first = self.entry(caller, from)?;
        let (to, from) = (self.second_entry(caller, (from, &first), to)?, first);
        let moved = existing(&from)?;
        let is_folder = moved.kind == FileKind::Directory;
        only_if(!is_folder || !to.path.starts_with(&from.path))?;
        if is_folder || to.is(FileKind::Directory) {
            self.resolver.forget_folders();
        }
        match to.facts {
            None => fails_if(exchange, Errno::NOENT)?,
            Some(replaced) if replaced.id == moved.id => return Err(Miss::Moot),
            Some(_) if exchange => {}
            Some(replaced) => {
                let keeps = flags.contains(RenameFlags::NOREPLACE);
                let passes = !keeps && to.is(FileKind::Directory) == is_folder;
                // Between file systems the kernel's own error comes first, and `mv` acts on it.
                let is_near = replaced.id.device == moved.id.device;
                fails_if(keeps && is_near, Errno::EXIST)?;
                only_if(passes)?;
                if is_folder {
                    resolve::require_empty(&to.path)
                        .map_err(|miss| if is_near { miss } else { Miss::Moot })?;
                }
            }
        }
        Ok(Inspection::Event(
            Operation::Rename { from, to, exchange },
            SyscallArgs::Rename { flags },
        ))
    }

    fn change(&mut self, caller: Pid, name: Name, change: Change) -> Result<Inspection, Miss> {
        let found = if name.address == 0 && name.may_be_empty {
            // One look tells what `unless_part_of_creation` would need two for.
            if !matches!(change, Change::Extended) && self.created.0 == Some(caller) {
                only_if(!self.resolver.leads_to(caller, name.folder, &self.created.1)?)?;
            }
            // Archivers set the mode and owner that a file already has. Checking that first saves
            // resolving its path.
            let now = self.resolver.stat_descriptor(caller, name.folder)?;
            let (mode, keeps) = (u32::from(now.stx_mode), |new, old| new == u32::MAX || new == old);
            only_if(match change {
                Change::Mode(new) => (new ^ mode) & 0o7777 != 0,
                Change::Owner(user, group) => {
                    !keeps(user, now.stx_uid) || !keeps(group, now.stx_gid) || mode & 0o6000 != 0
                }
                Change::Extended => true,
            })?;
            self.resolver.name_descriptor(caller, name, &now)?
        } else {
            self.find(caller, name)?
        };
        let target = found.named()?;
        let mode = existing(&target)?.mode;
        only_if(!matches!(change, Change::Mode(new) if new & 0o7777 == mode))?;
        event(Operation::SetAttribute { target, attribute: change.attribute() })
    }
}

/// The folder's part of a path and the name after it, where that is a plain name.
fn in_folder(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let start = path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    Some(path.split_at(start)).filter(|(_, name)| !matches!(*name, b"" | b"." | b".."))
}

fn event(operation: Operation) -> Result<Inspection, Miss> {
    Ok(Inspection::Event(operation, SyscallArgs::None))
}

fn existing(target: &Target) -> Result<FileFacts, Miss> {
    target.facts.ok_or(Miss::Fails(Errno::NOENT))
}

fn create(target: Target, kind: FileKind, args: SyscallArgs) -> Result<Inspection, Miss> {
    fails_if(target.facts.is_some(), Errno::EXIST)?;
    Ok(Inspection::Event(Operation::Create { target, kind }, args))
}
