//! Fits a table to the terminal's width.

use pulldown_cmark::Alignment;

use crate::text::*;

/// With less room than this for each column, rows are shown as lists.
const NARROWEST: usize = 8;

pub struct Table {
    pub alignments: Vec<Alignment>,
    /// The head comes first.
    pub rows: Vec<Vec<Line>>,
}

impl Table {
    pub fn lines(&self, width: usize) -> Vec<Line> {
        let count = self.alignments.len();
        let widest =
            |column| self.rows.iter().filter_map(|row| row.get(column)).map(Line::width).max();
        let natural: Vec<_> = (0..count).map(|column| widest(column).unwrap_or(0)).collect();
        let room = width.saturating_sub(3 * count.saturating_sub(1));
        let fits = |cap: &usize| natural.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
        let Some(cap) = (NARROWEST..=room).rev().find(fits) else { return self.as_lists(width) };
        let widths: Vec<_> = natural.iter().map(|width| cap.min(*width)).collect();
        let rule: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
        let mut lines = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            // Rules keep rows apart once cells take several lines.
            if index == 1 || index > 1 && widths != natural {
                lines.push(Line::new(DIM, rule.join("─┼─")));
            }
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, width)| cell.wrap(*width)).collect();
            for at in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut line = Line::default();
                for (column, cell) in cells.iter().enumerate() {
                    let text = cell.get(at).cloned().unwrap_or_default();
                    let spare = widths[column].saturating_sub(text.width());
                    let before = match self.alignments[column] {
                        Alignment::Right => spare,
                        Alignment::Center => spare / 2,
                        Alignment::Left | Alignment::None => 0,
                    };
                    line = line.join(Line::default().pad(before)).join(text);
                    if column + 1 < count {
                        line = line.and(PLAIN, " ".repeat(spare - before)).and(DIM, " │ ");
                    }
                }
                lines.push(line);
            }
        }
        lines
    }

    fn as_lists(&self, width: usize) -> Vec<Line> {
        let list = |row: &Vec<Line>| {
            let field =
                |(name, value): (&Line, &Line)| name.clone().and(DIM, ": ").join(value.clone());
            hang(Line::new(DIM, "• "), self.rows[0].iter().zip(row).map(field), width)
        };
        self.rows.iter().skip(usize::from(self.rows.len() > 1)).flat_map(list).collect()
    }
}
