//! A mount namespace of this process's own, in which a folder can stand in for another.

use std::ffi::{CStr, CString};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use crate::sys::mount::{detach, mount};
use crate::test_switch::is_hidden;

/// Dropping it takes its mounts down.
pub struct Mounts {
    is_privileged: bool,
    points: Vec<CString>,
}

impl Mounts {
    /// Must come before the process has a second thread. After a failure the process may be left in
    /// a user namespace that gives it nothing, so it should start no other.
    pub fn enter() -> io::Result<Self> {
        if is_hidden("namespaces") {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let is_privileged = unshare(CloneFlags::CLONE_NEWNS).is_ok();
        if !is_privileged {
            let (user, group) = (geteuid(), getegid());
            // In a user namespace, root would lose its rights over other users' files.
            if user.is_root() {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
            fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        }
        mount(c"", c"/", c"", libc::MS_REC | libc::MS_SLAVE, c"")?;
        Ok(Self { is_privileged, points: Vec::new() })
    }

    /// Shows `source`, with what is mounted in it, at `target`.
    pub fn bind(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        self.mount(&c_path(source)?, target, c"", libc::MS_BIND | libc::MS_REC, c"")
    }

    /// Shows an empty folder at `target`.
    pub fn cover(&mut self, target: &Path) -> io::Result<()> {
        self.mount(c"tmpfs", target, c"tmpfs", libc::MS_RDONLY, c"mode=0")
    }

    /// Shows `lower` at `target`, with all changes going to `upper`.
    pub fn overlay(&mut self, [lower, upper, work]: [&Path; 3], target: &Path) -> io::Result<()> {
        // Named by descriptor, since a comma or a colon in a path would be read as syntax.
        let folders = [fs::File::open(lower)?, fs::File::open(upper)?, fs::File::open(work)?];
        let [lower, upper, work] =
            folders.each_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
        let mode = if self.is_privileged { "redirect_dir=on" } else { "userxattr" };
        let options = format!("lowerdir={lower},upperdir={upper},workdir={work},{mode}");
        self.mount(c"overlay", target, c"overlay", 0, &CString::new(options)?)
    }

    fn mount(
        &mut self,
        source: &CStr,
        target: &Path,
        kind: &CStr,
        flags: u64,
        options: &CStr,
    ) -> io::Result<()> {
        let target = c_path(target)?;
        mount(source, &target, kind, flags, options)?;
        self.points.push(target);
        Ok(())
    }
}

impl Drop for Mounts {
    fn drop(&mut self) {
        for point in self.points.iter().rev() {
            let _ = detach(point);
        }
    }
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
