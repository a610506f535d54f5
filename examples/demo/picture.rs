//! The demo's findings as one SVG picture, for the README.

use maud::{Markup, html};

use super::scenes::Finding;

const WIDTH: usize = 900;
const LINE: usize = 19;
const GAP: usize = 9;
/// Where the subject and the two findings begin.
const COLUMNS: [usize; 3] = [24, 220, 580];
const STYLE: &str = "text { font: 14px sans-serif; fill: #d5dae3 } .title { font-weight: bold; fill: #fff } \
                     .soft { fill: #9aa4b5 } .good { fill: #6fd08c } .bad { fill: #f58a80 }";

/// A title, and the findings without Orderly and with it.
pub type Comparison<'a> = (&'a str, &'a [Finding], &'a [Finding]);

fn lines(text: &str, x: usize, y: usize, class: &str) -> Markup {
    html! { @for (index, line) in text.lines().enumerate() { text x=(x) y=(y + index * LINE) class=(class) { (line) } } }
}

fn cell(finding: &Finding, x: usize, y: usize) -> Markup {
    let (mark, class) = if finding.good { ("✓", "good") } else { ("✗", "bad") };
    html! { (lines(mark, x, y, class)) (lines(&finding.seen, x + 20, y, class)) }
}

pub fn draw(comparisons: &[Comparison<'_>]) -> String {
    let [subject, left, right] = COLUMNS;
    let mut y = 32;
    let mut parts = vec![
        lines("cargo run --example demo", subject, y, "soft"),
        lines("Without Orderly", left, y, "title"),
        lines("With Orderly", right, y, "title"),
    ];
    for (title, without, with) in comparisons {
        y += GAP + 4;
        parts.push(html! { rect x=(subject) y=(y) width=(WIDTH - 2 * subject) height="1" fill="#333b49" {} });
        y += LINE + 4;
        parts.push(lines(title, subject, y, "title"));
        for (without, with) in without.iter().zip(*with) {
            y += LINE + GAP;
            parts.extend([lines(without.subject, subject, y, ""), cell(without, left, y), cell(with, right, y)]);
            let tallest =
                [without.subject, &without.seen, &with.seen].map(|text| text.lines().count()).into_iter().max();
            y += LINE * (tallest.unwrap_or(1) - 1);
        }
    }
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) viewBox={ "0 0 " (WIDTH) " " (y + LINE) } role="img" {
            style { (STYLE) }
            rect width="100%" height="100%" rx="10" fill="#161b24" {}
            @for part in parts { (part) }
        }
    };
    picture.into_string() + "\n"
}
