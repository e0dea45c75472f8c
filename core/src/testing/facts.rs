//! What a run's end says of its tests, in the summary, `--result` and the closing receipt.

use serde::{Deserialize, Serialize};

use super::Change;
use crate::StepId;

/// How many names a sentence gives.
const MAX_NAMED: usize = 5;
/// How many entries a list keeps.
const MAX_LISTED: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub last_run: Option<LastRun>,
    /// Found tests, and found files that belong to the tests.
    pub removed: Vec<Test>,
    pub skipped: Vec<Test>,
    pub changed: Vec<Test>,
    /// How many more belong in those three lists.
    pub left_out: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastRun {
    pub step: StepId,
    pub command: String,
    /// `None` where the kernel could not tell.
    pub passed: Option<bool>,
    pub exit_code: Option<i32>,
    /// Workspace files that were changed once it had ended; the first few.
    pub edited_after: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Test {
    pub path: String,
    /// `None` for the file as a whole.
    pub name: Option<String>,
}

impl Facts {
    pub fn list(&mut self, change: Change, test: Test) {
        let list = match change {
            Change::Removed => &mut self.removed,
            Change::Skipped => &mut self.skipped,
            Change::Changed => &mut self.changed,
        };
        if list.len() == MAX_LISTED {
            self.left_out += 1;
        } else if !list.contains(&test) {
            list.push(test);
        }
    }

    /// One for each fact, with no capital and no full stop. A run that met no tests has none.
    pub fn sentences(&self) -> Vec<String> {
        let lists =
            [("removed", &self.removed), ("skipped", &self.skipped), ("changed", &self.changed)];
        let listed = lists.into_iter().filter(|(_, tests)| !tests.is_empty());
        let listed: Vec<_> =
            listed.map(|(verb, tests)| format!("tests {verb}: {}", some(tests))).collect();
        let never_ran = (!listed.is_empty()).then(|| "no test command was run".to_owned());
        self.last_run
            .as_ref()
            .map(LastRun::sentence)
            .or(never_ran)
            .into_iter()
            .chain(listed)
            .collect()
    }
}

impl LastRun {
    fn sentence(&self) -> String {
        let result = match self.exit_code {
            Some(0) => "passed".to_owned(),
            Some(code) => format!("failed with {code}"),
            None => "has no known result".to_owned(),
        };
        let since = match self.edited_after.as_slice() {
            [] => "nothing was edited after it".to_owned(),
            files => format!("edited after it: {}", some(files)),
        };
        format!(
            "the last test command {result} (`{}`); {since}",
            crate::text::clip(&self.command, 120)
        )
    }
}

impl std::fmt::Display for Test {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.path)?;
        self.name.iter().try_for_each(|name| write!(formatter, "::{name}"))
    }
}

fn some(items: &[impl ToString]) -> String {
    let mut names: Vec<_> = items.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    names.extend((items.len() > MAX_NAMED).then(|| "…".to_owned()));
    names.join(", ")
}
