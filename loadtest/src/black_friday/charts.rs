//! Line charts over the run's seconds, as SVG.

use super::report::Report;
use crate::engine::Second;
use anyhow::Result;
use plotters::prelude::*;

const SIZE: (u32, u32) = (960, 260);
const INK: RGBColor = RGBColor(90, 96, 105);

pub struct Line<'a> {
    pub name: &'a str,
    pub colour: RGBColor,
    /// `None` leaves a second out.
    pub value: &'a dyn Fn(&Second) -> Option<f64>,
}

/// A made-up day is drawn by its own clock, with the bulk issue shaded.
pub fn draw(report: &Report, lines: &[Line]) -> Result<String> {
    let scale = report.day_seconds.map_or(1.0, |day| 24.0 / day);
    let points = |line: &Line| -> Vec<_> {
        let values = report.timeline.iter().enumerate().filter_map(|(at, second)| Some((at, (line.value)(second)?)));
        values.map(|(at, value)| ((at as f64 + 0.5) * scale, value)).collect()
    };
    let top = lines.iter().flat_map(points).map(|(_, value)| value).fold(0.1, f64::max) * 1.05;
    let (mut svg, end) = (String::new(), report.timeline.len().max(1) as f64 * scale);
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area);
        let mut chart = chart
            .margin(10)
            .margin_right(28)
            .x_label_area_size(24)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..end, 0.0..top)?;
        let time = |at: &f64| match report.day_seconds {
            Some(_) => format!("{:02}:{:02}", *at as u32 % 24, (at.fract() * 60.0) as u32),
            None => format!("{} s", *at as f32),
        };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(INK.mix(0.15))
            .axis_style(INK.mix(0.4))
            .label_style(("sans-serif", 15, &INK))
            .x_labels(14)
            .y_labels(6)
            .x_label_formatter(&time)
            .y_label_formatter(&|value| (*value as f32).to_string())
            .draw()?;
        chart.draw_series(report.promotions.iter().map(|promotions| {
            let start = promotions.bulk_starts_at_second * scale;
            Rectangle::new([(start, 0.0), (start + promotions.bulk_seconds * scale, top)], INK.mix(0.12).filled())
        }))?;
        for line in lines {
            chart.draw_series(LineSeries::new(points(line), line.colour.stroke_width(2)).point_size(1))?;
        }
        area.present()?;
    }
    Ok(svg)
}
