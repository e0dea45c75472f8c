//! Single files that a build can make again, whatever folder they are in.

use std::path::Path;

use edward_core::{FileFacts, FileKind, text};

use crate::files::classifier::Classifier;
use crate::files::paths::is_under;

const MAX_MANIFEST_BYTES: u64 = 16 << 10;
/// How programs begin: for Linux, Windows, macOS and WebAssembly.
const MAGIC_NUMBERS: &[&[u8]] = &[b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\0asm"];

impl Classifier<'_> {
    pub fn is_product(&self, path: &Path, facts: FileFacts) -> bool {
        self.is_in_cleaned_output(path) || self.is_own_modules_program(path, facts)
    }

    /// Whether the project's own scripts remove and rebuild it, and it holds nobody's edits.
    fn is_in_cleaned_output(&self, path: &Path) -> bool {
        let holds_no_edits = |work_tree| {
            self.host.is_as_committed(work_tree, path) || self.host.holds_jobs_edit(work_tree, path)
        };
        self.declared.get().is_some_and(|declared| declared.is_cleaned(path, self.host))
            && !self.state.tracker.origins.was_moved(path)
            && self.work_tree_of(path).is_some_and(holds_no_edits)
    }

    /// Go writes into each program the module that it is built from, which tells the project's own
    /// from one that was downloaded.
    fn is_own_modules_program(&self, path: &Path, facts: FileFacts) -> bool {
        if facts.kind != FileKind::File || facts.mode & 0o100 == 0 {
            return false;
        }
        let is_program = |start: Vec<u8>| MAGIC_NUMBERS.iter().any(|it| start.starts_with(it));
        let is_ignored = |work_tree| self.host.ignores(work_tree, path, false).or(false);
        let is_built_from = |module: String| {
            // The second is for `go build main.go`.
            let marks = [format!("\nmod\t{module}\t"), format!("\ndep\t{module}\t(devel)")];
            self.host.holds_any(path, &marks)
        };
        self.host.read(path, 4).known().is_some_and(is_program)
            && self.work_tree_of(path).is_some_and(is_ignored)
            && !self.is_tracked(path)
            && self.go_module_around(path).is_some_and(is_built_from)
    }

    fn go_module_around(&self, path: &Path) -> Option<String> {
        let mut folders =
            path.ancestors().skip(1).take_while(|it| is_under(it, &self.places.workspace));
        let manifest = folders
            .find_map(|it| self.host.read(&it.join("go.mod"), MAX_MANIFEST_BYTES).known())?;
        text::decode(&manifest).lines().find_map(|line| {
            let mut words = line.split_whitespace();
            words.next().filter(|word| *word == "module")?;
            Some(words.next()?.trim_matches('"').to_owned())
        })
    }
}
