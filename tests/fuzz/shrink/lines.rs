//! Shrinks a case's text, by those edits that cannot make a race, a stray access or an inexact sum.

use tile_ir::passes::remove_dead;
use tile_ir::text;

use crate::case::Case;

const AFTER_A_USE: [&str; 5] = [",", "]", " ", "\n", ".."];

pub fn shrink(mut case: Case, fails: &impl Fn(&Case) -> bool) -> String {
    let failing = |lines: Vec<String>| {
        let text = Some(lines.join("\n")).filter(|text| text::parse(text).is_ok())?;
        let case = Case::parse(&text);
        Some(Case { kernel: remove_dead(&case.kernel), ..case }).filter(fails)
    };
    let lines = |case: &Case| Vec::from_iter(case.to_string().lines().map(String::from));
    case = failing(lines(&case)).unwrap_or(case);
    for edit in [without_effect, with_ones, without_param] {
        for at in (0..lines(&case).len()).rev() {
            let lines = lines(&case);
            case = (at < lines.len())
                .then(|| edit(lines, at))
                .flatten()
                .and_then(failing)
                .unwrap_or(case);
        }
    }
    let short = abridged(&lines(&case));
    if failing(vec![short.clone()]).is_some() { short } else { case.to_string() }
}

/// The name, the type and the rest of a line that defines one value and opens no region.
fn definition(line: &str) -> Option<(&str, &str, &str)> {
    let (name, rest) = line.trim().split_once(": ").filter(|_| !line.ends_with('{'))?;
    let (ty, op) =
        rest.split_once(" = ").filter(|(ty, _)| name.starts_with('%') && !ty.contains('%'))?;
    Some((name, ty, op))
}

fn without_effect(mut lines: Vec<String>, at: usize) -> Option<Vec<String>> {
    let line = lines.remove(at);
    ["store ", "scatter ", "= atomic_", "exit"].iter().any(|op| line.contains(op)).then_some(lines)
}

/// Puts ones in place of a tile, unless its type is one that places are made of.
fn with_ones(mut lines: Vec<String>, at: usize) -> Option<Vec<String>> {
    let (name, ty, op) = definition(&lines[at])?;
    let (dtype, _) =
        ty.split_once('[').filter(|(dtype, _)| !["bool", "u64", "i64"].contains(dtype))?;
    lines[at] =
        (!op.starts_with("broadcast")).then(|| format!("{name}: {ty} = broadcast 1_{dtype}"))?;
    Some(lines)
}

fn without_param(mut lines: Vec<String>, at: usize) -> Option<Vec<String>> {
    let first = lines.iter().position(|line| line.starts_with("param "))?;
    lines.remove(at).starts_with("param ").then(|| {
        lines.remove(1 + at - first);
        lines
    })
}

/// The same kernel, with constants written as literals and without what a window has by default.
fn abridged(lines: &[String]) -> String {
    let (mut text, mut defaults) = (String::new(), Vec::new());
    let mut literals: Vec<(&str, String)> = Vec::new();
    for line in lines {
        match definition(line).and_then(|(name, ty, op)| Some((name, ty, op.split_once(' ')?))) {
            Some((name, "bool", ("constant", value))) => literals.push((name, value.into())),
            Some((name, ty, ("constant", value))) => literals.push((name, format!("{value}_{ty}"))),
            other => {
                defaults.extend(other.filter(|(.., (op, _))| ["extent", "stride"].contains(op)));
                text += &(with_default_window(line, &defaults) + "\n");
            }
        }
    }
    for (name, literal) in &literals {
        for end in AFTER_A_USE {
            text = text.replace(&format!("{name}{end}"), &format!("{literal}{end}"));
        }
    }
    let text = text.replace(" from 0_i64,", ",").replace("] from 0_i64\n", "]\n");
    let is_used = |name: &str| AFTER_A_USE.iter().any(|end| text.contains(&format!("{name}{end}")));
    let is_spare = |line: &str| {
        definition(line)
            .is_some_and(|own| defaults.iter().any(|it| it.0 == own.0) && !is_used(own.0))
    };
    text.lines().filter(|line| !is_spare(line)).flat_map(|line| [line, "\n"]).collect()
}

/// `line` without the extents or strides of its window, if they are those of the whole tensor.
fn with_default_window(line: &str, axes: &[(&str, &str, (&str, &str))]) -> String {
    let Some((_, window)) = line.split_once("load ").or(line.split_once("store ")) else {
        return line.into();
    };
    let tensor = window.split('[').next().unwrap_or_default();
    [("within", "extent"), ("by", "stride")].into_iter().fold(
        line.into(),
        |line: String, (word, op)| {
            let Some((before, rest)) = line.split_once(&format!(" {word} [")) else { return line };
            let (list, after) = rest.split_once(']').expect("a list ends");
            let is_own = |(axis, name): (usize, &str)| {
                axes.iter().any(|it| it.0 == name && it.2 == (op, &format!("{tensor}, {axis}")))
            };
            let is_last =
                |rank: usize| !axes.iter().any(|it| it.2.1 == format!("{tensor}, {rank}"));
            let is_whole =
                list.split(", ").enumerate().all(is_own) && is_last(list.split(", ").count());
            if is_whole { format!("{before}{after}") } else { line }
        },
    )
}
