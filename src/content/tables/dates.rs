//! Parses and formats dates as people write them: `2024-01-05`, `5.1.24`, `Jan 5th, 2024`, `5 de enero de 2024`,
//! `2024年1月5日`.

use jiff::civil::Date;

/// Prefixes of each month's names in English, German, French, Spanish, Italian, Portuguese, Dutch, Russian, Turkish and
/// Polish.
const MONTHS: [&str; 12] = [
    "jan jän ene gen янв oca sty",
    "feb fév fev фев şub lut",
    "mar mär mrz maa mrt мар",
    "apr avr abr апр nis kwi",
    "may mai mag mei май мая maj",
    "jun juin giu июн haz cze",
    "jul juil lug июл tem lip",
    "aug aoû aou ago авг ağu sie",
    "sep set сен eyl wrz",
    "oct okt ott out окт eki paź",
    "nov ноя kas lis",
    "dec dez déc dic дек ara gru",
];
const IGNORED: [&str; 14] = ["de", "of", "г", "st", "nd", "rd", "th", "er", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Two-digit years from this one up are in the 1900s, as in spreadsheets.
const CENTURY_TURN: i16 = 50;
const MAX_BYTES: usize = 48;

/// The order of day and month that a date indicates.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    /// The order is not in question: the date has a month name, starts with its year, or reads the same both ways.
    Plain,
    DayFirst,
    MonthFirst,
    Ambiguous,
}

/// A date as it was written, before an ambiguous order of day and month is resolved.
#[derive(Debug)]
pub struct Written {
    year: i16,
    /// The day and month numbers. For `Order::Plain` the day is first; otherwise they are in written order.
    pair: (i8, i8),
    /// The time of day, formatted like `14:05:00`.
    time: Option<String>,
    pub order: Order,
}

impl Written {
    pub fn scan(text: &str) -> Option<Self> {
        if !(6..=MAX_BYTES).contains(&text.len()) {
            return None;
        }
        let (text, time) = if text.contains(':') { split_time(text)? } else { (text, None) };
        let numbers: Vec<_> = text.split(|sign: char| !sign.is_ascii_digit()).filter(|it| !it.is_empty()).collect();
        let mut month = None;
        for word in
            text.split(|sign: char| !sign.is_alphabetic() || "年月日년월일".contains(sign)).filter(|it| !it.is_empty())
        {
            let word = word.to_lowercase();
            let is_weekday = word.ends_with("day") || word == "sun";
            match month_of(&word) {
                Some(found) => month = Some(found),
                None if is_weekday || IGNORED.contains(&word.as_str()) => {}
                None => return None,
            }
        }
        let is_joined = |mark: char| text.matches(mark).count() >= 2;
        let (year, pair, order) = match (month, &numbers[..]) {
            (Some(month), [year, day]) if year.len() == 4 => (year, (day.parse().ok()?, month), Order::Plain),
            (Some(month), [day, year]) => (year, (day.parse().ok()?, month), Order::Plain),
            (None, _) if !"./-".chars().any(is_joined) && !text.contains(['年', '년']) => return None,
            (None, [year, month, day]) if year.len() == 4 => {
                (year, (day.parse().ok()?, month.parse().ok()?), Order::Plain)
            }
            // Be strict with two-digit years, since `1.2.10` is a version and `9-2-11` is a team's record.
            (None, [first, second, year]) if year.len() == 4 || is_joined('/') || first.len() + second.len() == 4 => {
                let pair = (first.parse().ok()?, second.parse().ok()?);
                (year, pair, order_of(pair, is_joined('.')))
            }
            _ => return None,
        };
        let year = match (year.len(), year.parse::<i16>().ok()?) {
            (4, year) => year,
            (2, year) => year + if year < CENTURY_TURN { 2000 } else { 1900 },
            _ => return None,
        };
        Some(Self { year, pair, time, order }).filter(|written| written.date(true).is_some())
    }

    /// Returns the date, if it is valid. `is_day_first` decides how an ambiguous order is read.
    pub fn date(&self, is_day_first: bool) -> Option<Date> {
        let is_swapped = self.order == Order::MonthFirst || self.order == Order::Ambiguous && !is_day_first;
        let (day, month) = if is_swapped { (self.pair.1, self.pair.0) } else { self.pair };
        Date::new(self.year, month, day).ok()
    }

    /// Formats the date and time in ISO form. Midnight is omitted, so that such a value equals the plain date.
    pub fn iso(&self, is_day_first: bool) -> Option<String> {
        let date = self.date(is_day_first)?;
        Some(match self.time.as_deref() {
            None | Some("00:00:00") => date.to_string(),
            Some(time) => format!("{date} {time}"),
        })
    }
}

/// Reformats an ISO date to match `sample`. It stays in ISO form if the sample's format is not a common one.
pub fn spell(iso: &str, sample: &str, is_day_first: bool) -> String {
    const DAY_FIRST: [&str; 7] =
        ["%d.%m.%Y", "%-d.%-m.%Y", "%d.%m.%y", "%d/%m/%Y", "%-d/%-m/%Y", "%d/%m/%y", "%d-%m-%Y"];
    const MONTH_FIRST: [&str; 5] = ["%m/%d/%Y", "%-m/%-d/%Y", "%m/%d/%y", "%-m/%-d/%y", "%m-%d-%Y"];
    const PLAIN: [&str; 9] = [
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%-d %b %Y",
        "%-d %B %Y",
        "%b %-d, %Y",
        "%B %-d, %Y",
        "%b %-d %Y",
        "%d-%b-%Y",
        "%Y年%-m月%-d日",
    ];
    let spelled = || {
        let known = Written::scan(sample)?.date(is_day_first)?;
        let ordered: &[&str] = if is_day_first { &DAY_FIRST } else { &MONTH_FIRST };
        let pattern = ordered.iter().chain(&PLAIN).find(|&pattern| known.strftime(pattern).to_string() == sample)?;
        let (day, time) = iso.split_at_checked(10)?;
        Some(format!("{}{time}", day.parse::<Date>().ok()?.strftime(pattern)))
    };
    spelled().unwrap_or_else(|| iso.to_owned())
}

fn order_of((first, second): (i8, i8), has_dots: bool) -> Order {
    match (first, second) {
        (_, 13..) => Order::MonthFirst,
        (13.., _) => Order::DayFirst,
        // Nobody writes the month first with dots.
        _ if has_dots => Order::DayFirst,
        _ if first == second => Order::Plain,
        _ => Order::Ambiguous,
    }
}

fn month_of(word: &str) -> Option<i8> {
    let is_named = |names: &&str| names.split(' ').any(|start| word.starts_with(start));
    MONTHS.iter().position(is_named).filter(|_| word.chars().count() <= 12).map(|index| index as i8 + 1)
}

/// Splits a text into its date part and its time of day. A time zone is dropped, so the time stays as it was written.
fn split_time(text: &str) -> Option<(&str, Option<String>)> {
    let pattern = regex!(
        r"(?i)^(.*?)[T\s,–]+([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?(?:[.,][0-9]+)?\s*([ap]m)?\s*(?:Z|UTC|GMT|[+-][0-9:]+)?$"
    );
    let found = pattern.captures(text)?;
    let hour: u8 = found[2].parse().ok().filter(|&hour| hour < 24)?;
    let hour = match found.get(5).map(|half| half.as_str().eq_ignore_ascii_case("pm")) {
        Some(is_late) => hour % 12 + 12 * u8::from(is_late),
        None => hour,
    };
    let time = format!("{hour:02}:{}:{}", &found[3], found.get(4).map_or("00", |it| it.as_str()));
    Some((found.get(1)?.as_str(), Some(time)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_day() {
        let spellings = "2024-03-25|2024/3/25|25.03.24|25/3/2024|3/25/24|Monday, March 25th, 2024|25-Mar-24|25. März 2024|\
            25 de marzo de 2024|25 марта 2024 г.|2024年3月25日|2024-03-25T00:00:00Z";
        for text in spellings.split('|') {
            assert_eq!(Written::scan(text).and_then(|it| it.iso(true)).as_deref(), Some("2024-03-25"), "{text}");
        }
        assert_eq!(Written::scan("3/25/2024 1:05 PM").unwrap().iso(true).unwrap(), "2024-03-25 13:05:00");
    }

    #[test]
    fn versions_scores_and_impossible_days_are_no_dates() {
        for text in ["1.2.10", "9-2-11", "31.02.2024", "March 2024", "1,234,567", "Room 3/4/2024", "192.168.1.1"] {
            assert!(Written::scan(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_new_date_is_spelled_like_its_column() {
        assert_eq!(spell("2025-12-01", "05.01.2024", true), "01.12.2025");
        assert_eq!(spell("2025-12-01", "1/5/2024", false), "12/1/2025");
    }
}
