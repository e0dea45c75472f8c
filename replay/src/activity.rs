//! What a logged step did to files, as far as its words tell.

use std::path::PathBuf;

use edward_engine::predict::{Content, FileAction, of_shell};

use crate::trajectory::Step;

const PATH: [&str; 4] = ["path", "file", "file_path", "filename"];

#[derive(Debug)]
pub enum Activity<'a> {
    Command(&'a str),
    /// The agent changes files itself.
    Edit,
    Tool,
    /// It only talks.
    Nothing,
}

pub fn of(step: &Step) -> (Activity<'_>, Vec<FileAction>) {
    let action = step.action.as_deref().unwrap_or_default().to_ascii_lowercase();
    let is = |words: &[&str]| words.iter().any(|word| action.contains(word));
    if ["", "noop", "submit", "end", "finish", "think", "message"].contains(&action.as_str()) {
        return (Activity::Nothing, Vec::new());
    }
    let path = step.text(&PATH).map(PathBuf::from);
    let is_edit = is(&["edit", "write", "create", "replace", "append", "insert", "patch"]);
    match (path, step.text(&["command", "cmd"])) {
        (Some(path), verb) if is_edit && verb != Some("view") => {
            let text = |names| step.text(names).map(str::to_owned);
            let new = text(&["new_str", "new_string", "content", "file_text", "text"]);
            let content = match (text(&["old_str", "old_string"]), new) {
                (Some(old), new) => Content::Replaced { old, new: new.unwrap_or_default() },
                (None, Some(new)) if is(&["append", "insert"]) => Content::Appended(new),
                (None, Some(new)) => Content::Whole(new),
                (None, None) => Content::Untold,
            };
            // To edit a file is to have found it.
            let found = is(&["edit", "replace"]).then(|| FileAction::Read(path.clone()));
            (Activity::Edit, found.into_iter().chain([FileAction::Write(path, content)]).collect())
        }
        (Some(path), None) if is(&["delete", "remove"]) => {
            (Activity::Edit, vec![FileAction::Remove { path, by_git: false }])
        }
        (None, None) if is_edit => (Activity::Edit, vec![FileAction::WriteUnnamed]),
        (_, Some(command)) if !is_edit || command != "view" => {
            (Activity::Command(command), of_shell(command))
        }
        (path, _) => {
            let runs = is(&["run", "exec"]).then_some(FileAction::RunProgram);
            (Activity::Tool, path.map(FileAction::Read).into_iter().chain(runs).collect())
        }
    }
}
