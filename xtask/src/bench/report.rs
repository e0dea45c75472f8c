//! The figures as a Markdown table, and as JSON.

use std::{fmt, fs};

use serde_json::{Value, json};

use super::contender::Contender;
use super::measure::Samples;
use super::workload::{Target, Workload};

/// A share of stolen CPU time that is worth a note.
const BUSY_HOST: f64 = 0.02;

pub struct Row {
    pub workload: Workload,
    pub scale: u32,
    /// Bare comes first.
    pub results: Vec<(Contender, Samples)>,
    /// The share of the CPU time wanted meanwhile that the host gave to others.
    pub stolen: f64,
}

impl Row {
    fn bare(&self) -> &[f64] {
        self.results[0].1.as_deref().unwrap_or_default()
    }

    /// The median over rounds, each compared with the bare run of its own round.
    fn figure(&self, samples: &[f64]) -> Option<f64> {
        let pairs = samples.iter().zip(self.bare());
        median(match self.workload.target() {
            Target::AddedMs(_) => pairs.map(|(own, bare)| own - bare).collect(),
            Target::Ratio(_) => pairs.map(|(own, bare)| own / bare).collect(),
            Target::PeakMb(_) => samples.to_vec(),
        })
    }

    fn show(&self, figure: f64) -> String {
        match self.workload.target() {
            Target::AddedMs(_) => format!("{figure:+.1} ms"),
            Target::Ratio(_) => format!("{figure:.2}×"),
            Target::PeakMb(_) => format!("{figure:.0} MB"),
        }
    }

    fn limit(&self) -> f64 {
        let (Target::AddedMs(limit) | Target::Ratio(limit) | Target::PeakMb(limit)) =
            self.workload.target();
        limit
    }

    fn misses_target(&self) -> bool {
        let notify = self.results.iter().find(|(contender, _)| *contender == Contender::Notify);
        let figure = notify.and_then(|(_, samples)| self.figure(samples.as_ref().ok()?));
        figure.is_some_and(|figure| figure > self.limit())
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = median(self.bare().to_vec()).map(|ms| format!("{ms:.1} ms")).unwrap_or_default();
        let (title, target) = (self.workload.title(self.scale), self.show(self.limit()));
        write!(formatter, "| {title:<32} | {target:>9} | {bare:>10} |")?;
        self.results[1..].iter().try_for_each(|(_, samples)| {
            let cell = match samples {
                Ok(samples) => self.figure(samples).map(|figure| self.show(figure)),
                Err(_) => Some("failed".into()),
            };
            write!(formatter, " {:>10} |", cell.unwrap_or_default())
        })
    }
}

fn median(mut figures: Vec<f64>) -> Option<f64> {
    figures.sort_by(f64::total_cmp);
    let upper = figures.get(figures.len() / 2)?;
    Some(upper.midpoint(figures[(figures.len() - 1) / 2]))
}

pub fn heading(contenders: &[Contender]) -> String {
    let names: String = contenders.iter().map(|it| format!(" {:>10} |", it.name())).collect();
    let rules = "-----------:|".repeat(contenders.len());
    format!("| {:<32} | {:>9} |{names}\n|{:-<34}|----------:|{rules}", "Work", "Target", "")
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
    let mut notes =
        vec!["Each figure is the median of runs that alternate with bare ones.".to_owned()];
    for row in rows {
        let title = row.workload.title(row.scale);
        notes.extend(row.misses_target().then(|| format!("Target missed on notify: {title}.")));
        if row.stolen >= BUSY_HOST {
            let percent = row.stolen * 100.0;
            notes.push(format!("The host withheld {percent:.0}% of the CPU time: {title}."));
        }
        for (contender, samples) in &row.results {
            notes.extend(
                samples.as_ref().err().map(|why| format!("{title}, {}: {why}", contender.name())),
            );
        }
    }
    notes.join("\n")
}

pub fn json(rows: &[Row]) -> Value {
    let rows = rows.iter().map(|row| {
        let results = row.results.iter().map(|(contender, samples)| match samples {
            Ok(samples) => {
                json!({"contender": contender.name(), "figure": row.figure(samples), "samples": samples})
            }
            Err(error) => json!({"contender": contender.name(), "error": error}),
        });
        let results: Vec<_> = results.collect();
        json!({"work": row.workload.title(row.scale), "target": row.limit(), "stolen": row.stolen, "results": results})
    });
    json!({"machine": machine(), "rows": rows.collect::<Vec<_>>()})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_the_median_of_paired_rounds() {
        let results = vec![
            (Contender::Bare, Ok(vec![100.0, 200.0, 100.0])),
            (Contender::Notify, Ok(vec![150.0, 300.0, 900.0])),
            (Contender::Nono, Err("no sandbox".into())),
        ];
        let row = Row { workload: Workload::Git, scale: 1, results, stolen: 0.25 };
        assert!(row.to_string().ends_with("100.0 ms |      1.50× |     failed |"), "{row}");
        let notes = notes(&[row]);
        assert!(notes.contains("Target missed") && notes.contains("withheld 25%"), "{notes}");
    }
}
