//! What `/proc` shows of a running process.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;

use edward_core::{Exec, Pid};

const MAX_GENERATIONS: usize = 32;

fn words(process: Pid, file: &str) -> Vec<OsString> {
    let bytes = fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    let words = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|&byte| byte == 0);
    words.map(|word| OsString::from_vec(word.to_vec())).collect()
}

pub fn exec_of(process: Pid) -> Exec {
    let link = |name| fs::read_link(format!("/proc/{process}/{name}")).unwrap_or_default();
    Exec { program: link("exe"), argv: words(process, "cmdline"), cwd: link("cwd") }
}

pub fn environment_of(process: Pid) -> Vec<OsString> {
    words(process, "environ")
}

pub fn name_of(process: Pid) -> String {
    fs::read_to_string(format!("/proc/{process}/comm")).unwrap_or_default().trim_end().to_owned()
}

/// The process, then its ancestors within the run.
pub fn lineage(process: Pid) -> impl Iterator<Item = Pid> {
    let parent = |child: &Pid| {
        let stat = fs::read_to_string(format!("/proc/{child}/stat")).ok()?;
        stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok().map(Pid)
    };
    let is_within = |it: &Pid| it.0 > 1 && it.0 as u32 != std::process::id();
    std::iter::successors(Some(process), parent).take_while(is_within).take(MAX_GENERATIONS)
}

pub fn reads_pipe(process: Pid) -> bool {
    fs::metadata(format!("/proc/{process}/fd/0")).is_ok_and(|it| it.file_type().is_fifo())
}

pub fn reads_terminal(process: Pid) -> bool {
    fs::metadata(format!("/proc/{process}/fd/0")).is_ok_and(|it| it.file_type().is_char_device())
}
