//! Each result as a multiple of its goal, in SVG.

use std::fmt::Write;

use crate::report::Row;

const WIDTH: usize = 1090;
const LINE: usize = 26;
const TOP: usize = 56;
const LEFT: f64 = 470.0;
/// The axis is logarithmic, from a tenth of the goal to ten times it.
const DECADE: f64 = 180.0;

fn position(multiple: f64) -> f64 {
    LEFT + DECADE * (multiple.clamp(0.1, 10.0).log10() + 1.0)
}

pub fn draw(rows: &[&Row]) -> String {
    let bottom = TOP + LINE * rows.len();
    let mut svg = String::new();
    let mut put = |element: String| writeln!(svg, "{element}").unwrap();
    let height = bottom + 12;
    put(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13">"#
    ));
    put(r#"<rect width="100%" height="100%" fill="white"/>"#.into());
    put(r#"<text x="12" y="22" font-weight="bold">Each result as a multiple of its goal (shorter is better)</text>"#
        .into());
    for (index, row) in rows.iter().enumerate() {
        let (top, baseline) = (TOP + LINE * index + 5, TOP + LINE * index + 18);
        let multiple = if row.value > 0.0 { row.value / row.limit } else { 0.0 };
        let length = (position(multiple) - LEFT).max(3.0);
        let (colour, verdict) = if row.is_met() { ("#1f77b4", "met") } else { ("#e6550d", "missed") };
        put(format!(r#"<text x="{}" y="{baseline}" text-anchor="end">{}</text>"#, LEFT - 10.0, row.work));
        put(format!(r#"<rect x="{LEFT}" y="{top}" width="{length:.1}" height="16" fill="{colour}"/>"#));
        let (x, result, goal) = (position(10.0) + 10.0, row.result(), row.goal());
        put(format!(r#"<text x="{x}" y="{baseline}">{result}, {verdict} ({goal})</text>"#));
    }
    for (multiple, label, colour) in [(0.1, "0.1×", "silver"), (1.0, "goal", "black"), (10.0, "≥10×", "silver")] {
        let x = position(multiple);
        put(format!(r#"<path d="M{x} {TOP}V{bottom}" stroke="{colour}"/>"#));
        put(format!(r#"<text x="{x}" y="{}" text-anchor="middle">{label}</text>"#, TOP - 6));
    }
    svg + "</svg>\n"
}
