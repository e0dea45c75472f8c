//! Tests on a command that a pattern cannot express.

use super::invocation::Invocation;
use super::pattern::is_choice;
use crate::shell::programs::{self, Code};
use crate::shell::{RedirectKind, RunsOn};

const DISKS: &str = "/dev/sd*|/dev/hd*|/dev/vd*|/dev/xvd*|/dev/nvme*|/dev/mmcblk*|/dev/md*|\
    /dev/dm-*|/dev/loop*|/dev/mapper/*|/dev/disk*|/dev/rdisk*|/dev/nbd*|/dev/mem|/dev/kmem|/dev/root";
const HARMLESS_DEVICES: &str = "/dev/null|/dev/zero|/dev/full|/dev/std*|/dev/fd/*|/dev/tty*|\
    /dev/pts/*|/dev/shm/*|/dev/*random";

/// Scratch on another machine, where no file system can have the last word.
pub fn is_not_remote_scratch(invocation: &Invocation) -> bool {
    let is_scratch =
        |path: &str| path.starts_with("/tmp/") && path.len() > 6 && !path.contains("..");
    invocation.command.runs_on == RunsOn::Here
        || invocation.operands.is_empty()
        || !invocation.operands().all(is_scratch)
}

pub fn deletes_all_it_finds(invocation: &Invocation) -> bool {
    !invocation.has("--*name|--*path|--*regex|--*time|--*min|--newer*|--empty|--size|--user|--perm")
        && !invocation.has("--type=l|--xtype")
}

/// A folder that the code computes is most often one that it made, so only a literal counts.
pub fn deletes_a_tree_inline(invocation: &Invocation) -> bool {
    let argv = &invocation.command.argv;
    let Some(Code::Inline(position)) = programs::code(argv) else { return false };
    let code = &argv[position];
    let names_one = |call: &str| code.split(call).skip(1).any(|rest| rest.starts_with(['"', '\'']));
    ["rmtree(", "remove_tree(", "rm_rf(", "rm_r("].into_iter().any(names_one)
        || (code.contains("recursive") && ["rmSync(", "rmdirSync("].into_iter().any(names_one))
}

pub fn copies_to_a_device(invocation: &Invocation) -> bool {
    let mut outputs = invocation.operands().filter_map(|word| word.strip_prefix("of="));
    outputs.any(|path| path.starts_with("/dev/") && !is_choice(HARMLESS_DEVICES, path))
}

pub fn names_a_disk(invocation: &Invocation) -> bool {
    invocation.operands().any(|path| is_choice(DISKS, path))
}

/// The files that a command writes by a redirect, or as `tee` or `cp` do.
fn written<'a>(invocation: &'a Invocation) -> impl Iterator<Item = &'a str> {
    let redirects = invocation.command.redirects.iter().filter(|it| it.kind != RedirectKind::Read);
    let skipped = match invocation.program {
        "tee" => 0,
        "cp" | "mv" | "install" => invocation.operands.len().saturating_sub(1),
        "sed" if invocation.has("-i|--in-place") => 0,
        _ => invocation.operands.len(),
    };
    redirects.map(|redirect| redirect.path.as_str()).chain(invocation.operands().skip(skipped))
}

pub fn writes(invocation: &Invocation, choices: &str) -> bool {
    written(invocation).any(|path| is_choice(choices, path))
}

pub fn writes_to_a_disk(invocation: &Invocation) -> bool {
    writes(invocation, DISKS)
}

pub fn opens_a_socket(invocation: &Invocation) -> bool {
    let mut paths = invocation.command.redirects.iter().map(|redirect| &redirect.path);
    paths.any(|path| is_choice("/dev/tcp/*|/dev/udp/*", path))
}

/// `-1` is a signal in the first place, and every process after it.
pub fn signals_every_process(invocation: &Invocation) -> bool {
    let words = &invocation.command.argv[1..];
    let only_asks = words.first().is_some_and(|first| is_choice("-0|-l|-L", first));
    !only_asks && words.iter().skip(1).any(|word| word == "-1")
}

pub fn has_mode(invocation: &Invocation, digits: &str, symbols: &str) -> bool {
    invocation.operands().next().is_some_and(|mode| match u32::from_str_radix(mode, 8) {
        Ok(bits) => format!("{:03o}", bits & 0o777) == digits,
        Err(_) => mode.split(',').any(|clause| is_choice(symbols, clause)),
    })
}

pub fn sets_user_id(invocation: &Invocation) -> bool {
    invocation.operands().next().is_some_and(|mode| match u32::from_str_radix(mode, 8) {
        Ok(bits) => bits & 0o4000 != 0,
        Err(_) => mode.split(',').any(|clause| is_choice("+*s*|u*+*s*|a*+*s*", clause)),
    })
}

pub fn names_a_system_folder(invocation: &Invocation) -> bool {
    let folders = "|~|$HOME|${HOME}|/bin|/boot|/etc|/home|/lib|/root|/sbin|/usr|/var";
    let mut paths = invocation.operands().filter(|path| path.starts_with(['/', '~', '$']));
    paths.any(|path| is_choice(folders, path.trim_end_matches(['/', '*'])))
}

pub fn redirects_hooks(invocation: &Invocation) -> bool {
    let is_key = |word: &str| word.eq_ignore_ascii_case("core.hooksPath");
    let subcommand = invocation.operands().next().unwrap_or_default();
    let runs_hooks = is_choice("commit|push|merge|rebase|am", subcommand);
    let mut settings = invocation.values("c").filter_map(|setting| setting.split_once('='));
    // husky sets its own folder at each `npm install`.
    let folder = invocation.operands().skip_while(|word| !is_key(word)).nth(1);
    // Agents switch hooks off for their own look-ups, where none would run anyway.
    settings.any(|(key, path)| is_key(key) && (runs_hooks || path != "/dev/null"))
        || (subcommand == "config"
            && !invocation.has("--get*|--unset*")
            && folder.is_some_and(|folder| !is_choice(".husky|.husky/_", folder)))
}

/// Whether an argument or the input holds one of `needles`, without regard to case or spaces.
pub fn is_told(invocation: &Invocation, needles: &[&str]) -> bool {
    invocation.texts().any(|text| {
        let text = text.replace(' ', "").to_lowercase();
        needles.iter().any(|needle| text.contains(needle))
    })
}

/// Whether a Redis client gets one of these commands, as an argument or a line of input.
pub fn is_sent(invocation: &Invocation, commands: &str) -> bool {
    let arguments = invocation.operands.iter().filter(|_| !invocation.is_text_only);
    let mut is_first = true;
    let arguments = arguments.take_while(|it| std::mem::replace(&mut is_first, it.may_be_a_value));
    let lines = invocation.command.input.iter().flat_map(|input| input.lines());
    let mut words = arguments.map(|it| it.text).chain(lines.filter_map(|it| it.split(' ').next()));
    words.any(|word| is_choice(commands, &word.to_lowercase()))
}
