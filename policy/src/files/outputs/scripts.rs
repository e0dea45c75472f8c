//! What a project's committed scripts remove, and what they have a builder write.

use std::path::{Path, PathBuf};

use edward_core::host::Host;
use edward_core::{Exec, text};
use serde_json::Value;

use super::is_named;
use super::tools::{Tool, Work};
use crate::shell::{self, SimpleCommand};

const MAX_SCRIPT_BYTES: u64 = 64 << 10;
const MAKEFILES: &[&str] = &["Makefile", "GNUmakefile", "makefile", "justfile", "Justfile"];
const REMOVERS: &[&str] = &["rm", "rimraf", "del", "del-cli"];

#[derive(Default)]
pub struct Scripts {
    pub removed: Vec<PathBuf>,
    pub built: Vec<(PathBuf, Tool)>,
}

pub fn is_script(file: &Path) -> bool {
    is_named(file, &["*.sh", "package.json"]) || is_named(file, MAKEFILES)
}

impl Scripts {
    /// Only a script as it was committed before the run is the project's word.
    pub fn read(&mut self, file: &Path, host: &dyn Host) {
        let bytes = host.read(file, MAX_SCRIPT_BYTES).or(Vec::new());
        let (mut found, folder) = (Self::default(), file.parent().unwrap_or(file));
        for shell_text in shell_texts(file, &text::decode(&bytes)) {
            let commands = shell::commands(&shell_text).unwrap_or_default();
            commands.iter().for_each(|command| found.note(command, folder, host));
        }
        let is_committed = |work_tree| host.is_as_committed_at_launch(work_tree, file);
        if !(found.removed.is_empty() && found.built.is_empty())
            && host.work_tree_of(file).or(None).is_some_and(is_committed)
            && host.left_by_job(file, file).is_none()
        {
            self.removed.append(&mut found.removed);
            self.built.append(&mut found.built);
        }
    }

    fn note(&mut self, command: &SimpleCommand, folder: &Path, host: &dyn Host) {
        let Some((program, words)) = command.argv.split_first() else { return };
        let cwd = folder.join(&command.directory);
        if REMOVERS.contains(&command.program()) {
            let operands = words.iter().filter(|word| !word.starts_with('-'));
            let folders = operands.map(|word| word.trim_end_matches("/*"));
            self.removed.extend(folders.map(|it| host.real_path(&cwd.join(it))));
            return;
        }
        let argv = command.argv.iter().map(Into::into).collect();
        if let Some(Work::Builds { tool, named_output: Some(output) }) =
            Work::of(&Exec { program: program.into(), argv, cwd }, host)
        {
            self.built.push((output, tool));
        }
    }
}

fn shell_texts(file: &Path, content: &str) -> Vec<String> {
    if is_named(file, &["package.json"]) {
        let manifest: Value = serde_json::from_str(content).unwrap_or_default();
        let scripts = manifest["scripts"].as_object().into_iter().flat_map(|it| it.values());
        scripts.filter_map(Value::as_str).map(str::to_owned).collect()
    } else if is_named(file, MAKEFILES) {
        let joined = content.replace("\\\n", " ");
        let recipes = joined.lines().filter(|line| line.starts_with(['\t', ' ']));
        recipes.map(|line| line.trim_start_matches(['\t', ' ', '@', '-']).to_owned()).collect()
    } else {
        vec![content.to_owned()]
    }
}
