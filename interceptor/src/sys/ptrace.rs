//! ptrace requests, and the registers of a system call on each architecture.

use edward_core::Pid;
use libc::c_long;
use rustix::io::{Errno, Result};

use super::seccomp::Stopped;
use super::signal::SignalSet;
use super::{address, address_mut, syscall};

const GET_SIGMASK: u32 = 0x420a;
const SET_SIGMASK: u32 = 0x420b;
const GET_SYSCALL_INFO: u32 = 0x420e;
const GENERAL_REGISTERS: u64 = libc::NT_PRSTATUS as u64;
/// The result of an interrupted call, until the handler's flags make it a restart or EINTR.
pub const RESTART_SYS: Errno = Errno::from_raw_os_error(512);

/// A `siginfo_t`.
pub struct SignalInfo([u64; 16]);

/// A traced thread. Requests work only on the thread that seized it.
#[derive(Clone, Copy)]
pub struct Tracee(pub Pid);

impl Tracee {
    /// # Safety
    ///
    /// `address` and `data` must be what `request` takes.
    unsafe fn request(self, request: impl Into<i64>, address: u64, data: u64) -> Result<()> {
        let args = [request.into() as u64, self.0.0 as u64, address, data];
        // SAFETY: the caller vouches for the arguments.
        unsafe { syscall(libc::SYS_ptrace, args) }.map(drop)
    }

    /// Traces the process and all that it starts, until they or the tracer die.
    pub fn seize(self) -> Result<()> {
        let options = libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_EXITKILL;
        // SAFETY: the request takes options by value.
        unsafe { self.request(libc::PTRACE_SEIZE, 0, options as u64) }
    }

    /// Traces the thread, and those that inherit its handlers, with no stop for a system call. A
    /// child of `vfork` is left out, since all that it does is exec.
    pub fn seize_signals(self) -> Result<()> {
        let options = libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESYSGOOD;
        // SAFETY: the request takes options by value.
        unsafe { self.request(libc::PTRACE_SEIZE, 0, options as u64) }
    }

    /// At a stop: ends the tracing, and delivers `signal` unless it is zero.
    pub fn detach(self, signal: i32) -> Result<()> {
        // SAFETY: the request takes a signal by value.
        unsafe { self.request(libc::PTRACE_DETACH, 0, signal as u64) }
    }

    /// Makes the thread stop, and leave a call that it sleeps in as it would for a signal.
    pub fn interrupt(self) -> Result<()> {
        // SAFETY: the request takes no arguments.
        unsafe { self.request(libc::PTRACE_INTERRUPT, 0, 0) }
    }

    pub fn signal_info(self) -> Result<SignalInfo> {
        let mut info = SignalInfo([0; 16]);
        // SAFETY: the request writes one `siginfo_t`, of 128 bytes.
        unsafe { self.request(libc::PTRACE_GETSIGINFO, 0, address_mut(&mut info.0)) }?;
        Ok(info)
    }

    pub fn set_signal_info(self, info: &SignalInfo) -> Result<()> {
        // SAFETY: the request reads one `siginfo_t`, of 128 bytes.
        unsafe { self.request(libc::PTRACE_SETSIGINFO, 0, address(&info.0)) }
    }

    /// At the edge of a call: its result, or `None` at its start.
    pub fn call_result(self) -> Result<Option<Result<i64>>> {
        const AT_EXIT: u8 = 2;
        // The start of `ptrace_syscall_info`: `op` and `arch`, two pointers, and `rval`.
        let mut info = [0_u64; 4];
        // SAFETY: the request writes no more than the stated size.
        unsafe {
            self.request(GET_SYSCALL_INFO, size_of_val(&info) as u64, address_mut(&mut info))
        }?;
        Ok((info[0].to_ne_bytes()[0] == AT_EXIT).then(|| as_result(info[3])))
    }

    /// At the stop for a signal: the call that the signal fails unless its handler has `SA_RESTART`.
    pub fn interrupted_call(self) -> Result<Option<Stopped>> {
        let mut registers = self.registers()?;
        #[cfg(target_arch = "x86_64")]
        let is_interrupted = registers.result() == Err(RESTART_SYS);
        // The kernel has put the first argument back, and stepped back onto the instruction.
        #[cfg(target_arch = "aarch64")]
        let is_interrupted = {
            const SVC: u32 = 0xd400_0001;
            let mut word = [0; 4];
            let read = super::process::read_memory(self.0, registers.0.pc, &mut word);
            read.is_ok() && u32::from_le_bytes(word) == SVC
        };
        let args = registers.arguments().map(|argument| *argument);
        Ok(is_interrupted.then_some(Stopped { thread: self.0, number: registers.number(), args }))
    }

    /// Delivers `signal`, unless it is zero.
    pub fn resume(self, signal: i32) -> Result<()> {
        // SAFETY: the request takes a signal by value.
        unsafe { self.request(libc::PTRACE_CONT, 0, signal as u64) }
    }

    pub fn run_to_syscall_edge(self) -> Result<()> {
        self.run_to_syscall_edge_with(0)
    }

    pub fn run_to_syscall_edge_with(self, signal: i32) -> Result<()> {
        // SAFETY: the request takes a signal by value.
        unsafe { self.request(libc::PTRACE_SYSCALL, 0, signal as u64) }
    }

    /// Leaves the thread in its job-control stop, where SIGCONT can end it.
    pub fn listen(self) -> Result<()> {
        // SAFETY: the request takes no arguments.
        unsafe { self.request(libc::PTRACE_LISTEN, 0, 0) }
    }

    pub fn event_message(self) -> Result<u64> {
        let mut message = 0_u64;
        // SAFETY: the request writes one word.
        unsafe { self.request(libc::PTRACE_GETEVENTMSG, 0, address_mut(&mut message)) }?;
        Ok(message)
    }

    /// Returns the mask from before.
    pub fn swap_signal_mask(self, mask: SignalSet) -> Result<SignalSet> {
        let mut before = SignalSet(0);
        // SAFETY: the requests write and read one set of the stated size.
        unsafe {
            self.request(GET_SIGMASK, 8, address_mut(&mut before))?;
            self.request(SET_SIGMASK, 8, address(&mask))?;
        }
        Ok(before)
    }

    pub fn registers(self) -> Result<Registers> {
        // SAFETY: the struct is all integers.
        let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        let mut vector = [address_mut(&mut registers), size_of_val(&registers) as u64];
        // SAFETY: the vector has the layout of `iovec` and covers exactly `registers`.
        unsafe {
            self.request(libc::PTRACE_GETREGSET, GENERAL_REGISTERS, address_mut(&mut vector))
        }?;
        Ok(Registers(registers))
    }

    pub fn set_registers(self, registers: &Registers) -> Result<()> {
        self.set_register_set(GENERAL_REGISTERS, &registers.0)
    }

    fn set_register_set<T>(self, set: u64, value: &T) -> Result<()> {
        let mut vector = [address(value), size_of::<T>() as u64];
        // SAFETY: the vector has the layout of `iovec`, and `value` is only read.
        unsafe { self.request(libc::PTRACE_SETREGSET, set, address_mut(&mut vector)) }
    }

    /// The call at a seccomp stop.
    pub fn stopped_call(self) -> Result<Stopped> {
        let mut registers = self.registers()?;
        let args = registers.arguments().map(|argument| *argument);
        Ok(Stopped { thread: self.0, number: registers.number(), args })
    }

    /// At a seccomp stop: the call is not made, and returns `result`.
    pub fn skip_call(self, result: Result<i64>) -> Result<()> {
        let mut registers = self.registers()?;
        registers.set_result(result);
        self.set_pending_call(registers, -1)
    }

    /// At a seccomp stop: another call is made in place of the one that stopped.
    pub fn set_pending_call(self, mut registers: Registers, number: c_long) -> Result<()> {
        #[cfg(target_arch = "x86_64")]
        {
            registers.0.orig_rax = number as u64;
        }
        #[cfg(target_arch = "aarch64")]
        {
            const NT_ARM_SYSTEM_CALL: u64 = 0x404;
            registers.0.regs[8] = if number < 0 { registers.0.regs[8] } else { number as u64 };
            self.set_register_set(NT_ARM_SYSTEM_CALL, &(number as i32))?;
        }
        self.set_registers(&registers)
    }
}

fn as_result(returned: u64) -> Result<i64> {
    match returned as i64 {
        error @ -4095..0 => Err(Errno::from_raw_os_error(-error as i32)),
        value => Ok(value),
    }
}

#[derive(Clone, Copy)]
pub struct Registers(libc::user_regs_struct);

impl Registers {
    pub fn set_arguments(&mut self, arguments: &[u64]) {
        self.arguments().into_iter().zip(arguments).for_each(|(slot, value)| *slot = *value);
    }

    pub fn result(&mut self) -> Result<i64> {
        as_result(*self.result_slot())
    }

    pub fn set_result(&mut self, result: Result<i64>) {
        let value = result.unwrap_or_else(|error| -i64::from(error.raw_os_error()));
        *self.result_slot() = value as u64;
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    fn number(&self) -> c_long {
        // The kernel looks at the low half only.
        (self.0.orig_rax as i32).into()
    }

    fn arguments(&mut self) -> [&mut u64; 6] {
        let all = &mut self.0;
        [&mut all.rdi, &mut all.rsi, &mut all.rdx, &mut all.r10, &mut all.r8, &mut all.r9]
    }

    fn result_slot(&mut self) -> &mut u64 {
        &mut self.0.rax
    }

    /// Steps back onto the `syscall` instruction, to make call `number` with it.
    pub fn rewind(&mut self, number: c_long) {
        self.0.rip -= 2;
        self.0.rax = number as u64;
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    fn number(&self) -> c_long {
        // The kernel looks at the low half only.
        (self.0.regs[8] as i32).into()
    }

    fn arguments(&mut self) -> [&mut u64; 6] {
        let [a, b, c, d, e, f, ..] = &mut self.0.regs;
        [a, b, c, d, e, f]
    }

    fn result_slot(&mut self) -> &mut u64 {
        &mut self.0.regs[0]
    }

    /// Steps back onto the `svc` instruction, to make call `number` with it.
    pub fn rewind(&mut self, number: c_long) {
        self.0.pc -= 4;
        self.0.regs[8] = number as u64;
    }
}
