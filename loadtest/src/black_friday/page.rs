//! The report as one HTML file that loads nothing else.

use super::charts::{self, Line};
use super::report::Report;
use crate::engine::{Kind, Second};
use crate::table;
use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

const GREY: RGBColor = RGBColor(150, 155, 165);
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(213, 94, 0);

const STYLE: &str = "
    body { font: 16px/1.5 system-ui, sans-serif; color: #1c2026; background: #fff; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
    h2 { font-size: 1.1rem; margin: 2rem 0 0 }
    svg { width: 100%; height: auto }
    .good { color: #0a6b3d } .bad { color: #b3261e; overflow-wrap: anywhere }
    .scroll { overflow-x: auto }
    table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
    th, td { text-align: right; padding: .3rem .6rem; border-bottom: 1px solid #dde; white-space: nowrap }
    td:first-child { text-align: left }
    .key { margin-right: 1rem } .key::before { content: '━ '; color: var(--line) }
    footer { color: #5a6069; margin-top: 2rem }";

pub fn render(report: &Report) -> Result<String> {
    let title = if report.day_seconds.is_some() { "Black Friday" } else { "Recorded requests" };
    let load = [
        Line { name: "due, where it differs", colour: GREY, value: &|second| Some(second.due as f64) },
        Line { name: "served", colour: BLUE, value: &|second| Some(second.counts().served() as f64) },
        Line { name: "shed or failed", colour: ORANGE, value: &|second| Some(second.counts().unserved() as f64) },
    ];
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Kupon: " (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) ": " @if report.passed { span.good { "passed" } } @else { span.bad { "failed" } } }
                ul { @for (is_good, finding) in report.findings() { li.bad[!is_good] { (finding) } } }
                div.scroll { table {
                    tr { @for column in table::KIND_COLUMNS { th { (column) } } }
                    @for (kind, figures) in &report.requests { tr { @for cell in table::kind_row(*kind, figures) { td { (cell) } } } }
                } }
                (chart(report, "Requests a second", &load)?)
                @for &kind in report.requests.keys() { (latency(report, kind)?) }
                footer {
                    "Latency runs from when a request was due. Follow-ups are confirms, cancels and refunds. "
                    "Refused is a 404 or a 409, and shed a 429 or a 503. "
                    @if report.promotions.is_some() { "The shaded band is the bulk issue." }
                }
            }
        }
    };
    Ok(page.into_string())
}

fn latency(report: &Report, kind: Kind) -> Result<Markup> {
    let served = |second: &Second| second.ended.get(&kind).copied().filter(|figures| figures.counts.served() > 0);
    let lines = [
        Line { name: "p50", colour: BLUE, value: &|second| Some(served(second)?.p50_ms) },
        Line { name: "p99", colour: ORANGE, value: &|second| Some(served(second)?.p99_ms) },
    ];
    chart(report, &format!("Latency of {}, ms", kind.plural()), &lines)
}

fn chart(report: &Report, title: &str, lines: &[Line]) -> Result<Markup> {
    Ok(html! {
        h2 { (title) }
        @for Line { name, colour: RGBColor(red, green, blue), .. } in lines {
            span.key style={ "--line: rgb(" (red) "," (green) "," (blue) ")" } { (name) }
        }
        div role="img" aria-label=(title) { (PreEscaped(charts::draw(report, lines)?)) }
    })
}
