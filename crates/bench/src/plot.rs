//! Charts as SVG.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::chart::{Chart, rounded};

const OURS: RGBColor = RGBColor(0xd5, 0x5e, 0x00);
const THEIRS: RGBColor = RGBColor(0x8d, 0xa0, 0xb3);
const FONT: &str = "sans-serif";

const PANELS_ACROSS: usize = 3;
const PANEL_PIXELS: i32 = 330;
const LINE_PIXELS: i32 = 18;
const LABEL_PIXELS: i32 = 90;
const BAR_PIXELS: f64 = 165.0;

/// One panel of bars for each row. Rows differ by orders of magnitude, so each has its own scale, from zero.
pub fn bars(chart: &Chart, path: &Path) -> Result<()> {
    let panel_height = (chart.columns.len() as i32 + 2) * LINE_PIXELS;
    let height = 50 + chart.rows.len().div_ceil(PANELS_ACROSS) as i32 * panel_height;
    let page = SVGBackend::new(path, (PANELS_ACROSS as u32 * PANEL_PIXELS as u32 + 10, height as u32));
    let page = page.into_drawing_area();
    page.fill(&WHITE)?;
    page.draw(&Text::new(chart.title.as_str(), (10, 12), (FONT, 20)))?;
    for (at, row) in chart.rows.iter().enumerate() {
        let left = 10 + (at % PANELS_ACROSS) as i32 * PANEL_PIXELS;
        let top = 50 + (at / PANELS_ACROSS) as i32 * panel_height;
        page.draw(&Text::new(row.as_str(), (left, top), (FONT, 15, FontStyle::Bold)))?;
        let largest = chart.columns.iter().filter_map(|column| chart.get(row, column)).fold(1e-12, f64::max);
        for (line, column) in (1..).zip(&chart.columns) {
            let Some(figure) = chart.get(row, column) else { continue };
            let (x, y) = (left + LABEL_PIXELS, top + line * LINE_PIXELS);
            let end = x + ((figure / largest * BAR_PIXELS) as i32).max(1);
            let colour = if column == "pandofs" { OURS } else { THEIRS };
            page.draw(&Text::new(column.as_str(), (left, y + 2), (FONT, 15)))?;
            page.draw(&Rectangle::new([(x, y), (end, y + LINE_PIXELS - 4)], colour.filled()))?;
            page.draw(&Text::new(rounded(figure), (end + 5, y + 2), (FONT, 15)))?;
        }
    }
    Ok(page.present()?)
}

/// One line for each row, with a bar for each column that reaches left of 1 for a loss and right of it for a lead.
pub fn leads(chart: &Chart, path: &Path) -> Result<()> {
    const AXIS_LEFT: i32 = 186;
    const AXIS_PIXELS: f64 = 576.0;
    const THICKNESS_PIXELS: i32 = 11;
    let doublings = chart.figures().map(f64::log2).filter(|doublings| doublings.is_finite());
    let (least, most) = doublings.fold((-1.0, 1.0), |(least, most), at| (at.floor().min(least), at.ceil().max(most)));
    let x_of = |lead: f64| AXIS_LEFT + ((lead.log2().max(least) - least) / (most - least) * AXIS_PIXELS) as i32;
    let row_pixels = chart.columns.len() as i32 * THICKNESS_PIXELS + 7;
    let (top, bottom) = (84, 84 + chart.rows.len() as i32 * row_pixels);
    let page = SVGBackend::new(path, (820, bottom as u32 + 10)).into_drawing_area();
    page.fill(&WHITE)?;
    page.draw(&Text::new(chart.title.as_str(), (10, 12), (FONT, 20)))?;
    for lead in (least as i32..=most as i32).map(|doublings| 2f64.powi(doublings)) {
        let colour = if lead == 1.0 { BLACK } else { RGBColor(0xe0, 0xe0, 0xe0) };
        page.draw(&PathElement::new([(x_of(lead), top - 4), (x_of(lead), bottom)], colour))?;
        page.draw(&Text::new(format!("{lead}×"), (x_of(lead) - 8, top - 20), (FONT, 15)))?;
    }
    for (line, row) in (0..).zip(&chart.rows) {
        page.draw(&Text::new(row.as_str(), (10, top + line * row_pixels + 5), (FONT, 16)))?;
    }
    for ((at, column), colour) in (0..).zip(&chart.columns).zip([OURS, THEIRS].iter().cycle()) {
        let key = 10 + 150 * at;
        page.draw(&Rectangle::new([(key, 40), (key + 20, 40 + THICKNESS_PIXELS)], colour.filled()))?;
        page.draw(&Text::new(column.as_str(), (key + 26, 40), (FONT, 16)))?;
        for (line, row) in (0..).zip(&chart.rows) {
            let Some(lead) = chart.get(row, column) else { continue };
            let (y, left, right) = (top + line * row_pixels + at * THICKNESS_PIXELS, lead.min(1.0), lead.max(1.0));
            page.draw(&Rectangle::new([(x_of(left), y), (x_of(right), y + THICKNESS_PIXELS - 1)], colour.filled()))?;
            page.draw(&Text::new(rounded(lead), (x_of(right) + 5, y + 1), (FONT, 13)))?;
        }
    }
    Ok(page.present()?)
}

/// One labelled point for each row, placed by two of its columns.
pub fn scatter(chart: &Chart, across: &str, up: &str, path: &Path) -> Result<()> {
    let points: Vec<_> =
        chart.rows.iter().filter_map(|row| Some((row, chart.get(row, across)?, chart.get(row, up)?))).collect();
    let (right, top) = points.iter().fold((1e-12, 1e-12), |most, point| (point.1.max(most.0), point.2.max(most.1)));
    let page = SVGBackend::new(path, (900, 600)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut plot = ChartBuilder::on(&page)
        .caption(&chart.title, (FONT, 20))
        .margin(15)
        .set_left_and_bottom_label_area_size(55)
        .build_cartesian_2d(0.0..right * 1.25, 0.0..top * 1.1)?;
    plot.configure_mesh().max_light_lines(0).x_desc(across).y_desc(up).label_style((FONT, 15)).draw()?;
    plot.draw_series(points.into_iter().map(|(row, x, y)| {
        EmptyElement::at((x, y)) + Circle::new((0, 0), 4, OURS.filled()) + Text::new(row.clone(), (8, -6), (FONT, 14))
    }))?;
    Ok(page.present()?)
}
