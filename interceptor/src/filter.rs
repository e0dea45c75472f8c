//! The seccomp program.
//!
//! seccompiler gives one action to a program and kills foreign architectures, so several of its
//! programs are chained here and their return values mapped. The kernel takes longer to install a
//! longer program, so calls that need no test of their arguments get one instruction each.

use std::collections::BTreeMap;

use libc::c_long;
use rustix::io::Errno;
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use crate::protection::Backend;
use crate::sys::{self, seccomp::Stopped};
use crate::syscalls::{GUARDED, Guarded, Syscall, When};

/// The filter answers `getpriority` of this made-up kind with an error that the real call never
/// returns, by which a process can tell that it is supervised.
const NESTING_PROBE: (c_long, u32, Errno) = (libc::SYS_getpriority, 0xed3d, Errno::HWPOISON);

const RETURN: u16 = (libc::BPF_RET | libc::BPF_K) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
const JUMP_IF_EQUAL: u16 = (libc::BPF_JMP | libc::BPF_JEQ) as u16;
const JUMP_IF_AT_LEAST: u16 = (libc::BPF_JMP | libc::BPF_JGE) as u16;
const LOAD_NUMBER: sock_filter = statement((libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, 0);
const X32_BIT: u32 = 0x4000_0000;
const START_OF_TRACING: &[u32] =
    &[libc::PTRACE_ATTACH as _, libc::PTRACE_SEIZE as _, libc::PTRACE_TRACEME as _];

/// Whether this process is itself supervised by edward.
pub fn is_nested() -> bool {
    let (number, kind, answer) = NESTING_PROBE;
    sys::call_with_nonsense(number, Some((0, kind))) == Err(answer)
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub backend: Backend,
    pub observe: bool,
    /// Every open comes to the supervisor.
    pub hides: bool,
    pub has_sandbox: bool,
    /// Landlock already keeps signals within the tree.
    pub signals_scoped: bool,
    pub kernel_keeps_exit_status: bool,
    /// On notify, edward restarts the calls that a signal would fail.
    pub restarts_calls: bool,
    pub pins_addresses: bool,
    /// A `sendmsg` with this in its unused fourth argument is not stopped. It carries the listener,
    /// before anyone could answer it, and is gone from the tree with the first exec.
    pub pass: u64,
}

impl Shape {
    pub fn guarded(self) -> impl Iterator<Item = &'static Guarded> {
        GUARDED.iter().filter(move |guarded| match guarded.syscall {
            Syscall::ExitGroup => self.backend == Backend::Notify && !self.kernel_keeps_exit_status,
            // Runtimes signal their own threads all the time.
            Syscall::Tkill | Syscall::Tgkill => !self.signals_scoped,
            Syscall::Socket => self.pins_addresses,
            Syscall::Sigaction | Syscall::TimerCreate => {
                self.backend == Backend::Notify && self.restarts_calls
            }
            _ => true,
        })
    }

    /// Whether the filter hands this call over. It may also say so of one that never sleeps.
    pub fn stops(self, call: &Stopped) -> bool {
        self.guarded().any(|it| it.number == call.number && self.when(it).holds(call.args))
    }

    fn when(self, call: &Guarded) -> When {
        match call.syscall {
            // Landlock would refuse even signal 0, which only asks whether a process exists.
            Syscall::Kill if self.signals_scoped => When::Always,
            Syscall::Sendmsg => When::Unless(3, self.pass),
            // edward has to let go of a process before a debugger can have it.
            Syscall::Ptrace if self.backend == Backend::Notify && self.restarts_calls => {
                When::OneOf(0, START_OF_TRACING)
            }
            Syscall::Openat if self.hides => When::Always,
            #[cfg(target_arch = "x86_64")]
            Syscall::Open if self.hides => When::Always,
            _ => call.when,
        }
    }

    pub fn compile(self) -> Result<BpfProgram, BackendError> {
        let io_uring =
            [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
        let mut forbidden = Vec::new();
        if !self.observe {
            // The first opens a file without a path, and the second injects terminal input.
            forbidden.push((libc::SYS_open_by_handle_at, When::AnyBit(2, libc::O_ACCMODE as u32)));
            forbidden.push((libc::SYS_ioctl, When::OneOf(1, &[libc::TIOCSTI as u32])));
        }
        if self.backend == Backend::Ptrace {
            // A child that was cloned untraced must not get a tracer that approves its calls.
            forbidden.push((libc::SYS_ptrace, When::OneOf(0, &[libc::PTRACE_TRACEME as _])));
        }
        let guarded = self.guarded().map(|call| (call.number, self.when(call)));
        let (untested, tested): (Vec<_>, Vec<_>) =
            guarded.partition(|(_, when)| matches!(when, When::Always));
        let hand_over = match self.backend {
            Backend::Notify => libc::SECCOMP_RET_USER_NOTIF,
            Backend::Ptrace => libc::SECCOMP_RET_TRACE,
        };

        let mut program = vec![
            LOAD_NUMBER,
            sock_filter { code: JUMP_IF_AT_LEAST, jt: 0, jf: 1, k: X32_BIT },
            statement(RETURN, fail(Errno::NOSYS)),
        ];
        if self.hides && !self.observe {
            close_other_routes(&mut program, self.has_sandbox)?;
        }
        // This part checks the architecture, for those that follow too.
        append(&mut program, &tested, hand_over)?;
        append_numbers(&mut program, untested.iter().map(|&(number, _)| number), hand_over);
        append_numbers(&mut program, io_uring.into_iter(), fail(Errno::NOSYS));
        append(&mut program, &forbidden, fail(Errno::PERM))?;
        append(
            &mut program,
            &[(NESTING_PROBE.0, When::OneOf(0, &[NESTING_PROBE.1]))],
            fail(NESTING_PROBE.2),
        )?;
        program.push(statement(RETURN, libc::SECCOMP_RET_ALLOW));
        Ok(program)
    }
}

/// Leaves a run that hides files no way to one but an open that the supervisor can inspect.
fn close_other_routes(program: &mut BpfProgram, has_sandbox: bool) -> Result<(), BackendError> {
    // It succeeds and does nothing, since its callers give up when it fails.
    let set_dumpable = (libc::SYS_prctl, When::OneOf(0, &[libc::PR_SET_DUMPABLE as u32]));
    append(program, &[set_dumpable], libc::SECCOMP_RET_ERRNO)?;
    // The first has its flags in memory, and the second can make an overlay under Landlock. Programs
    // do without them on older kernels, but for bubblewrap, which Landlock rules out anyway.
    if has_sandbox {
        let calls = [libc::SYS_openat2, libc::SYS_fsopen];
        append_numbers(program, calls.into_iter(), fail(Errno::NOSYS));
    }
    let without_path = [libc::SYS_open_by_handle_at, libc::SYS_fanotify_init];
    append_numbers(program, without_path.into_iter(), fail(Errno::PERM));
    Ok(())
}

const fn statement(code: u16, k: u32) -> sock_filter {
    sock_filter { code, jt: 0, jf: 0, k }
}

fn fail(error: Errno) -> u32 {
    libc::SECCOMP_RET_ERRNO | error.raw_os_error() as u32
}

/// As `append`, for fewer than 256 calls whose arguments do not matter.
fn append_numbers(
    program: &mut BpfProgram,
    numbers: impl ExactSizeIterator<Item = c_long>,
    action: u32,
) {
    let count = u8::try_from(numbers.len()).expect("a jump spans 255 instructions");
    program.push(LOAD_NUMBER);
    program.extend(numbers.zip((1..=count).rev()).map(|(number, to_action)| sock_filter {
        code: JUMP_IF_EQUAL,
        jt: to_action,
        jf: 0,
        k: number as u32,
    }));
    program.extend([statement(JUMP, 1), statement(RETURN, action)]);
}

/// Adds a part that returns `action` for `calls`, and falls through for the rest.
fn append(
    program: &mut BpfProgram,
    calls: &[(c_long, When)],
    action: u32,
) -> Result<(), BackendError> {
    let mut by_number = BTreeMap::new();
    for &(number, when) in calls {
        by_number.insert(number, rules(number, when)?);
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    let part =
        SeccompFilter::new(by_number, SeccompAction::Allow, SeccompAction::Trace(0), architecture)?;
    let part = BpfProgram::try_from(part)?;
    let last = part.len() - 1;
    program.extend(part.into_iter().enumerate().map(|(index, step)| match (step.code, step.k) {
        (RETURN, libc::SECCOMP_RET_ALLOW) => statement(JUMP, (last - index) as u32),
        (RETURN, libc::SECCOMP_RET_TRACE) => statement(RETURN, action),
        (RETURN, _) => statement(RETURN, fail(Errno::NOSYS)),
        _ => step,
    }));
    Ok(())
}

/// A call matches where any of its rules does, or it has none.
fn rules(number: c_long, when: When) -> Result<Vec<SeccompRule>, BackendError> {
    let test = |index: usize, width, operator, value| {
        SeccompCondition::new(index as u8, width, operator, value)
    };
    let alternatives = match when {
        When::Always => vec![],
        When::AnyBit(index, bits) => {
            let bits = (0..32).map(|bit| u64::from(bits) & 1 << bit).filter(|&bit| bit != 0);
            bits.map(|bit| test(index, Dword, MaskedEq(bit), bit)).collect()
        }
        When::OneOf(index, values) => {
            values.iter().map(|&value| test(index, Dword, Eq, value.into())).collect()
        }
        When::NonZero(index) => vec![test(index, Dword, Ne, 0)],
        When::NonNull(index) => vec![test(index, Qword, Ne, 0)],
        When::Unless(index, value) => vec![test(index, Qword, Ne, value)],
    };
    let also = match number {
        // Go preempts its threads with SIGURG, which by default does nothing.
        libc::SYS_tgkill => Some(test(2, Dword, Ne, libc::SIGURG as u64)?),
        // Without a new action it only asks for the present one.
        libc::SYS_rt_sigaction => Some(test(1, Qword, Ne, 0)?),
        // `setrlimit` is this call on process zero.
        libc::SYS_prlimit64 => Some(test(0, Dword, Ne, 0)?),
        _ => None,
    };
    let rule =
        |first: Result<_, _>| SeccompRule::new([first?].into_iter().chain(also.clone()).collect());
    alternatives.into_iter().map(rule).collect()
}
