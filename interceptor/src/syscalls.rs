//! The guarded system calls: when each leaves the kernel, and what its arguments mean.

use libc::c_long;

/// Newer than libc's tables. From 424 up, every architecture has the same numbers.
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;
pub const F_SETOWN_EX: u32 = 15;

const WRITE_FLAGS: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
const DESTRUCTIVE_MODES: u32 = (libc::FALLOC_FL_PUNCH_HOLE
    | libc::FALLOC_FL_COLLAPSE_RANGE
    | libc::FALLOC_FL_ZERO_RANGE
    | libc::FALLOC_FL_INSERT_RANGE
    | FALLOC_FL_WRITE_ZEROES) as u32;
const FALLOC_FL_WRITE_ZEROES: i32 = 0x80;

const NEW_LISTENER: u32 = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;

/// The ioctls that change a file or folder through a read-only descriptor, which Landlock does not
/// cover. Their numbers are the same on x86-64 and aarch64.
const CHANGING_IOCTLS: &[u32] = &[
    0x4008_6602, // FS_IOC_SETFLAGS
    0x401c_5820, // FS_IOC_FSSETXATTR
    0x4008_7602, // FS_IOC_SETVERSION
    0x4008_6604, // EXT4_IOC_SETVERSION
    0x800c_6613, // FS_IOC_SET_ENCRYPTION_POLICY
    0x4080_6685, // FS_IOC_ENABLE_VERITY
    0x4100_9432, // FS_IOC_SETFSLABEL
    0x4004_7211, // FAT_IOCTL_SET_ATTRIBUTES
    0x4008_941a, // BTRFS_IOC_SUBVOL_SETFLAGS
    0x5000_9401, // BTRFS_IOC_SNAP_CREATE
    0x5000_9417, // BTRFS_IOC_SNAP_CREATE_V2
    0x5000_940e, // BTRFS_IOC_SUBVOL_CREATE
    0x5000_9418, // BTRFS_IOC_SUBVOL_CREATE_V2
    0x5000_940f, // BTRFS_IOC_SNAP_DESTROY
    0x5000_943f, // BTRFS_IOC_SNAP_DESTROY_V2
];

/// The signals whose handlers are looked at as they are installed: those that the kernel or someone
/// outside the run is likely to send. Each costs a round trip in `posix_spawn` before glibc 2.38,
/// which resets every signal. The others are looked after when the run sends one.
pub const SCREENED_SIGNALS: &[u32] = &[
    libc::SIGHUP as _,
    libc::SIGINT as _,
    libc::SIGUSR1 as _,
    libc::SIGUSR2 as _,
    libc::SIGALRM as _,
    libc::SIGTERM as _,
    libc::SIGCHLD as _,
    libc::SIGVTALRM as _,
    libc::SIGPROF as _,
    libc::SIGWINCH as _,
    libc::SIGIO as _,
];

/// A test of one argument, made in the kernel.
#[derive(Clone, Copy)]
pub enum When {
    Always,
    AnyBit(usize, u32),
    OneOf(usize, &'static [u32]),
    NonZero(usize),
    NonNull(usize),
    /// The argument is not this.
    Unless(usize, u64),
}

impl When {
    pub fn holds(self, args: [u64; 6]) -> bool {
        match self {
            Self::Always => true,
            Self::AnyBit(index, bits) => args[index] as u32 & bits != 0,
            Self::OneOf(index, values) => values.contains(&(args[index] as u32)),
            Self::NonZero(index) => args[index] as u32 != 0,
            Self::NonNull(index) => args[index] != 0,
            Self::Unless(index, value) => args[index] != value,
        }
    }

    /// An argument that passes the test, where nonsense would not.
    pub fn passing_argument(self) -> Option<(usize, u32)> {
        match self {
            Self::OneOf(index, values) => Some((index, values[0])),
            _ => None,
        }
    }
}

pub struct Guarded {
    pub number: c_long,
    pub name: &'static str,
    pub when: When,
    pub syscall: Syscall,
}

macro_rules! guarded {
    ($($(#[$only:meta])? $variant:ident = $number:expr, $name:literal, $when:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Syscall { $($(#[$only])? $variant),+ }

        pub const GUARDED: &[Guarded] = &[$(
            $(#[$only])?
            Guarded { number: $number, name: $name, when: $when, syscall: Syscall::$variant }
        ),+];

        impl Syscall {
            pub fn from_number(number: c_long) -> Option<Self> {
                $($(#[$only])? if number == $number { return Some(Self::$variant); })+
                None
            }
        }
    };
}

use When::{Always, AnyBit, NonNull, NonZero, OneOf};

guarded! {
    Execve = libc::SYS_execve, "execve", Always;
    Execveat = libc::SYS_execveat, "execveat", Always;
    Openat = libc::SYS_openat, "openat", AnyBit(2, WRITE_FLAGS);
    // Its flags are behind a pointer, out of the filter's reach.
    Openat2 = libc::SYS_openat2, "openat2", Always;
    Unlinkat = libc::SYS_unlinkat, "unlinkat", Always;
    Renameat = SYS_RENAMEAT, "renameat", Always;
    Renameat2 = libc::SYS_renameat2, "renameat2", Always;
    Linkat = libc::SYS_linkat, "linkat", Always;
    Symlinkat = libc::SYS_symlinkat, "symlinkat", Always;
    Mkdirat = libc::SYS_mkdirat, "mkdirat", Always;
    Mknodat = libc::SYS_mknodat, "mknodat", Always;
    Bind = libc::SYS_bind, "bind", Always;
    Truncate = libc::SYS_truncate, "truncate", Always;
    Ftruncate = libc::SYS_ftruncate, "ftruncate", Always;
    Fallocate = libc::SYS_fallocate, "fallocate", AnyBit(1, DESTRUCTIVE_MODES);
    Fchmod = libc::SYS_fchmod, "fchmod", Always;
    Fchmodat = libc::SYS_fchmodat, "fchmodat", Always;
    Fchmodat2 = libc::SYS_fchmodat2, "fchmodat2", Always;
    Fchown = libc::SYS_fchown, "fchown", Always;
    Fchownat = libc::SYS_fchownat, "fchownat", Always;
    Setxattr = libc::SYS_setxattr, "setxattr", Always;
    Lsetxattr = libc::SYS_lsetxattr, "lsetxattr", Always;
    Fsetxattr = libc::SYS_fsetxattr, "fsetxattr", Always;
    Setxattrat = SYS_SETXATTRAT, "setxattrat", Always;
    Removexattr = libc::SYS_removexattr, "removexattr", Always;
    Lremovexattr = libc::SYS_lremovexattr, "lremovexattr", Always;
    Fremovexattr = libc::SYS_fremovexattr, "fremovexattr", Always;
    Removexattrat = SYS_REMOVEXATTRAT, "removexattrat", Always;
    FileSetattr = SYS_FILE_SETATTR, "file_setattr", Always;
    Ioctl = libc::SYS_ioctl, "ioctl", OneOf(1, CHANGING_IOCTLS);

    #[cfg(target_arch = "x86_64")] Open = libc::SYS_open, "open", AnyBit(1, WRITE_FLAGS);
    #[cfg(target_arch = "x86_64")] Creat = libc::SYS_creat, "creat", Always;
    #[cfg(target_arch = "x86_64")] Unlink = libc::SYS_unlink, "unlink", Always;
    #[cfg(target_arch = "x86_64")] Rmdir = libc::SYS_rmdir, "rmdir", Always;
    #[cfg(target_arch = "x86_64")] Rename = libc::SYS_rename, "rename", Always;
    #[cfg(target_arch = "x86_64")] Link = libc::SYS_link, "link", Always;
    #[cfg(target_arch = "x86_64")] Symlink = libc::SYS_symlink, "symlink", Always;
    #[cfg(target_arch = "x86_64")] Mkdir = libc::SYS_mkdir, "mkdir", Always;
    #[cfg(target_arch = "x86_64")] Mknod = libc::SYS_mknod, "mknod", Always;
    #[cfg(target_arch = "x86_64")] Chmod = libc::SYS_chmod, "chmod", Always;
    #[cfg(target_arch = "x86_64")] Chown = libc::SYS_chown, "chown", Always;
    #[cfg(target_arch = "x86_64")] Lchown = libc::SYS_lchown, "lchown", Always;

    // With no `bind` before it, it takes a free port.
    Listen = libc::SYS_listen, "listen", Always;
    Connect = libc::SYS_connect, "connect", Always;
    Sendto = libc::SYS_sendto, "sendto", NonNull(4);
    // Their addresses are behind a pointer, out of the filter's reach.
    Sendmsg = libc::SYS_sendmsg, "sendmsg", Always;
    Sendmmsg = libc::SYS_sendmmsg, "sendmmsg", Always;
    // As resolvers read a name server's answer.
    Recvfrom = libc::SYS_recvfrom, "recvfrom", NonNull(4);
    Recvmsg = libc::SYS_recvmsg, "recvmsg", OneOf(2, &[0]);
    // Only under a list of hosts.
    Socket = libc::SYS_socket, "socket", Always;

    Kill = libc::SYS_kill, "kill", NonZero(1);
    Tkill = libc::SYS_tkill, "tkill", NonZero(1);
    Tgkill = libc::SYS_tgkill, "tgkill", NonZero(2);
    Sigqueue = libc::SYS_rt_sigqueueinfo, "rt_sigqueueinfo", NonZero(1);
    Tgsigqueue = libc::SYS_rt_tgsigqueueinfo, "rt_tgsigqueueinfo", NonZero(2);
    PidfdSendSignal = libc::SYS_pidfd_send_signal, "pidfd_send_signal", NonZero(1);
    // The owner of a descriptor gets a signal of the caller's choice when it is ready.
    SetOwner = libc::SYS_fcntl, "fcntl", OneOf(1, &[libc::F_SETOWN as u32, F_SETOWN_EX]);
    Ptrace = libc::SYS_ptrace, "ptrace",
        OneOf(0, &[libc::PTRACE_ATTACH as _, libc::PTRACE_SEIZE as _]);
    WriteMemory = libc::SYS_process_vm_writev, "process_vm_writev", Always;
    PidfdGetfd = libc::SYS_pidfd_getfd, "pidfd_getfd", Always;
    Prlimit = libc::SYS_prlimit64, "prlimit64", NonNull(2);

    // After one of these, a path may not mean to its caller what it means to the supervisor.
    Chroot = libc::SYS_chroot, "chroot", Always;
    PivotRoot = libc::SYS_pivot_root, "pivot_root", Always;
    Setns = libc::SYS_setns, "setns", Always;
    Mount = libc::SYS_mount, "mount", Always;
    Umount = libc::SYS_umount2, "umount2", Always;
    MoveMount = libc::SYS_move_mount, "move_mount", Always;
    OpenTree = libc::SYS_open_tree, "open_tree", Always;
    OpenTreeAttr = SYS_OPEN_TREE_ATTR, "open_tree_attr", Always;
    Fsmount = libc::SYS_fsmount, "fsmount", Always;

    // Always refused. It comes to the supervisor so that the caller is told why.
    NewListener = libc::SYS_seccomp, "seccomp", AnyBit(1, NEW_LISTENER);

    // Only where a signal can fail a call that has not been received.
    Sigaction = libc::SYS_rt_sigaction, "rt_sigaction", OneOf(0, SCREENED_SIGNALS);
    TimerCreate = libc::SYS_timer_create, "timer_create", NonNull(1);

    // Only where the kernel keeps no exit status.
    ExitGroup = libc::SYS_exit_group, "exit_group", Always;
}

const SYS_OPEN_TREE_ATTR: c_long = 467;
/// libc leaves it out on aarch64, where the kernel has it all the same.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
