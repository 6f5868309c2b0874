//! The report in a screenful: counts by stage, figures, and then whatever did not pass.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use clap::ValueEnum;

use crate::bench::extents;
use crate::bisect::WITHOUT;
use crate::figure::{Entry, Figure, Target, figures};
use crate::job::Verdict;
use crate::margin::{margins, outcome};
use crate::report::{Record, Report};
use crate::stage::Stage;

/// Limits that keep the table short. The JSON has everything.
const REASONS: usize = 20;
const NAMES: usize = 3;
const REASON_CHARS: usize = 160;

pub struct Table<'a>(pub &'a Report);

impl Display for Table<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Report { build, machine, records, .. } = self.0;
        let [driver, processor] =
            [&machine.driver, &machine.processor].map(|text| text.as_deref().unwrap_or("unknown"));
        writeln!(f, "tile-kernel {} on {}", build.commit, machine.device)?;
        writeln!(f, "NVIDIA driver: {driver}; host: {processor}, {} threads", machine.threads)?;
        if let Some(warning) = self.0.warning() {
            writeln!(f, "{warning}")?;
        }
        if !machine.without.is_empty() {
            writeln!(f, "Every job had {WITHOUT}={}", machine.without)?;
        }
        writeln!(f)?;
        for &stage in Stage::value_variants() {
            writeln!(f, "{:<10} {}", stage.name(), counts(records, stage))?;
        }
        let figures = figures(self.0);
        write_figures(f, &figures)?;
        margins(&figures, self.0.scale).iter().try_for_each(|margin| writeln!(f, "{margin}"))?;
        write_reasons(f, records)?;
        write_bisections(f, records)?;
        writeln!(f, "\n{}", if self.0.passed() { "Nothing failed." } else { "NOT PASSED." })
    }
}

fn counts(records: &[Record], stage: Stage) -> String {
    let counts = Verdict::ALL.into_iter().filter_map(|verdict| {
        let count = records.iter().filter(|it| it.stage == stage && it.verdict == verdict).count();
        (count > 0).then(|| format!("{count} {}", verdict.words()))
    });
    Some(Vec::from_iter(counts).join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or("not run".into())
}

fn write_figures(f: &mut Formatter<'_>, figures: &[Figure]) -> fmt::Result {
    if figures.is_empty() {
        return Ok(());
    }
    let heading = ["benchmark", "size", "ours", "rate", "tiling", "target", "peer's time / ours"];
    let rows: Vec<_> =
        [heading.map(String::from)].into_iter().chain(figures.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    writeln!(f)?;
    for row in &rows {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("{cell:<0$}  ", width(at)));
        writeln!(f, "{}", String::from_iter(cells).trim_end())?;
    }
    for Figure { benchmark, size, ours, peers, .. } in figures {
        for Entry { by, sass, .. } in [ours].into_iter().chain(peers) {
            if let Some(sass) = sass {
                writeln!(f, "SASS of {benchmark}/{size}, {by}: {sass}")?;
            }
        }
    }
    Ok(())
}

fn row(figure: &Figure) -> [String; 7] {
    let peers = figure.peers.iter().map(|peer| format!("{} {}", peer.by, result(peer)));
    [
        format!("{}/{}", figure.benchmark, figure.size),
        extents(figure.dims),
        result(&figure.ours),
        figure.rate.map(|(rate, unit)| format!("{rate:.1} {unit}")).unwrap_or_default(),
        figure.ours.seconds.map(|_| figure.ours.tiling.clone()).unwrap_or_default(),
        figure.target.as_ref().map(target).unwrap_or_default(),
        Vec::from_iter(peers).join(", "),
    ]
}

/// A ratio if there is one, else a time; and the status too, unless it passed.
fn result(entry: &Entry) -> String {
    let number = match (entry.ratio, entry.seconds) {
        (Some(ratio), _) => format!("{ratio:.2}"),
        (None, Some(seconds)) if seconds < 1e-3 => format!("{:.2} us", 1e6 * seconds),
        (None, Some(seconds)) => format!("{:.2} ms", 1e3 * seconds),
        (None, None) => return entry.status.into(),
    };
    if entry.status == Verdict::Passed.words() {
        number
    } else {
        format!("{number} {}", entry.status)
    }
}

fn target(Target { wanted, share, met }: &Target) -> String {
    let share = share.map(|share| format!(" at {:.1}%", 100.0 * share)).unwrap_or_default();
    let outcome = outcome(*met);
    format!("{wanted}: {outcome}{share}")
}

/// One line for each reason, failures first, with the jobs that it stopped.
fn write_reasons(f: &mut Formatter<'_>, records: &[Record]) -> fmt::Result {
    let mut others = Vec::from_iter(records.iter().filter(|it| it.verdict != Verdict::Passed));
    others.sort_by_key(|it| (!it.verdict.is_bad(), it.stage, it.verdict as u8, it.reason()));
    let same = |a: &&Record, b: &&Record| {
        (a.stage, a.verdict, a.reason()) == (b.stage, b.verdict, b.reason())
    };
    let groups = Vec::from_iter(others.chunk_by(same));
    for (at, group) in groups.iter().take(REASONS).enumerate() {
        let names = names(group);
        let (first, gap) = (group[0], if at == 0 { "\n" } else { "" });
        let (verdict, stage, reason) = (first.verdict.words(), first.stage.name(), first.reason());
        let line = format!("{verdict} in {stage}: {names}: {reason:.REASON_CHARS$}");
        writeln!(f, "{gap}{}", line.trim_end_matches([':', ' ']))?;
    }
    if groups.len() > REASONS {
        writeln!(f, "and {} more in {}", groups.len() - REASONS, Report::FILE)?;
    }
    Ok(())
}

/// One line for each finding, with the jobs that it is true of.
fn write_bisections(f: &mut Formatter<'_>, records: &[Record]) -> fmt::Result {
    let mut groups = BTreeMap::<String, Vec<&Record>>::new();
    for record in records {
        if let Some(finding) = &record.bisection {
            groups.entry(finding.to_string()).or_default().push(record);
        }
    }
    groups.iter().try_for_each(|(finding, jobs)| writeln!(f, "Bisected {}: {finding}", names(jobs)))
}

fn names(records: &[&Record]) -> String {
    let names = Vec::from_iter(records.iter().take(NAMES).map(|it| &*it.name)).join(", ");
    match records.len().saturating_sub(NAMES) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
