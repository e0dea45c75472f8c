//! `redline-report.md`.

use std::cmp::Reverse;

use edward_core::text;

use super::Source;
use super::trends::Trends;

const LONGEST_BAR: u64 = 30;

pub fn render(trends: &Trends) -> String {
    let from = |source| trends.by_source.get(&source).copied().unwrap_or_default();
    let mut totals = vec![
        ("Near misses", trends.total),
        ("… in runs", from(Source::Run)),
        (
            "… from check, scan and hook",
            from(Source::Check) + from(Source::Scan) + from(Source::Hook),
        ),
        ("… recorded by hand", from(Source::Record)),
        ("Runs", trends.runs),
        ("Commands and texts checked", trends.checks),
    ];
    totals.extend(
        (trends.unreadable > 0).then_some(("Unreadable records, left out", trends.unreadable)),
    );
    let mut page = format!("# Red-line report\n{}", table("Totals", "", totals));
    if trends.total == 0 {
        return page + "\nNo near miss has been recorded yet.\n";
    }
    for (heading, column, counts) in
        [("By rule", "Rule", &trends.by_rule), ("By category", "Category", &trends.by_category)]
    {
        let mut rows: Vec<_> = counts.iter().map(|(name, &count)| (name.as_str(), count)).collect();
        rows.sort_by_key(|&(_, count)| Reverse(count));
        page += &table(heading, column, rows);
    }
    let levels = trends.by_level.iter().rev().map(|(level, &count)| (level.name(), count));
    page += &table("By level", "Level", levels.collect());

    page += "\n## Trend by week\n\n| Week | Hits | block | warn | info | |\n|---|--:|--:|--:|--:|---|\n";
    let most = trends.by_week.values().map(|week| week.total).max().unwrap_or(1);
    for (name, week) in &trends.by_week {
        let bar = "█".repeat((week.total * LONGEST_BAR).div_ceil(most) as usize);
        let counts = [week.total, week.block, week.warn, week.info].map(|count| count.to_string());
        page += &format!("| {name} | {} | {bar} |\n", counts.join(" | "));
    }
    page
}

fn table(heading: &str, column: &str, rows: Vec<(&str, u64)>) -> String {
    let rows = rows.into_iter().map(|(name, count)| format!("| {} | {count} |\n", cell(name)));
    format!("\n## {heading}\n\n| {column} | Count |\n|---|--:|\n{}", rows.collect::<String>())
}

/// Anyone can record a name, so none may become markup.
fn cell(name: &str) -> String {
    let escape = |character| match character {
        '<' => "&lt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '|' | '`' | '*' | '[' | ']' | '~' | '$' => format!("\\{character}"),
        _ => character.to_string(),
    };
    text::printable(name).chars().map(escape).collect()
}
