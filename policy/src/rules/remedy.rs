//! Finds the single commands to allow, so that a hint need not switch a red line off.

use edward_core::{mask, text};

use super::RuleSet;
use crate::Grant;
use crate::shell::{self, arguments::is_listed};

const MAX_COMMAND_BYTES: usize = 400;
const MAX_TRIED: usize = 200;

impl RuleSet {
    /// The commands of `shell_text` that break the rule, if allowing just those clears the text.
    pub fn remedy(&self, rule_id: &str, shell_text: &str) -> Option<Grant> {
        let breaks = |rules: &Self, text: &str| {
            rules.check(text).hits.iter().any(|hit| hit.rule_id == rule_id)
        };
        let script = shell::analyse(shell_text);
        let commands = script.commands.iter().filter(|it| !it.is_launcher && !it.argv.is_empty());
        let (mut culprits, mut downloads) = (Vec::new(), Vec::new());
        for command in commands.take(MAX_TRIED) {
            let words =
                [command.program()].into_iter().chain(command.argv[1..].iter().map(String::as_str));
            let line = text::shell_join(&words.collect::<Vec<_>>());
            if breaks(self, &line) {
                culprits.push(line);
            } else if is_listed("curl wget", command.program()) {
                downloads.push(line);
            }
        }
        let chosen = if culprits.is_empty() { downloads } else { culprits };
        let mut allowing = self.clone();
        for line in &chosen {
            // A hint is shown and stored, and a variable's value is not known yet.
            let is_fit = line.len() <= MAX_COMMAND_BYTES
                && !line.contains(['$', '`', '\n'])
                && mask::secrets(line) == *line;
            allowing.allow_command(line).ok().filter(|()| is_fit)?;
        }
        (breaks(self, shell_text) && !breaks(&allowing, shell_text))
            .then(|| Grant::all(chosen.into_iter().map(Grant::Command).collect()))
    }
}
