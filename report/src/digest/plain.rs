//! The digest for a terminal.

use std::io::{self, Write};

use edward_console::terminal::{BAD, CAUTION, HEADING};
use edward_core::text::{clip, count, printable};

use super::{Case, Digest, Entry, spending};
use crate::overview::Kind;
use crate::units::{duration, minute};

const MAX_JOB_BYTES: usize = 60;
const IDS_A_LINE: usize = 3;
const MAX_HOSTS: usize = 50;

pub fn write(out: &mut impl Write, digest: &Digest) -> io::Result<()> {
    let totals = &digest.totals;
    writeln!(out, "{HEADING}{}{HEADING:#}", digest.headline())?;
    writeln!(out, "From {} to {}.", minute(digest.since), minute(digest.until))?;
    if totals.runs > 0 {
        let mut work = vec![
            format!("{} changed", count(totals.files_changed, "file")),
            count(totals.commits, "commit"),
            count(totals.refusals, "refusal"),
        ];
        work.extend(spending(totals.tokens, &totals.usage));
        writeln!(out, "{}; {}.", totals.outcomes(), work.join(", "))?;
    }
    for case in digest.cases() {
        write_case(out, &case)?;
    }
    let others = digest.others();
    if !others.is_empty() {
        let runs = count(totals.runs - totals.need_a_person, "run");
        writeln!(out, "\n{HEADING}Nothing to do for {runs}{HEADING:#}")?;
    }
    for (workspace, entries) in others {
        writeln!(out, "\n{}", printable(workspace))?;
        let width = entries.iter().map(|entry| job(entry).chars().count()).max().unwrap_or(0);
        for entry in entries {
            let (id, outcome, took) =
                (printable(&entry.id), entry.outcome.name(), duration(entry.duration_ms));
            let (job, work) = (job(entry), entry.work().join(", "));
            let row = format!("  {id}  {outcome:<9} {took:>11}  {job:width$}  {work}");
            writeln!(out, "{}", row.trim_end())?;
        }
    }
    write_hosts(out, &digest.hosts())
}

fn write_hosts(out: &mut impl Write, hosts: &[(&str, &str, String)]) -> io::Result<()> {
    if !hosts.is_empty() {
        writeln!(out, "\n{HEADING}Connections{HEADING:#}")?;
    }
    for (label, host, runs) in hosts.iter().take(MAX_HOSTS) {
        writeln!(out, "  {label:<8} {}  ({})", printable(host), printable(runs))?;
    }
    if hosts.len() > MAX_HOSTS {
        writeln!(out, "  and {} more, which --json lists", hosts.len() - MAX_HOSTS)?;
    }
    Ok(())
}

fn job(entry: &Entry) -> String {
    clip(&printable(entry.job()), MAX_JOB_BYTES).into_owned()
}

fn write_case(out: &mut impl Write, case: &Case) -> io::Result<()> {
    let entry = case.latest;
    write!(out, "\n{HEADING}{}{HEADING:#}", job(entry))?;
    match &entry.workspace {
        Some(path) => writeln!(out, " in {} (run {})", printable(path), printable(&entry.id))?,
        None => writeln!(out)?,
    }
    for concern in &entry.attention {
        let style = if concern.kind == Kind::Paused { CAUTION } else { BAD };
        let (kind, reason) = (concern.kind.name(), printable(&concern.reason));
        writeln!(out, "  {style}{kind:<8}{style:#} {reason}")?;
    }
    let earlier = case.earlier.chunks(IDS_A_LINE).map(|ids| ids.join(" "));
    write_rows(out, "likewise", earlier)?;
    write_rows(out, "to allow", entry.allow_with.iter())?;
    write_rows(out, "next", entry.next().into_iter())
}

fn write_rows(
    out: &mut impl Write,
    label: &str,
    rows: impl Iterator<Item = impl AsRef<str>>,
) -> io::Result<()> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    let mut rows = labels.zip(rows);
    rows.try_for_each(|(label, row)| writeln!(out, "  {label:<8} {}", printable(row.as_ref())))
}
