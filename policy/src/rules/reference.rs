//! The rule reference of the manual.

use super::catalogue;
use super::registry::{self, Entry, Kind};

/// The tables of `docs/rules.md`. A test keeps that page equal to them.
pub fn markdown() -> String {
    let mut page = String::new();
    for (topic, rules) in catalogue::TOPICS {
        page += &format!(
            "\n### {topic}\n\n| Rule | Level | Category | Catches | Example | Safer way |\n{}|\n",
            "|---".repeat(6)
        );
        for rule in *rules {
            let example = rule.matches.first().map(|text| format!("`{text}`")).unwrap_or_default();
            let scope = if rule.is_live_only() { " (in a live run only)" } else { "" };
            let cells = [
                &format!("`{}`", rule.id),
                rule.level.name(),
                rule.category.name(),
                &format!("{}{scope}", rule.description),
                &example,
                rule.safer_way,
            ];
            page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    page += "\n### Rules on files\n\nThese judge each call of a live run, whatever program makes it. \
             Each blocks.\n\n| Rule | Catches | Safer way |\n|---|---|---|\n";
    for rule in registry::all().filter(|rule| rule.kind == Kind::File) {
        page += &format!("| `{}` | {} | {} |\n", rule.id, rule.description, rule.safer_way);
    }
    for (kind, topic, subject) in [
        (Kind::Connection, "connections", "each [connection](network.md) of a live run"),
        (Kind::Secret, "secrets", "what a live run does with [secrets](secrets.md)"),
    ] {
        page += &format!(
            "\n### Rules on {topic}\n\nThese judge {subject}.\n\n\
             | Rule | Level | Catches | Safer way |\n|---|---|---|---|\n"
        );
        for Entry { id, level, description, safer_way, .. } in
            registry::all().filter(|rule| rule.kind == kind)
        {
            page += &format!("| `{id}` | {level} | {description} | {safer_way} |\n");
        }
    }
    page += "\n### Other ids in receipts\n\nThe [detectors](detectors.md) have their own page. `--allow` \
             switches none of these off; `edward rules ID` says what does.\n\n\
             | Id | Level | Means | What to do |\n|---|---|---|---|\n";
    let is_other = |kind| {
        !matches!(
            kind,
            Kind::RedLine | Kind::File | Kind::Connection | Kind::Secret | Kind::Detector
        )
    };
    for Entry { id, level, description, safer_way, .. } in
        registry::all().filter(|it| is_other(it.kind))
    {
        page += &format!("| `{id}` | {level} | {description} | {safer_way} |\n");
    }
    page
}
