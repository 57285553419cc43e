//! Reads a sample sheet: CSV or TSV, as people type it and spreadsheets save it.

use std::collections::HashMap;

use csv::{ReaderBuilder, StringRecord};
use itertools::Itertools;

use super::lists::{Table, too_many};
use super::references::identifier;

const DELIMITERS: [char; 3] = ['\t', ',', ';'];
const HEADER_FIRST: &str = "the first row must name every column";

pub fn parse(text: &str, room: usize) -> Result<Table, String> {
    let text = text.trim_start_matches('\u{feff}');
    let stated = text.strip_prefix("sep=").and_then(|rest| rest.chars().next()).filter(char::is_ascii);
    let delimiter = stated.map_or_else(|| delimiter(text), Ok)?;
    let reader = ReaderBuilder::new()
        .delimiter(delimiter as u8)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let records = reader.into_records().skip(usize::from(stated.is_some()));
    let mut records = (records.map(|record| record.map_err(|error| error.to_string())))
        .filter_ok(|record| !record.iter().all(is_blank));
    let header = records.next().ok_or("the sheet is empty")??;
    let names = header.iter().map(identifier).collect_vec();
    if let Some(name) = names.iter().filter(|name| !name.is_empty()).duplicates().next() {
        return Err(format!("line {}: two columns are called {name:?}", line(text, &header)));
    }
    // Spaces are layout if the header has them too, as in `name, path`. Otherwise they are part of the value.
    let is_padded = header.iter().any(|heading| heading != heading.trim());
    let has_odd_quote = text.matches('"').count() % 2 == 1;
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let is_named = |column: usize| names.get(column).is_some_and(|name| !name.is_empty());

    let (mut rows, mut seen) = (Vec::new(), HashMap::new());
    for record in records {
        let record = record?;
        let fault = |cause: String| Err(format!("line {}: {cause}", line(text, &record)));
        if let Some((column, cell)) =
            record.iter().enumerate().find(|(column, cell)| !is_named(*column) && !is_blank(cell))
        {
            return fault(format!("{cell:?} is in column {}, which has no name: {HEADER_FIRST}", column + 1));
        }
        if has_odd_quote && record.iter().any(|cell| cell.contains(['\n', '\r'])) {
            return fault("a quote is not closed".into());
        }
        if record.len() < width {
            return fault(format!("it has {} of the {width} cells that the first row names", record.len()));
        }
        let cells = record.iter().enumerate().filter(|(column, _)| is_named(*column));
        let row = cells.map(|(_, cell)| if is_padded { cell.trim() } else { cell }.to_owned()).collect_vec();
        if is_blank(&row[0]) {
            return fault("the first cell, which names the item, is empty".into());
        }
        if let Some(other) = seen.insert(row.clone(), record.clone()) {
            return fault(format!("it repeats line {}", line(text, &other)));
        }
        if rows.len() == room {
            return Err(too_many());
        }
        rows.push(row);
    }
    if rows.is_empty() {
        return Err(format!("the sheet has no items: {HEADER_FIRST}, and the items follow it"));
    }
    Ok(Table { columns: names.into_iter().filter(|name| !name.is_empty()).zip(0..).collect(), rows })
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// The line of a record's first cell. Its position is before any empty lines that the reader passed over.
fn line(text: &str, record: &StringRecord) -> usize {
    let start = record.position().map_or(0, |position| position.byte() as usize);
    let rest = text.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
    text[..text.len() - rest.len()].matches('\n').count() + 1
}

/// That of the first line that has one outside quotes, so that a title above the header is not taken for it.
fn delimiter(text: &str) -> Result<char, String> {
    for line in text.split(['\n', '\r']) {
        let unquoted: String = line.split('"').step_by(2).collect();
        match DELIMITERS.into_iter().filter(|&delimiter| unquoted.contains(delimiter)).collect_vec()[..] {
            [] => {}
            [delimiter] | [delimiter @ '\t', ..] => return Ok(delimiter),
            _ => return Err("both , and ; could part the columns: add a first line sep=, or sep=;".into()),
        }
    }
    Ok(',')
}
