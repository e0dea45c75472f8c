//! Reading a call's arguments from the caller's memory.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use edward_core::Pid;
use rustix::io::Errno;

use crate::miss::{Miss, fails_if};
use crate::sys::process::read_memory;

/// No read crosses a multiple of this, since the next page may not be mapped.
const PAGE: usize = 4096;
/// Most paths end within this many bytes, and copying a whole page costs as much as the call.
const FIRST_READ: usize = 256;
const LONGEST_PATH: usize = libc::PATH_MAX as usize - 1;
/// The kernel's bound on arguments and their pointers together, whatever the stack limit.
const LONGEST_ARGV: usize = 6 << 20;
const USUAL_STRING: usize = 64;
const USUAL_ARRAY: usize = 64;

#[derive(Clone, Copy)]
pub struct Memory(pub Pid);

impl Memory {
    pub fn read(self, address: u64, into: &mut [u8]) -> Result<(), Miss> {
        // aarch64 ignores a tag in the top byte.
        let address = if cfg!(target_arch = "aarch64") { address << 8 >> 8 } else { address };
        match read_memory(self.0, address, into) {
            Ok(length) if length == into.len() => Ok(()),
            // The kernel can read some memory that the supervisor cannot, so the call must fail here.
            Ok(_) | Err(Errno::FAULT) => Err(Miss::Fails(Errno::FAULT)),
            Err(error) => Err(Miss::unreadable(error)),
        }
    }

    pub fn array<const N: usize>(self, address: u64) -> Result<[u8; N], Miss> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Null reads as empty, which some calls take with `AT_EMPTY_PATH`.
    pub fn path(self, address: u64, path: &mut Vec<u8>) -> Result<(), Miss> {
        path.clear();
        if address == 0 {
            return Ok(());
        }
        loop {
            let (start, at) = (path.len(), address.wrapping_add(path.len() as u64));
            let most = if start == 0 { FIRST_READ } else { PAGE };
            path.resize(start + most.min(PAGE - at as usize % PAGE), 0);
            self.read(at, &mut path[start..])?;
            let end = path[start..].iter().position(|&byte| byte == 0);
            path.truncate(end.map_or(path.len(), |end| start + end));
            if path.len() > LONGEST_PATH {
                return Err(Miss::Fails(Errno::NAMETOOLONG));
            }
            if end.is_some() {
                return Ok(());
            }
        }
    }
}

/// The two pages that were read last. The program, its arguments and the pointers to them tend to
/// lie side by side.
pub struct Pages {
    memory: Memory,
    starts: [Option<u64>; 2],
    bytes: [[u8; PAGE]; 2],
    latest: usize,
}

impl Pages {
    pub fn new(memory: Memory) -> Self {
        Self { memory, starts: [None; 2], bytes: [[0; PAGE]; 2], latest: 0 }
    }

    /// As [`Memory::path`].
    pub fn path(&mut self, address: u64, path: &mut Vec<u8>) -> Result<(), Miss> {
        path.clear();
        if address == 0 {
            return Ok(());
        }
        self.string(address, path, LONGEST_PATH, Errno::NAMETOOLONG)
    }

    pub fn argv(&mut self, address: u64) -> Result<Vec<OsString>, Miss> {
        Ok(split(&self.strings(address)?).map(|word| OsStr::from_bytes(word).into()).collect())
    }

    /// The strings of an array that a null pointer ends, each with a zero after it.
    pub fn strings(&mut self, address: u64) -> Result<Vec<u8>, Miss> {
        // All of them first, since the strings often lie on other pages.
        let pointers = self.pointers(address)?;
        let room = LONGEST_ARGV - size_of_val(&pointers[..]);
        let mut block = Vec::with_capacity(pointers.len() * USUAL_STRING);
        for start in pointers {
            self.string(start, &mut block, room, Errno::TOOBIG)?;
            block.push(0);
        }
        Ok(block)
    }

    fn pointers(&mut self, mut address: u64) -> Result<Vec<u64>, Miss> {
        let mut pointers = Vec::with_capacity(USUAL_ARRAY);
        while address != 0 {
            let pointer = match self.rest_from(address)?.first_chunk() {
                Some(bytes) => u64::from_ne_bytes(*bytes),
                None => u64::from_ne_bytes(self.memory.array(address)?),
            };
            if pointer == 0 {
                break;
            }
            fails_if(size_of_val(&pointers[..]) >= LONGEST_ARGV, Errno::TOOBIG)?;
            pointers.push(pointer);
            address = address.wrapping_add(size_of::<u64>() as u64);
        }
        Ok(pointers)
    }

    /// Appends to `text`. The call fails with `error` where that grows beyond `room` bytes.
    fn string(
        &mut self,
        mut address: u64,
        text: &mut Vec<u8>,
        room: usize,
        error: Errno,
    ) -> Result<(), Miss> {
        loop {
            let rest = self.rest_from(address)?;
            let end = CStr::from_bytes_until_nul(rest).ok().map(CStr::count_bytes);
            text.extend_from_slice(&rest[..end.unwrap_or(rest.len())]);
            if text.len() > room {
                return Err(Miss::Fails(error));
            }
            if end.is_some() {
                return Ok(());
            }
            address = address.wrapping_add(rest.len() as u64);
        }
    }

    fn rest_from(&mut self, address: u64) -> Result<&[u8], Miss> {
        let offset = address as usize % PAGE;
        let start = address - offset as u64;
        if self.starts[self.latest] != Some(start) {
            self.latest ^= 1;
        }
        if self.starts[self.latest] != Some(start) {
            self.starts[self.latest] = None;
            self.memory.read(start, &mut self.bytes[self.latest])?;
            self.starts[self.latest] = Some(start);
        }
        Ok(&self.bytes[self.latest][offset..])
    }
}

/// The strings that [`Pages::strings`] has joined.
pub fn split(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    block.split_inclusive(|&byte| byte == 0).map(|string| &string[..string.len() - 1])
}
