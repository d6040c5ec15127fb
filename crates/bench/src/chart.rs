//! Figures by row and column, as text and as JSON.

use std::fmt;

use serde_json::{Map, Value};

/// Rows and columns keep the order in which they first appear.
pub struct Chart {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<String>,
    cells: Vec<(String, String, f64)>,
}

impl Chart {
    /// Each cell is a row, a column and a figure.
    pub fn new(title: impl Into<String>, cells: impl IntoIterator<Item = (String, String, f64)>) -> Self {
        let (cells, mut rows, mut columns) = (Vec::from_iter(cells), Vec::new(), Vec::new());
        for (row, column, _) in &cells {
            for (names, name) in [(&mut rows, row), (&mut columns, column)] {
                if !names.contains(name) {
                    names.push(name.clone());
                }
            }
        }
        Self { title: title.into(), columns, rows, cells }
    }

    pub fn get(&self, row: &str, column: &str) -> Option<f64> {
        self.cells.iter().find(|cell| cell.0 == row && cell.1 == column).map(|cell| cell.2)
    }

    pub fn figures(&self) -> impl Iterator<Item = f64> {
        self.cells.iter().map(|cell| cell.2)
    }

    /// `{row: {column: figure}}`
    pub fn to_json(&self) -> Value {
        let row = |row: &String| -> Map<_, _> {
            self.columns.iter().filter_map(|column| Some((column.clone(), self.get(row, column)?.into()))).collect()
        };
        self.rows.iter().map(|name| (name.clone(), row(name))).collect()
    }
}

/// Three significant digits, or the whole number if it has more.
pub fn rounded(figure: f64) -> String {
    let decimals = if figure == 0.0 { 0.0 } else { (2.0 - figure.abs().log10().floor()).clamp(0.0, 6.0) };
    format!("{figure:.*}", decimals as usize)
}

/// A Markdown table, which reads well on a terminal too. A chart with no figures prints nothing.
impl fmt::Display for Chart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(name_width) = self.rows.iter().map(String::len).max() else { return Ok(()) };
        let width = self.columns.iter().map(String::len).fold(10, usize::max);
        writeln!(out, "\n{}\n", self.title)?;
        let mut line = |name: &str, cell: &dyn Fn(&str) -> String| {
            write!(out, "| {name:name_width$} |")?;
            self.columns.iter().try_for_each(|column| write!(out, " {:>width$} |", cell(column)))?;
            writeln!(out)
        };
        line("", &str::to_owned)?;
        line(&"-".repeat(name_width), &|_| format!("{}:", "-".repeat(width - 1)))?;
        self.rows.iter().try_for_each(|row| line(row, &|column| self.get(row, column).map(rounded).unwrap_or_default()))
    }
}
