//! Writes changed files as a patch in git's form.
//!
//! What a patch cannot carry is said in plain lines ahead of it, which `git apply` and `patch`
//! both skip.

mod excerpt;
mod hunks;

use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
use edward_console::terminal::HEADING;
use edward_core::{FileKind, mask, text};
use edward_host::secrets;
use edward_ledger::Fingerprints;
use edward_ledger::undo::{Difference, Version};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::excerpt::Excerpt;
use self::hunks::Hunks;

const MAX_TEXT_BYTES: u64 = 16 << 20;
/// As git does, this looks only so far for the zero byte that marks a binary file.
const SNIFFED_BYTES: u64 = 8000;

#[derive(Clone, Copy)]
pub struct Screen {
    pub is_terminal: bool,
    pub has_colour: bool,
}

pub struct Patch<'a> {
    workspace: &'a Path,
    entries: Vec<Entry<'a>>,
}

type Side<'a> = Option<(&'a Path, &'a Version)>;

struct Entry<'a> {
    old: Side<'a>,
    new: Side<'a>,
    body: Body,
}

#[derive(PartialEq)]
enum Body {
    Same,
    Text,
    /// With what kind of file it is.
    Withheld(&'static str),
    Unknown(String),
}

impl<'a> Patch<'a> {
    pub fn new(workspace: &'a Path, files: &'a [Difference], known: Option<&Fingerprints>) -> Self {
        let mut gone: FxHashMap<_, _> = (files.iter().filter(|file| file.after.is_none()))
            .filter_map(|file| Some((file.before.as_ref()?.bytes_at()?, file)))
            .collect();
        let (mut renamed_away, mut renamed_from) = (FxHashSet::default(), FxHashMap::default());
        for file in files.iter().filter(|file| file.before.is_none()) {
            if let Some(old) = file.after.as_ref().and_then(|it| gone.remove(&it.bytes_at()?)) {
                renamed_away.insert(&old.path);
                renamed_from.insert(&file.path, old);
            }
        }
        let mut sides = Vec::new();
        for file in files.iter().filter(|file| !renamed_away.contains(&file.path)) {
            let source = renamed_from.get(&file.path).copied().unwrap_or(file);
            let old = source.before.as_ref().map(|version| (&*source.path, version));
            let new = file.after.as_ref().map(|version| (&*file.path, version));
            match old.zip(new) {
                // `patch` changes no symlink, but it removes and makes one.
                Some((a, b)) if [a.1.kind, b.1.kind].contains(&FileKind::Symlink) => {
                    sides.extend([(old, None), (None, new)])
                }
                _ => sides.push((old, new)),
            }
        }
        let entries = sides.into_iter().map(|(old, new)| Entry { old, new, body: Body::Same });
        let mut entries: Vec<_> = entries.collect();
        // Secret files as they were are learnt in the first round, so that the second knows copies.
        for entry in &mut entries {
            entry.body =
                entry.classify(known).unwrap_or_else(|error| Body::Unknown(error.to_string()));
        }
        for entry in entries.iter_mut().filter(|entry| entry.body == Body::Text) {
            if !entry.may_show().unwrap_or(false) {
                entry.body = Body::Withheld("Secret");
            }
        }
        Self { workspace, entries }
    }

    /// Relative to the workspace, and safe to show.
    pub fn name(&self, path: &Path) -> String {
        mask::secrets(&text::printable(&text::path(&self.relative(path)))).into_owned()
    }

    fn relative(&self, path: &Path) -> PathBuf {
        let mut tops = self.workspace.ancestors().enumerate();
        let inside = tops.find_map(|(up, top)| Some((up, path.strip_prefix(top).ok()?)));
        let (up, rest) = inside.unwrap_or((0, path));
        std::iter::repeat_n(Path::new(".."), up).chain([rest]).collect()
    }

    /// Gives the number of files whose text it had to mask or escape.
    pub fn write(&self, out: &mut impl Write, screen: Screen) -> io::Result<usize> {
        for entry in &self.entries {
            let (name, verb) = (self.name(entry.path()), entry.verb());
            match &entry.body {
                Body::Withheld(kind) => writeln!(out, "{kind} file {name} was {verb}")?,
                Body::Unknown(why) => writeln!(out, "File {name} was {verb}, but {why}")?,
                Body::Same | Body::Text => {}
            }
            if let Some((old, new)) = entry.modes().filter(|(old, new)| old != new) {
                writeln!(out, "The mode of {name} went from {old:o} to {new:o}")?;
            }
        }
        let mut altered = 0;
        for entry in self.entries.iter().filter(|it| matches!(it.body, Body::Same | Body::Text)) {
            let hunks = entry.hunks()?;
            let header = self.header(entry, !hunks.text.is_empty());
            let [heading, ..] = colours(screen);
            for line in mask::secrets(&header).lines() {
                writeln!(out, "{heading}{line}{heading:#}")?;
            }
            altered += usize::from(write_hunks(out, &hunks, screen)?);
        }
        Ok(altered)
    }

    /// Empty where git would see no change.
    fn header(&self, entry: &Entry, has_hunks: bool) -> String {
        let name = |prefix, path| quote(prefix, &self.relative(path));
        let (from, to) = (entry.old.map_or(entry.path(), |(path, _)| path), entry.path());
        let mut details = match [entry.old, entry.new].map(|side| Some(git_mode(side?.1))) {
            [None, Some(new)] => format!("new file mode {new}\n"),
            [Some(old), None] => format!("deleted file mode {old}\n"),
            [Some(old), Some(new)] if old != new => format!("old mode {old}\nnew mode {new}\n"),
            _ => String::new(),
        };
        if from != to {
            let (from, to) = (name("", from), name("", to));
            details += &format!("similarity index 100%\nrename from {from}\nrename to {to}\n");
        }
        if has_hunks {
            for (sign, prefix, side) in [("---", "a/", entry.old), ("+++", "b/", entry.new)] {
                let name = side.map_or("/dev/null".into(), |(path, _)| name(prefix, path));
                details += &format!("{sign} {name}\n");
            }
        } else if entry.new.is_none() {
            // `patch` removes an empty file only on seeing the id of git's empty blob.
            details += "index e69de29..0000000\n";
        }
        if details.is_empty() {
            return details;
        }
        format!("diff --git {} {}\n{details}", name("a/", from), name("b/", to))
    }

    pub fn write_stat(&self, out: &mut impl Write) -> io::Result<()> {
        let (mut rows, mut added, mut removed) = (Vec::new(), 0, 0);
        for entry in &self.entries {
            let mut name = self.name(entry.path());
            if let Some((from, _)) = entry.old.filter(|(from, _)| *from != entry.path()) {
                name = format!("{} => {name}", self.name(from));
            }
            let hunks = entry.hunks()?;
            (added, removed) = (added + hunks.added, removed + hunks.removed);
            let mut change = match &entry.body {
                Body::Same | Body::Text => format!("+{} -{}", hunks.added, hunks.removed),
                Body::Withheld(kind) => format!("{}, {}", kind.to_lowercase(), entry.verb()),
                Body::Unknown(why) => format!("{}, but {why}", entry.verb()),
            };
            if let Some((old, new)) = entry.modes().filter(|(old, new)| old != new) {
                change += &format!(", mode {old:o} => {new:o}");
            }
            rows.push((name, change));
        }
        let Some(width) = rows.iter().map(|(name, _)| name.chars().count().min(60)).max() else {
            return Ok(());
        };
        for (name, change) in &rows {
            writeln!(out, " {name:width$} | {change}")?;
        }
        let (added, removed) = (text::count(added, "insertion"), text::count(removed, "deletion"));
        writeln!(out, " {} changed, {added}(+), {removed}(-)", text::count(rows.len(), "file"))
    }
}

impl Entry<'_> {
    fn path(&self) -> &Path {
        self.new.or(self.old).map_or(Path::new(""), |(path, _)| path)
    }

    fn verb(&self) -> &'static str {
        match (self.old, self.new) {
            (None, _) => "made",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    fn modes(&self) -> Option<(u32, u32)> {
        Some((self.old?.1.mode, self.new?.1.mode))
    }

    fn classify(&self, known: Option<&Fingerprints>) -> io::Result<Body> {
        if self.old.zip(self.new).is_some_and(|(old, new)| old.1.has_bytes_of(new.1)) {
            return Ok(Body::Same);
        }
        let mut body = Body::Text;
        for (path, version) in self.old.into_iter().chain(self.new) {
            let (mut file, mut bytes) = (version.open()?, Vec::new());
            file.by_ref().take(SNIFFED_BYTES).read_to_end(&mut bytes)?;
            if bytes.contains(&0) {
                body = Body::Withheld("Binary");
            } else if version.size > MAX_TEXT_BYTES {
                body = Body::Withheld("Large");
            } else {
                file.read_to_end(&mut bytes)?;
                let content = text::decode(&bytes);
                secrets::learn_if_secret(path, &content);
                known.iter().for_each(|known| known.learn_from(&content));
            }
        }
        Ok(body)
    }

    fn read(&self) -> io::Result<[Vec<u8>; 2]> {
        let read = |side: Side| side.map_or(Ok(Vec::new()), |(_, version)| version.read());
        Ok([read(self.old)?, read(self.new)?])
    }

    fn may_show(&self) -> io::Result<bool> {
        let [old, new] = self.read()?;
        Ok(mask::may_show_diff(self.path(), &text::decode(&old), &text::decode(&new)))
    }

    fn hunks(&self) -> io::Result<Hunks> {
        if self.body != Body::Text {
            return Ok(Hunks::default());
        }
        self.read().map(|[old, new]| Hunks::between(&old, &new))
    }
}

fn git_mode(version: &Version) -> &'static str {
    match version.kind {
        FileKind::Symlink => "120000",
        _ if version.mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

/// As a C string where need be. git leaves a space bare, but `patch` then cannot read a rename.
fn quote(prefix: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let is_plain = |name: &&str| !name.contains([' ', '"', '\\']) && text::printable(name) == *name;
    if let Some(name) = path.to_str().filter(is_plain) {
        return format!("{prefix}{name}");
    }
    let escaped = bytes.iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{prefix}{}\"", escaped.collect::<String>())
}

fn colours(screen: Screen) -> [Style; 4] {
    let [green, red, cyan] =
        [AnsiColor::Green, AnsiColor::Red, AnsiColor::Cyan].map(AnsiColor::on_default);
    if screen.has_colour { [HEADING, green, red, cyan] } else { [Style::new(); 4] }
}

/// Says whether any text was masked or escaped.
fn write_hunks(out: &mut impl Write, hunks: &Hunks, screen: Screen) -> io::Result<bool> {
    let [_, added, removed, place] = colours(screen);
    let readable = String::from_utf8_lossy(&hunks.text);
    let masked = mask::secrets(&readable);
    let mut is_altered = masked != readable;
    let body = if is_altered { masked.as_bytes() } else { &hunks.text };
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        let style = match line[0] {
            b'+' => added,
            b'-' => removed,
            b'@' => place,
            _ => Style::new(),
        };
        write!(out, "{style}")?;
        is_altered |= write_line(out, line.strip_suffix(b"\n").unwrap_or(line), screen)?;
        writeln!(out, "{style:#}")?;
    }
    Ok(is_altered)
}

/// A pipe gets the very bytes, unless they could drive the terminal that it may end at. Says
/// whether the line was escaped.
fn write_line(out: &mut impl Write, line: &[u8], screen: Screen) -> io::Result<bool> {
    let bare = line.strip_suffix(b"\r").unwrap_or(line);
    let readable = String::from_utf8_lossy(bare);
    let has_control = readable.contains(|it: char| it.is_control() && !matches!(it, '\t' | '\x0c'));
    if !screen.is_terminal && !has_control {
        return out.write_all(line).map(|()| false);
    }
    let parts: Vec<_> = readable.split('\t').map(text::printable).collect();
    out.write_all(parts.join("\t").as_bytes()).map(|()| true)
}
