//! A day's load, hour by hour.

use anyhow::{Context, Result, bail, ensure};
use std::{io::Read, path::Path};

#[derive(Debug, Clone, PartialEq)]
pub struct Shape([f64; 24]);

impl Shape {
    /// A midnight opening, a quiet night, a long day and an evening peak.
    pub const BLACK_FRIDAY: Self =
        Self([6., 4., 2., 1., 1., 1., 1., 2., 5., 6., 8., 8., 8., 8., 8., 7., 7., 6., 6., 7., 8., 9., 10., 9.]);

    /// The load in the hour that holds `part` of the day, as a share of the busiest hour's.
    pub fn at(&self, part: f64) -> f64 {
        self.0[((part * 24.0) as usize).min(23)] / self.0.into_iter().fold(0.0, f64::max)
    }

    pub fn read(file: &Path, column: Option<&str>) -> Result<Self> {
        let mut text = String::new();
        crate::files::open_text(file)?.read_to_string(&mut text).context("save it as UTF-8 text")?;
        Self::parse(&text, column)
    }

    fn parse(text: &str, column: Option<&str>) -> Result<Self> {
        let (delimiter, mut rows) = [b',', b';', b'\t']
            .into_iter()
            .find_map(|delimiter| {
                let mut builder = csv::ReaderBuilder::new();
                let reader = builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
                let rows = reader.from_reader(text.as_bytes()).into_records().flatten();
                let is_header = |row: &csv::StringRecord| row.iter().any(|cell| cell.eq_ignore_ascii_case("hour"));
                let mut rows = rows.skip_while(move |row| !is_header(row)).peekable();
                rows.peek().is_some().then_some((delimiter, rows))
            })
            .context("there is no header with a column `hour`")?;
        let header = rows.next().unwrap_or_default();
        let find = |name: &str| header.iter().position(|cell| cell.eq_ignore_ascii_case(name));
        let hour_at = find("hour").unwrap_or_default();
        let load_at = match column {
            Some(name) => find(name).with_context(|| format!("there is no column {name:?}"))?,
            None if header.len() == 2 => 1 - hour_at,
            None => Some(hour_at + 1)
                .filter(|&at| at < header.len())
                .context("no column follows `hour`; name the load with --column")?,
        };
        eprintln!("The day's shape is the column {:?}", &header[load_at]);
        let mut loads = [None; 24];
        for row in rows.filter(|row| row.iter().any(|cell| !cell.is_empty())) {
            let line = row.position().map_or(0, csv::Position::line);
            ensure!(
                row.iter().skip(header.len()).all(str::is_empty),
                "line {line} has more cells than the header; write numbers without a {:?}",
                char::from(delimiter)
            );
            let [hour, load] = [hour_at, load_at].map(|at| row.get(at).unwrap_or_default());
            let number =
                hour.trim_end_matches(":00").trim_end_matches(".0").parse::<usize>().ok().filter(|&hour| hour < 24);
            let number = number.with_context(|| format!("line {line}: {hour:?} is not an hour from 0 to 23"))?;
            let value = load.parse::<f64>().ok().filter(|load| load.is_finite() && *load >= 0.0);
            let value =
                value.with_context(|| format!("line {line}: {load:?} is not a plain number such as 1250 or 4.5"))?;
            ensure!(loads[number].replace(value).is_none(), "line {line}: hour {number} is there twice");
        }
        match loads.iter().position(Option::is_none) {
            Some(missing) => bail!("hour {missing} is missing"),
            None if loads == [Some(0.0); 24] => bail!("every hour's load is 0"),
            None => Ok(Self(loads.map(Option::unwrap_or_default))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, row: impl Fn(usize) -> String) -> String {
        format!("{header}{}", (0..24).rev().map(row).collect::<String>())
    }

    #[test]
    fn a_spreadsheets_file_gives_the_same_shape() {
        let expected = Shape(std::array::from_fn(|hour| hour as f64));
        let saved = file("sep=;\r\nHour;Orders;Mean\r\n", |hour| format!("{hour:02}:00; {hour};1,5\r\n;;\r\n"));
        assert_eq!(Shape::parse(&saved, None).unwrap(), expected);
        let reordered = file("b,a,hour\n", |hour| format!("1,{hour},{hour}\n"));
        assert_eq!(Shape::parse(&reordered, Some("A")).unwrap(), expected);
        assert_eq!(Shape::parse(&file("orders,hour\n", |hour| format!("{hour},{hour}.0\n")), None).unwrap(), expected);
        assert_eq!([0.0, 0.999].map(|part| expected.at(part)), [0.0, 1.0]);
    }

    #[test]
    fn a_doubtful_file_is_refused_by_its_cause() {
        type Row = fn(usize) -> String;
        let cases: [(Row, _); 4] = [
            (|hour| format!("{},1\n", hour + 1), "line 2: \"24\" is not an hour"),
            (|hour| format!("{},1\n", hour / 2), "line 3: hour 11 is there twice"),
            (|hour| format!("{hour},1,250\n"), "line 2 has more cells"),
            (|hour| format!("{hour},0\n"), "load is 0"),
        ];
        for (row, cause) in cases {
            let error = Shape::parse(&file("hour,orders\n", row), None).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
