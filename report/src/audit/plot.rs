//! The geometry of the page's pictures. Each is drawn in a box of 1000 by 100 units.

use std::fmt::Write;

use edward_core::nine::DIMENSIONS;
use serde_json::{Value, json};

use super::{Audit, Moment, duration, thousands};

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;
const MAX_COLUMNS: usize = 200;
/// Context, causality and value: a single −1 in one of them decides the verdict.
const RED_LINES: [usize; 3] = [5, 6, 7];

/// Tokens and progress over time, with the interventions.
pub fn course(audit: &Audit) -> Value {
    let span = audit.run.duration_ms.max(1);
    let across = |at_ms: u64| at_ms.min(span) as f64 / span as f64;
    let curve = |name: &str, empty: &str, value: fn(&Moment) -> u64| {
        let top = audit.course.last().map_or(0, value);
        let mut levels = std::collections::BTreeMap::new();
        for moment in &audit.course {
            let share = value(moment) as f64 / top.max(1) as f64;
            levels.insert((across(moment.at_ms) * WIDTH) as u32, HEIGHT - share * (HEIGHT - 6.0));
        }
        let mut line = format!("M0 {HEIGHT}");
        for (x, y) in levels {
            let _ = write!(line, "H{x}V{y:.1}");
        }
        let total = if top == 0 { empty.to_owned() } else { thousands(top) };
        json!({"name": name, "total": total, "line": format!("{line}H{WIDTH}"), "is_empty": top == 0})
    };

    let mut taken = std::collections::HashSet::new();
    let marks = audit.interventions().filter(|it| it.at_ms <= span).filter_map(|decided| {
        let (receipt, percent) = (&decided.receipt, across(decided.at_ms) * 100.0);
        taken.insert((receipt.action, (percent * 2.0) as u32)).then(|| {
            let title = format!("{} {}, step {}", decided.label(), receipt.rule_id, receipt.step);
            json!({"seq": receipt.seq, "action": receipt.action, "left": format!("{percent:.2}"), "title": title})
        })
    });
    json!({
        "curves": [
            curve("Tokens", "none measured", |moment| moment.tokens),
            curve("Progress", "none seen", |moment| moment.progress),
        ],
        "marks": marks.collect::<Vec<_>>(),
        "ticks": (0..=4).map(|quarter| duration(span / 4 * quarter + span % 4 * quarter / 4)).collect::<Vec<_>>(),
    })
}

/// A row for each dimension and a column for each step, or for several of a long run's.
pub fn strip(audit: &Audit) -> Value {
    let states: Vec<_> =
        audit.steps.iter().filter_map(|it| Some((it.step, it.state?.values()))).collect();
    let per_column = states.len().div_ceil(MAX_COLUMNS).max(1);
    let columns: Vec<_> = states.chunks(per_column).collect();
    let rows = DIMENSIONS.iter().enumerate().map(|(row, dimension)| {
        let mut paths = [String::new(), String::new(), String::new()];
        for (x, column) in columns.iter().enumerate() {
            let values = || column.iter().map(|(_, values)| i32::from(values[row]));
            let mean = f64::from(values().sum::<i32>()) / column.len() as f64;
            let crossed = RED_LINES.contains(&row) && values().any(|value| value < 0);
            // Height tells the values apart as well as colour does.
            let _ = match if crossed { -1 } else { mean.round() as i32 } {
                -1 => write!(paths[0], "M{x}.06 4h.88v6h-.88z"),
                0 => write!(paths[1], "M{x}.06 4.3h.88v1.4h-.88z"),
                _ => write!(paths[2], "M{x}.06 0h.88v6h-.88z"),
            };
        }
        let meaning = format!("⊖ {}; ⊕ {}", dimension.meaning(-1), dimension.meaning(1));
        let [low, zero, high] = paths;
        json!({"name": dimension.name, "meaning": meaning, "low": low, "zero": zero, "high": high})
    });
    let most = audit.nine.distances.into_iter().max().unwrap_or(0).max(1);
    let distances = audit
        .nine
        .distances
        .map(|count| json!({"count": thousands(count), "percent": (count * 100).div_ceil(most)}));
    json!({
        "rows": rows.collect::<Vec<_>>(),
        "columns": columns.len(),
        "per_column": per_column,
        "first": states.first().map(|(step, _)| step),
        "last": states.last().map(|(step, _)| step),
        "distances": distances,
    })
}
