//! Each spelling of a system call, reduced to what it asks for.

use edward_core::{Attribute, FileKind, Pid};
use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW};

use super::sockets::SocketRequest;
use crate::net::{Payload, Sending};
use crate::syscalls::{F_SETOWN_EX, Syscall};

/// How a call names a file.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub folder: i32,
    /// Of the path. Null is an empty one.
    pub address: u64,
    pub follow: bool,
    /// An empty path means `folder` itself.
    pub may_be_empty: bool,
    /// `RESOLVE_IN_ROOT`: `folder` stands for `/`.
    pub is_rooted: bool,
    /// It is to be run, so the name of a symlink that leads to it does not matter.
    pub is_program: bool,
}

impl Name {
    fn at(folder: u64, address: u64) -> Self {
        Self {
            folder: folder as i32,
            address,
            follow: false,
            may_be_empty: false,
            is_rooted: false,
            is_program: false,
        }
    }

    pub fn plain(address: u64) -> Self {
        Self::at(AT_FDCWD as u64, address)
    }

    fn descriptor(fd: u64) -> Self {
        // `AT_FDCWD` is no descriptor here.
        Self { may_be_empty: true, ..Self::at((fd as i32).max(-1) as u64, 0) }
    }

    fn followed(self) -> Self {
        Self { follow: true, ..self }
    }

    fn with_flags(self, flags: u64) -> Self {
        let has = |flag| flags as i32 & flag != 0;
        Self { follow: !has(AT_SYMLINK_NOFOLLOW), may_be_empty: has(AT_EMPTY_PATH), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Exec {
        name: Name,
        argv: u64,
        envp: u64,
    },
    Open {
        name: Name,
        flags: u32,
        mode: u32,
    },
    OpenHow {
        name: Name,
        how: u64,
    },
    Mkdir {
        name: Name,
        mode: u32,
    },
    Mknod {
        name: Name,
        kind: FileKind,
    },
    Symlink {
        name: Name,
        content: u64,
    },
    Socket(SocketRequest),
    Bind {
        number: i32,
        address: u64,
        length: u32,
    },
    Remove {
        name: Name,
        is_folder: bool,
    },
    Rename {
        from: Name,
        to: Name,
        flags: u32,
    },
    Link {
        from: Name,
        to: Name,
    },
    Truncate {
        name: Name,
        length: u64,
    },
    /// Zeroes or shifts what lies from `offset` on.
    Excise {
        name: Name,
        offset: u64,
    },
    Change {
        name: Name,
        change: Change,
    },
    Reach(Reach),
    ChangeView,
    /// It is trapped only to learn which processes need their calls restarted.
    Unjudged,
    /// A seccomp listener of the caller's own. Without a program it is only a probe.
    NewListener {
        has_program: bool,
    },
    Exit(i32),
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Mode(u32),
    /// All ones leaves an id as it is.
    Owner(u32, u32),
    Extended,
}

impl Change {
    pub fn attribute(self) -> Attribute {
        match self {
            Self::Mode(_) => Attribute::Mode,
            Self::Owner(..) => Attribute::Owner,
            Self::Extended => Attribute::Extended,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Reach {
    Task(Pid),
    /// As `kill` takes it: a process, or at zero and below a group or everyone.
    Kill {
        target: i32,
        signal: i32,
    },
    Pidfd {
        fd: i32,
        group_signal: Option<i32>,
    },
    /// `F_SETOWN`: a process, or below zero a group.
    Owner(i32),
    OwnerAt(u64),
}

impl Request {
    pub fn new(syscall: Syscall, [a, b, c, d, e, f]: [u64; 6]) -> Self {
        use Syscall::*;
        const SIGNAL_PROCESS_GROUP: u64 = 4;
        let open = |name, flags: u64, mode: u64| Self::Open {
            name,
            flags: flags as u32,
            mode: mode as u32,
        };
        let mknod = |name, mode: u64| Self::Mknod { name, kind: FileKind::from_mode(mode as u32) };
        let rename = |from, to, flags: u64| Self::Rename { from, to, flags: flags as u32 };
        let chmod = |name, mode: u64| Self::Change { name, change: Change::Mode(mode as u32) };
        let chown = |name, user: u64, group: u64| Self::Change {
            name,
            change: Change::Owner(user as u32, group as u32),
        };
        let xattr = |name| Self::Change { name, change: Change::Extended };
        let task = |id: u64| Self::Reach(Reach::Task(Pid(id as i32)));
        let number = a as i32;
        let send = |payload, flags: u64| {
            let sending = Sending { payload, flags: flags as i32 };
            Self::Socket(SocketRequest::Send { number, sending, name: (e, f as u32) })
        };
        let receive =
            |flags: u64| Self::Socket(SocketRequest::Receive { number, flags: flags as i32 });
        match syscall {
            Execve => Self::Exec { name: Name::plain(a).followed(), argv: b, envp: c },
            Execveat => Self::Exec { name: Name::at(a, b).with_flags(e), argv: c, envp: d },
            Openat => open(Name::at(a, b), c, d),
            Openat2 => Self::OpenHow { name: Name::at(a, b), how: c },
            Unlinkat => {
                Self::Remove { name: Name::at(a, b), is_folder: c as i32 & AT_REMOVEDIR != 0 }
            }
            Renameat => rename(Name::at(a, b), Name::at(c, d), 0),
            Renameat2 => rename(Name::at(a, b), Name::at(c, d), e),
            Linkat => {
                let follow = e as i32 & AT_SYMLINK_FOLLOW != 0;
                Self::Link {
                    from: Name { follow, ..Name::at(a, b).with_flags(e) },
                    to: Name::at(c, d),
                }
            }
            Symlinkat => Self::Symlink { name: Name::at(b, c), content: a },
            Mkdirat => Self::Mkdir { name: Name::at(a, b), mode: c as u32 },
            Mknodat => mknod(Name::at(a, b), c),
            Bind => Self::Bind { number, address: b, length: c as u32 },
            Truncate => Self::Truncate { name: Name::plain(a).followed(), length: b },
            Ftruncate => Self::Truncate { name: Name::descriptor(a), length: b },
            Fallocate => Self::Excise { name: Name::descriptor(a), offset: c },
            Fchmod => chmod(Name::descriptor(a), b),
            Fchmodat => chmod(Name::at(a, b).followed(), c),
            Fchmodat2 => chmod(Name::at(a, b).with_flags(d), c),
            Fchown => chown(Name::descriptor(a), b, c),
            Fchownat => chown(Name::at(a, b).with_flags(e), c, d),
            Setxattr | Removexattr => xattr(Name::plain(a).followed()),
            Lsetxattr | Lremovexattr => xattr(Name::plain(a)),
            Fsetxattr | Fremovexattr | Ioctl => xattr(Name::descriptor(a)),
            Setxattrat | Removexattrat => xattr(Name::at(a, b).with_flags(c)),
            FileSetattr => xattr(Name::at(a, b).with_flags(e)),

            #[cfg(target_arch = "x86_64")]
            Open => open(Name::plain(a), b, c),
            #[cfg(target_arch = "x86_64")]
            Creat => {
                open(Name::plain(a), (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64, b)
            }
            #[cfg(target_arch = "x86_64")]
            Unlink | Rmdir => Self::Remove { name: Name::plain(a), is_folder: syscall == Rmdir },
            #[cfg(target_arch = "x86_64")]
            Rename => rename(Name::plain(a), Name::plain(b), 0),
            #[cfg(target_arch = "x86_64")]
            Link => Self::Link { from: Name::plain(a), to: Name::plain(b) },
            #[cfg(target_arch = "x86_64")]
            Symlink => Self::Symlink { name: Name::plain(b), content: a },
            #[cfg(target_arch = "x86_64")]
            Mkdir => Self::Mkdir { name: Name::plain(a), mode: b as u32 },
            #[cfg(target_arch = "x86_64")]
            Mknod => mknod(Name::plain(a), b),
            #[cfg(target_arch = "x86_64")]
            Chmod => chmod(Name::plain(a).followed(), b),
            #[cfg(target_arch = "x86_64")]
            Chown | Lchown => chown(Name { follow: syscall == Chown, ..Name::plain(a) }, b, c),

            Socket => Self::Socket(SocketRequest::Open {
                family: a as i32,
                kind: b as i32,
                protocol: c as i32,
            }),
            Listen => Self::Socket(SocketRequest::Listen { number }),
            Connect => Self::Socket(SocketRequest::Connect { number, at: b, length: c as u32 }),
            Sendto => send(Payload::Buffer { at: b, length: c }, d),
            Sendmsg => send(Payload::Message { at: b }, c),
            Sendmmsg => send(Payload::Messages { at: b, count: c as u32 }, d),
            Recvfrom => receive(d),
            Recvmsg => receive(c),

            Kill => Self::Reach(Reach::Kill { target: a as i32, signal: b as i32 }),
            Tkill | Tgkill | Sigqueue | Tgsigqueue | WriteMemory | Prlimit => task(a),
            Ptrace if a == libc::PTRACE_TRACEME as u64 => Self::Unjudged,
            Sigaction | TimerCreate => Self::Unjudged,
            Ptrace => task(b),
            PidfdSendSignal => {
                let group_signal = (d & SIGNAL_PROCESS_GROUP != 0).then_some(b as i32);
                Self::Reach(Reach::Pidfd { fd: a as i32, group_signal })
            }
            PidfdGetfd => Self::Reach(Reach::Pidfd { fd: a as i32, group_signal: None }),
            SetOwner if b as u32 == F_SETOWN_EX => Self::Reach(Reach::OwnerAt(c)),
            SetOwner => Self::Reach(Reach::Owner(c as i32)),

            Chroot | PivotRoot | Setns | Mount | Umount | MoveMount | OpenTree | OpenTreeAttr
            | Fsmount => Self::ChangeView,
            NewListener => Self::NewListener { has_program: c != 0 },
            ExitGroup => Self::Exit(a as i32),
        }
    }
}
