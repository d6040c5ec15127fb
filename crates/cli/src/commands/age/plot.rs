//! The plot of an aging run.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::scan::Cost;
use super::{Report, Sample};
use crate::failure::Result;

const PANEL_PIXELS: (u32, u32) = (560, 380);
const AGED_COLOUR: RGBColor = RGBColor(213, 94, 0);
const CLEAN_COLOUR: RGBColor = RGBColor(0, 114, 178);

/// An SVG of the measured time and, where the device's traffic is known, of the time on a hard disk.
pub(super) fn draw(report: &Report) -> Result<String> {
    let measured = if report.cold { "Cold grep, measured" } else { "Grep with caches NOT cold" };
    let mut panels: Vec<(&str, Seconds)> = vec![(measured, |cost| cost.seconds)];
    if report.samples.iter().all(|sample| sample.aged.disk_seconds.is_some()) {
        panels.push(("Its reads at 5 ms each plus 100 MB/s", |cost| cost.disk_seconds.unwrap_or(0.0)));
    }
    let mut svg = String::new();
    {
        let pixels = (PANEL_PIXELS.0 * panels.len() as u32, PANEL_PIXELS.1);
        let canvas = SVGBackend::with_string(&mut svg, pixels).into_drawing_area();
        canvas.fill(&WHITE)?;
        for (area, (title, seconds)) in canvas.split_evenly((1, panels.len())).iter().zip(panels) {
            draw_panel(area, title, &report.samples, seconds)?;
        }
        canvas.present()?;
    }
    Ok(svg)
}

type Seconds = fn(&Cost) -> f64;

fn draw_panel(area: &DrawingArea<SVGBackend, Shift>, title: &str, samples: &[Sample], seconds: Seconds) -> Result<()> {
    let aged: Vec<_> = samples.iter().map(|sample| (sample.pulls, seconds(&sample.aged))).collect();
    let clean: Vec<_> = samples.iter().map(|sample| (sample.pulls, seconds(&sample.clean))).collect();
    let most_seconds = aged.iter().chain(&clean).map(|&(_, seconds)| seconds).fold(0.001, f64::max);
    let most_pulls = samples.last().map_or(1, |sample| sample.pulls);
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d(0..most_pulls, 0.0..most_seconds * 1.15)?;
    chart
        .configure_mesh()
        .max_light_lines(1)
        .label_style(("sans-serif", 15))
        .x_desc("pulls")
        .y_desc("seconds")
        .draw()?;
    for (label, points, colour) in [("aged", aged, AGED_COLOUR), ("clean copy", clean, CLEAN_COLOUR)] {
        let style = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(points, style).point_size(3))?
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?)
}
