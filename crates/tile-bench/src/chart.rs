//! Draws a run's results as SVG: a row for each kind of work, and a dot for each time that we were
//! raced. The axis is logarithmic, so twice as fast and half as fast lie equally far from 1.

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::bench::extents;
use crate::figure::figures;
use crate::report::Report;

const LABELS_WIDTH: f64 = 250.0;
const PLOT_WIDTH: f64 = 520.0;
const TOP: f64 = 84.0;
const ROW_HEIGHT: f64 = 20.0;
/// They can be told apart with any common colour blindness.
const COLOURS: [&str; 7] =
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000"];

#[derive(clap::Args)]
pub struct Options {
    /// A report.json, or what `tile-bench cpu` printed.
    results: PathBuf,
    /// The file to write.
    #[arg(long, value_name = "SVG")]
    out: PathBuf,
    /// Draws only the rows whose names start with one of these.
    #[arg(value_name = "ROW")]
    only: Vec<String>,
}

struct Chart {
    title: String,
    dots: Vec<Dot>,
}

#[derive(Debug, PartialEq)]
struct Dot {
    row: String,
    series: String,
    size: String,
    /// The peer's time over ours.
    speed: f64,
}

pub fn run(Options { results, out, only }: Options) -> Result<()> {
    let text = fs::read_to_string(&results).with_context(|| format!("cannot read {results:?}"))?;
    let mut chart =
        if text.starts_with('{') { of_report(&Report::read(&results)?) } else { of_races(&text) };
    chart.dots.retain(|dot| only.is_empty() || only.iter().any(|start| dot.row.starts_with(start)));
    chart.dots.retain(|dot| dot.speed.is_normal() && dot.speed > 0.0);
    ensure!(!chart.dots.is_empty(), "{results:?} has no such times to compare");
    fs::write(&out, chart.to_string()).with_context(|| format!("cannot write {out:?}"))
}

fn of_report(report: &Report) -> Chart {
    let mut dots = Vec::new();
    for figure in figures(report) {
        dots.extend(figure.peers.iter().filter_map(|peer| {
            let (row, series) = (figure.benchmark.into(), peer.by.into());
            Some(Dot { row, series, size: extents(figure.dims), speed: peer.ratio? })
        }));
    }
    Chart { title: format!("Times as fast as each peer, on {}", report.machine.device), dots }
}

/// Reads each table by its heading, and its number of threads from the sentence before it.
fn of_races(printed: &str) -> Chart {
    let (mut dots, mut series, mut column) = (Vec::new(), String::new(), None);
    for line in printed.lines() {
        if let Some((threads, _)) = line.strip_prefix("Threads: ").and_then(|it| it.split_once('.'))
        {
            series = format!("{threads} thread{}", if threads == "1" { "" } else { "s" });
        }
        let cells: Vec<_> = line.split('|').skip(1).map(str::trim).collect();
        column = cells.iter().position(|&cell| cell == "Ratio").or(column);
        if let Some(ratio) = column.and_then(|at| cells.get(at)?.parse::<f64>().ok()) {
            let (row, size) = (cells[0].into(), cells[1].into());
            dots.push(Dot { row, series: series.clone(), size, speed: ratio.recip() });
        }
    }
    Chart { title: "The CPU device: times as fast as the peer to beat".into(), dots }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

impl Chart {
    /// Each name once, in the order of the run.
    fn names(&self, name: impl Fn(&Dot) -> &str) -> Vec<&str> {
        let mut names = Vec::new();
        for name in self.dots.iter().map(name) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        names
    }

    /// The powers of two at the ends of the axis.
    fn octaves(&self) -> (i32, i32) {
        let logs = self.dots.iter().map(|dot| dot.speed.log2());
        logs.fold((-1, 1), |(low, high), log| {
            (low.min(log.floor() as i32), high.max(log.ceil() as i32))
        })
    }

    fn x(&self, speed: f64) -> f64 {
        let (low, high) = self.octaves();
        LABELS_WIDTH + PLOT_WIDTH * (speed.log2() - f64::from(low)) / f64::from(high - low)
    }

    fn draw_axis(&self, f: &mut Formatter<'_>, bottom: f64) -> fmt::Result {
        let (low, high) = self.octaves();
        for octave in low..=high {
            let (x, stroke) =
                (self.x(f64::from(octave).exp2()), if octave == 0 { "#333" } else { "#ddd" });
            writeln!(f, r#"<path d="M{x:.1} {TOP}V{bottom}" stroke="{stroke}"/>"#)?;
            let label =
                format!("{}{}", if octave < 0 { "1/" } else { "" }, f64::from(octave.abs()).exp2());
            for y in [TOP - 6.0, bottom + 16.0] {
                writeln!(f, r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"#)?;
            }
        }
        Ok(())
    }

    fn draw_series(&self, f: &mut Formatter<'_>, rows: &[&str]) -> fmt::Result {
        let (all, mut left) = (self.names(|dot| &dot.series), 16.0);
        for (number, (&series, colour)) in all.iter().zip(COLOURS.iter().cycle()).enumerate() {
            writeln!(f, r#"<text x="{left}" y="52" fill="{colour}">● {}</text>"#, escaped(series))?;
            left += 32.0 + 7.0 * series.len() as f64;
            // Each series has its own part of a row's height, so that none hides another.
            let within = 0.2 + 0.6 * (number as f64 + 0.5) / all.len() as f64;
            for (at, &row) in rows.iter().enumerate() {
                for dot in self.dots.iter().filter(|dot| dot.series == series && dot.row == row) {
                    let (x, y) = (self.x(dot.speed), TOP + ROW_HEIGHT * (at as f64 + within));
                    write!(f, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{colour}">"#)?;
                    writeln!(
                        f,
                        "<title>{}: {:.2}</title></circle>",
                        escaped(&dot.size),
                        dot.speed
                    )?;
                }
            }
        }
        Ok(())
    }
}

impl Display for Chart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.names(|dot| &dot.row);
        let bottom = TOP + ROW_HEIGHT * rows.len() as f64;
        let (width, height) = (LABELS_WIDTH + PLOT_WIDTH + 30.0, bottom + 30.0);
        let size = format!(r#"width="{width}" height="{height}""#);
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">"#
        )?;
        writeln!(f, r#"<rect {size} fill="white"/>"#)?;
        let title = escaped(&self.title);
        writeln!(f, r#"<text x="16" y="28" font-size="15">{title}. A dot for each size.</text>"#)?;
        for (at, row) in rows.iter().enumerate() {
            let y = TOP + ROW_HEIGHT * at as f64;
            if at % 2 == 0 {
                writeln!(
                    f,
                    r##"<rect y="{y}" width="{width}" height="{ROW_HEIGHT}" fill="#f5f5f5"/>"##
                )?;
            }
            writeln!(f, r#"<text x="16" y="{}">{}</text>"#, y + 14.0, escaped(row))?;
        }
        self.draw_axis(f, bottom)?;
        self.draw_series(f, &rows)?;
        writeln!(f, "</svg>")
    }
}

#[test]
fn a_race_is_drawn_where_its_ratio_puts_it() {
    let chart = of_races(
        "Threads: 2. Times are in µs.\n\n\
         | Workload | Size | Ours | NumPy | Ratio | Over one core |\n|---|---|---|---|---|---|\n\
         | a<b | 8x8 | 1.0 | 4.0 | 0.25 | 1.90 |\n| alone | 8 | 1.0 |  |  | 2.00 |\n",
    );
    let dot = Dot { row: "a<b".into(), series: "2 threads".into(), size: "8x8".into(), speed: 4.0 };
    assert_eq!(chart.dots, [dot]);
    let (svg, right_end) = (chart.to_string(), LABELS_WIDTH + PLOT_WIDTH);
    assert!(
        svg.contains(&format!(r#"<circle cx="{right_end:.1}""#)) && svg.contains("a&lt;b"),
        "{svg}"
    );
}
