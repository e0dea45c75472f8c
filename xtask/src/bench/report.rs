//! The figures as a Markdown table, and as JSON.

use std::{fmt, fs};

use serde_json::{Value, json};

use super::contender::Contender;
use super::measure::Samples;
use super::site::{Case, User};
use super::workload::{Aim, Figure};

/// A share of stolen CPU time that is worth a note.
const BUSY_HOST: f64 = 0.02;

pub struct Row {
    pub case: Case,
    pub results: Vec<(Contender, Samples)>,
    /// The share of the CPU time wanted meanwhile that the host gave to others.
    pub stolen: f64,
}

#[derive(Clone, Copy)]
enum Column {
    Of(Contender),
    OverUnread(Contender),
    Aim,
}

fn columns(contenders: &[Contender]) -> Vec<Column> {
    let mut columns = Vec::new();
    for &contender in contenders {
        let is_compared = contender.is_edward() && contenders.contains(&Contender::Unread);
        columns.push(Column::Of(contender));
        columns.extend(is_compared.then_some(Column::OverUnread(contender)));
        columns.extend((contender == Contender::Edward).then_some(Column::Aim));
    }
    columns
}

impl Row {
    fn samples(&self, contender: Contender) -> &[f64] {
        let found = self.results.iter().find(|(it, _)| *it == contender);
        found.and_then(|(_, samples)| samples.as_deref().ok()).unwrap_or_default()
    }

    /// The median over rounds, each run compared with the other's of its own round.
    fn paired(&self, own: Contender, other: Contender, by: fn(f64, f64) -> f64) -> Option<f64> {
        let pairs = self.samples(own).iter().zip(self.samples(other));
        median(pairs.map(|(&own, &other)| by(own, other)).collect())
    }

    fn figure(&self, contender: Contender) -> Option<f64> {
        let added = || self.paired(contender, Contender::Bare, |own, bare| own - bare);
        match self.case.workload.figure() {
            Figure::TimesBare => self.paired(contender, Contender::Bare, |own, bare| own / bare),
            Figure::AddedMs => added(),
            Figure::AddedMicrosEach => added().map(|ms| self.micros_each(ms)),
            Figure::PeakMb => median(self.samples(contender).to_vec()),
        }
    }

    fn over_unread(&self, contender: Contender) -> Option<f64> {
        let ratio = self.paired(contender, Contender::Unread, |own, unread| own / unread);
        ratio.filter(|_| self.case.workload.figure() == Figure::TimesBare)
    }

    fn micros_each(&self, ms: f64) -> f64 {
        ms * 1e3 / f64::from(self.case.workload.size(self.case.scale))
    }

    fn show(&self, figure: f64) -> String {
        match self.case.workload.figure() {
            Figure::TimesBare => format!("{figure:.2}×"),
            Figure::AddedMs => format!("{figure:+.1} ms"),
            Figure::AddedMicrosEach => format!("{figure:+.0} µs"),
            Figure::PeakMb => format!("{figure:.0} MB"),
        }
    }

    fn show_time(&self, ms: f64) -> String {
        match self.case.workload.figure() {
            Figure::AddedMicrosEach => format!("{:.0} µs", self.micros_each(ms)),
            _ if ms < 10.0 => format!("{ms:.1} ms"),
            _ if ms < 1e3 => format!("{ms:.0} ms"),
            _ => format!("{:.1} s", ms / 1e3),
        }
    }

    fn show_aim(&self) -> Option<String> {
        let (text, limit, reached) = match self.case.workload.aim()? {
            Aim::OverUnread(limit) => {
                (format!("{limit:.2}× unread"), limit, self.over_unread(Contender::Edward))
            }
            Aim::AtMost(limit) => (self.show(limit), limit, self.figure(Contender::Edward)),
        };
        Some(if reached.is_some_and(|it| it > limit) { format!("{text}, missed") } else { text })
    }

    fn cell(&self, column: Column) -> Option<String> {
        match column {
            Column::Of(it) if self.failures().any(|(who, _)| who == it) => Some("failed".into()),
            Column::Of(Contender::Bare) => {
                median(self.samples(Contender::Bare).to_vec()).map(|ms| self.show_time(ms))
            }
            Column::Of(it) => self.figure(it).map(|figure| self.show(figure)),
            Column::OverUnread(it) => self.over_unread(it).map(|ratio| format!("{ratio:.2}×")),
            Column::Aim => self.show_aim(),
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = (Contender, &String)> {
        self.results.iter().filter_map(|(who, samples)| Some((*who, samples.as_ref().err()?)))
    }

    fn rounds(&self) -> usize {
        self.results.iter().map(|&(it, _)| self.samples(it).len()).max().unwrap_or(0)
    }

    fn title(&self) -> String {
        self.case.workload.title(self.case.scale)
    }

    fn user(&self) -> &'static str {
        match self.case.user {
            User::Ordinary => "user",
            User::Root => "root",
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "| {} | {} | {} |", self.title(), self.user(), self.rounds())?;
        let contenders: Vec<_> = self.results.iter().map(|&(contender, _)| contender).collect();
        let mut cells = columns(&contenders).into_iter().map(|column| self.cell(column));
        cells.try_for_each(|cell| write!(formatter, " {} |", cell.unwrap_or_default()))
    }
}

fn median(mut figures: Vec<f64>) -> Option<f64> {
    figures.sort_by(f64::total_cmp);
    let upper = figures.get(figures.len() / 2)?;
    Some(upper.midpoint(figures[(figures.len() - 1) / 2]))
}

pub fn heading(contenders: &[Contender]) -> String {
    let name = |column| match column {
        Column::Of(Contender::Bare) => "Bare".into(),
        Column::Of(Contender::Unread) => "Unread".into(),
        Column::Of(contender) => contender.name(),
        Column::OverUnread(contender) => format!("{} ÷ unread", contender.name()),
        Column::Aim => "Aim".into(),
    };
    let names: Vec<_> = columns(contenders).into_iter().map(name).collect();
    let rules = "--:|".repeat(names.len());
    format!("| Work | As | Rounds | {} |\n|---|---|--:|{rules}", names.join(" | "))
}

pub fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    format!(
        "Linux {}, {} cores, {}, load {}",
        read("/proc/sys/kernel/osrelease").trim(),
        std::thread::available_parallelism().map_or(1, usize::from),
        model.map_or(std::env::consts::ARCH, |(_, model)| model),
        read("/proc/loadavg").split(' ').next().unwrap_or_default(),
    )
}

pub fn notes(rows: &[Row]) -> String {
    let mut notes = vec![
        "Each figure is the median over the rounds, against the bare run of the same round unless \
         its column says otherwise.\n"
            .to_owned(),
    ];
    for row in rows {
        let case = format!("- {}, as {}:", row.title(), row.user());
        if row.stolen >= BUSY_HOST {
            let percent = row.stolen * 100.0;
            notes.push(format!("{case} the host withheld {percent:.0}% of the CPU time."));
        }
        for (contender, why) in row.failures() {
            let why = why.lines().take(3).collect::<Vec<_>>().join(" ").replace('`', "'");
            notes.push(format!("{case} {} failed with `{why}`.", contender.name()));
        }
    }
    notes.join("\n")
}

pub fn json(rows: &[Row]) -> Value {
    let rows = rows.iter().map(|row| {
        let results = row.results.iter().map(|&(contender, ref samples)| match samples {
            Ok(samples) => json!({
                "contender": contender.name(),
                "figure": row.figure(contender),
                "over_unread": row.over_unread(contender),
                "samples": samples,
            }),
            Err(error) => json!({"contender": contender.name(), "error": error}),
        });
        let results: Vec<_> = results.collect();
        json!({"work": row.title(), "as": row.user(), "stolen": row.stolen, "results": results})
    });
    json!({"machine": machine(), "rows": rows.collect::<Vec<_>>()})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::workload::Workload;

    fn row(workload: Workload) -> Row {
        let results = vec![
            (Contender::Bare, Ok(vec![100.0, 200.0, 100.0])),
            (Contender::Unread, Ok(vec![125.0, 250.0, 125.0])),
            (Contender::Edward, Ok(vec![200.0, 400.0, 900.0])),
            (Contender::Nono, Err("no\nsandbox".into())),
        ];
        Row { case: Case { workload, scale: 1, user: User::Root }, results, stolen: 0.25 }
    }

    #[test]
    fn a_figure_is_the_median_of_paired_rounds() {
        assert_eq!(
            row(Workload::Unpack).to_string(),
            "| Unpack and remove 5,000 files | root | 3 | 100 ms | 1.25× | 2.00× | 1.60× \
             | 1.50× unread, missed | failed |"
        );
        assert_eq!(
            row(Workload::Connections).to_string(),
            "| Each of 5,000 connections | root | 3 | 20 µs | +5 µs | +40 µs |  | +100 µs | failed |"
        );
        let notes = notes(&[row(Workload::Unpack)]);
        assert!(notes.contains("`no sandbox`") && notes.contains("withheld 25%"), "{notes}");
    }
}
