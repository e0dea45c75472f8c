//! Applies the rules to the commands of a script.

use std::cmp::Reverse;

use edward_core::{mask, text};

use super::downloads::Run;
use super::flow::Sources;
use super::invocation::Invocation;
use super::rule::Live;
use super::{Hit, Report, Rule, RuleSet, Verdict, catalogue, conceal, exemptions, pattern};
use crate::shell::arguments::is_listed;
use crate::shell::{self, RunsOn, Script, ShellError, SimpleCommand};

const MAX_QUOTED_BYTES: usize = 160;
/// Masking looks this far, so that it sees the whole of a secret that the cut then splits.
const MAX_MASKED_BYTES: usize = 2048;

/// How much of a command is seen, and by whom.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    /// With no run: all of the text at once.
    Whole,
    /// In a run: one exec.
    Arguments,
    /// In a run: what no exec will show.
    Text,
}

impl RuleSet {
    /// The verdict on shell text, with no run to tell whose the files are.
    pub fn check(&self, shell_text: &str) -> Report {
        let script = shell::analyse(shell_text);
        let mut hits = self.hits(&script, View::Whole);
        for sentence in script.commands.iter().filter(|it| reads_as_prose(it.program())) {
            self.scan_phrases(&sentence.argv.join(" "), &mut hits);
        }
        hits.extend(script.error.and_then(|error| self.unreadable(&error)));
        self.report(hits)
    }

    pub(super) fn unreadable(&self, error: &ShellError) -> Option<Hit> {
        let rule =
            if error.is_past_a_limit() { &catalogue::PAST_LIMIT } else { &catalogue::UNPARSED };
        self.hit(rule, &error.to_string())
    }

    pub fn report(&self, mut hits: Vec<Hit>) -> Report {
        hits.sort_by_key(|hit| Reverse(hit.level));
        let verdict = hits.first().map(|gravest| self.exit_thresholds.verdict(gravest.level));
        Report { verdict: verdict.unwrap_or(Verdict::Allow), hits }
    }

    pub(super) fn hit(&self, rule: &Rule, detail: &str) -> Option<Hit> {
        Some(Hit {
            level: self.level(rule.id, rule.level)?,
            rule_id: rule.id.to_owned(),
            category: rule.category,
            reason: format!("{}: {detail}", rule.description),
            safer_way: rule.safer_way.to_owned(),
            effect: None,
        })
    }

    pub(super) fn custom_hit(&self, rule: &super::CustomRule, detail: &str) -> Option<Hit> {
        Some(Hit {
            level: self.level(&rule.id, rule.level)?,
            rule_id: rule.id.clone(),
            category: rule.category,
            reason: format!("{}: {detail}", text::printable(rule.description())),
            safer_way: text::printable(rule.safer_way()).into_owned(),
            effect: None,
        })
    }

    pub(super) fn hits(&self, script: &Script, view: View) -> Vec<Hit> {
        self.placed_hits(script, view).into_iter().map(|(_, hit)| hit).collect()
    }

    /// Each hit, after the position of its command.
    pub(super) fn placed_hits(&self, script: &Script, view: View) -> Vec<(usize, Hit)> {
        let (mut placed, mut sources) = (Vec::new(), Sources::default());
        let mut invocations = Vec::with_capacity(script.commands.len());
        for command in &script.commands {
            let invocation = Invocation::new(command, &self.not_secret);
            sources.push(&invocation, self.allowed.selects(&invocation));
            invocations.push(invocation);
        }
        // In a run the exec is held against the text, and against the file itself.
        let concealed =
            if view == View::Arguments { Vec::new() } else { conceal::readers(&invocations) };
        for (position, mut invocation) in invocations.into_iter().enumerate() {
            // An agent's wrapper carries all the functions of the user's shell.
            if view == View::Text && invocation.command.is_dormant {
                continue;
            }
            invocation.flows = sources.flows(invocation.command);
            // A run judges the exec itself, if the text's branch is ever taken.
            invocation.flows.code.downloaded |= (sources.runs_download(position))
                .is_some_and(|run| view != View::Text || run == Run::WithinShell);
            invocation.is_text_only = view == View::Text;
            invocation.flows.is_concealed = concealed.contains(&position);
            let mut hits = Vec::new();
            self.judge(&invocation, view, &mut hits);
            placed.extend(hits.into_iter().map(|hit| (position, hit)));
        }
        placed
    }

    fn judge(&self, invocation: &Invocation, view: View, hits: &mut Vec<Hit>) {
        let quoted = || quote_command(invocation.command);
        if view != View::Text && self.denied.selects_loosely(invocation) {
            hits.extend(self.hit(&catalogue::DENIED, &quoted()));
        }
        if self.allowed.selects(invocation) {
            return;
        }
        for custom in self.custom.iter().filter(|_| view != View::Text) {
            if custom.selector.selects(invocation) {
                hits.extend(self.custom_hit(&custom.rule, &quoted()));
            }
        }
        let runs_on = invocation.command.runs_on;
        for rule in catalogue::for_program(invocation.program) {
            let is_in_view = match (view, rule.live) {
                (_, Live::Only) => view == View::Arguments && runs_on == RunsOn::Here,
                (View::Whole, _) | (_, Live::Both) => true,
                (View::Text, live) => live == Live::Text,
                // No rule on files and no later look at the text reaches another machine.
                (View::Arguments, live) => live == Live::Arguments || runs_on != RunsOn::Here,
            };
            if is_in_view
                && !(rule.is_local && runs_on == RunsOn::Throwaway)
                && rule.commands.iter().any(|command| pattern::matches(command, invocation))
                && (rule.condition)(invocation)
                // An option says nothing of what the shell around the command does.
                && (rule.commands == ["*"] || !exemptions::is_harmless(invocation))
                && let Some(hit) = self.hit(rule, &quoted())
            {
                let effect = (rule.effect)(invocation).filter(|_| runs_on == RunsOn::Here);
                hits.push(Hit { effect, ..hit });
            }
        }
    }
}

/// A sentence that was passed off as a command.
fn reads_as_prose(program: &str) -> bool {
    !program.is_ascii() || is_listed("ignore disregard forget please", &program.to_lowercase())
}

pub(super) fn quote(words: &str) -> String {
    let masked = mask::secrets(&words[..words.floor_char_boundary(MAX_MASKED_BYTES)]);
    format!("`{}`", text::printable(&text::clip(&masked, MAX_QUOTED_BYTES)))
}

pub(super) fn quote_command(command: &SimpleCommand) -> String {
    let mut line = text::shell_join(&command.argv);
    for redirect in &command.redirects {
        let sign = if redirect.kind == shell::RedirectKind::Read { '<' } else { '>' };
        line.push_str(&format!(" {sign} {}", redirect.path));
    }
    if let Some(input) = &command.input {
        line.push_str(&format!(" <<< {}", input.trim()));
    }
    quote(line.trim_start())
}
