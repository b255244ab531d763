//! Parses when a schedule is due: by a five-field cron expression, at an interval, or once. Plain English is converted
//! to one of these.

use std::fmt;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::error::{QueueError, Result, refused};
use claw_home::Interval;

pub(super) const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const DAY: &str = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?";
pub(super) const MAX_BYTES: usize = 200;
/// Number of runs that are shown before a schedule is saved.
const SHOWN_RUNS: usize = 3;

#[derive(Debug, Clone)]
pub enum Timing {
    Cron(Box<Cron>),
    Every(Interval),
    Once(Timestamp),
}

/// Looks up a time zone by name. `None` gives the system's zone.
pub fn zone_named(name: Option<&str>) -> Result<TimeZone> {
    let unknown = |name: &str| refused(format!("there is no time zone \"{name:.60}\"; name one like Europe/Lisbon"));
    name.map_or_else(|| Ok(TimeZone::system()), |name| TimeZone::get(name.trim()).or_else(|_| unknown(name)))
}

/// Formats a time in Unix milliseconds as the clocks of `zone` show it.
pub fn local_time(time: i64, zone: &TimeZone) -> String {
    let time = Timestamp::from_millisecond(time).unwrap_or_default().to_zoned_datetime(zone.clone());
    time.strftime("%a %Y-%m-%d %H:%M %:Q").to_string()
}

/// True if a text can only be meant as a cron line, be it a right one or not.
pub(super) fn is_cron_line(text: &str) -> bool {
    regex!(r"^\s*(?:@\w+\s*$|(?:[0-9*][0-9*,/-]*\s+){2}[0-9*?][^\s]*\s)").is_match(text)
}

impl Timing {
    pub fn parse(given: &str, zone: &TimeZone, now: i64) -> Result<Self> {
        let text = format!("{given:.MAX_BYTES$}").split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        let now = Timestamp::from_millisecond(now).unwrap_or_default();
        if given.len() <= MAX_BYTES && regex!(r"^(?:@\w+|[\d*]\S* [\d*]\S* \S+ \S+ \S+)$").is_match(&text) {
            return cron(&text).or_else(|fault| in_words(&text, zone, now).ok_or(fault));
        }
        in_words(&text, zone, now).filter(|_| given.len() <= MAX_BYTES).ok_or_else(|| {
            QueueError::Refused(format!(
                "\"{given:.60}\" is no time that claw knows; write it like \"every day at 08:30\", \"every monday at 9am\", \
                 \"every 2 hours\", \"in 20 minutes\", \"tomorrow at 17:00\", \"2031-05-04 09:00\" or \"30 8 * * *\""
            ))
        })
    }

    /// Returns the next three due times, or fewer if there are no more.
    pub fn upcoming(&self, zone: &TimeZone, now: i64) -> Vec<i64> {
        std::iter::successors(self.next(zone, now, now), |&last| self.next(zone, last, last)).take(SHOWN_RUNS).collect()
    }

    /// Says in words how often this is due.
    pub fn describe(&self) -> String {
        match self {
            Self::Cron(cron) => cron.describe().trim_end_matches('.').to_owned(),
            Self::Every(interval) => format!("Every {interval}"),
            Self::Once(_) => "Once".to_owned(),
        }
    }

    /// Says how often this is due, and when next, on one line.
    pub fn preview(&self, zone: &TimeZone, now: i64) -> String {
        let runs: Vec<_> = self.upcoming(zone, now).into_iter().map(|time| local_time(time, zone)).collect();
        format!("{}: {}", self.describe(), runs.join(", "))
    }

    /// Returns the first due time after `now`, if any. An interval stays aligned with the `last` due time.
    pub fn next(&self, zone: &TimeZone, last: i64, now: i64) -> Option<i64> {
        match self {
            Self::Cron(cron) => {
                let start = Timestamp::from_second(now.div_euclid(1000)).ok()?.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&start, false).ok().map(|time| time.timestamp().as_millisecond())
            }
            Self::Every(interval) => {
                Some(now + interval.milliseconds() - (now - last).rem_euclid(interval.milliseconds()))
            }
            Self::Once(time) => Some(time.as_millisecond()).filter(|&time| time > now),
        }
    }
}

/// Formats a timing so that [`Timing::parse`] reads it back with the same meaning at any later time.
impl fmt::Display for Timing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cron(cron) => out.write_str(cron.as_str()),
            Self::Every(interval) => write!(out, "every {interval}"),
            Self::Once(time) => write!(out, "{time:.0}"),
        }
    }
}

/// Parses a cron expression. As in Vixie cron, a fixed time that a daylight saving change skips runs right after the
/// change, and one that it repeats runs once.
pub(super) fn cron(text: &str) -> Result<Timing> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
    let cron = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(text);
    cron.map(|cron| Timing::Cron(cron.into())).or_else(|fault| refused(format!("\"{text}\" is no cron line: {fault}")))
}

fn in_words(text: &str, zone: &TimeZone, now: Timestamp) -> Option<Timing> {
    let text = text.trim_end_matches('.');
    if let Ok(time) = text.trim_start_matches("at ").parse() {
        return Some(Timing::Once(time));
    }
    let length = |text: &str| {
        let counted = regex!(r"(?i)^(?:an? |one )?([a-z])").replace(text, "1 $1");
        if matches!(text, "half an hour" | "half hour" | "half-hour") {
            "30m".parse::<Interval>().ok()
        } else {
            counted.parse().ok()
        }
    };
    if let Some(interval) = text.strip_prefix("in ").and_then(length) {
        return now.checked_add(interval.duration()).ok().map(Timing::Once);
    }
    if let Some(interval) = text.replace("hourly", "every hour").strip_prefix("every ").and_then(length) {
        return Some(Timing::Every(interval));
    }
    if let Some((rest, date)) = split_date(text) {
        return on_date(&rest, date, zone, now);
    }
    let (days, time) = split_time(text)?;
    let days = regex!(&format!(r"(?i)\b({DAY}) ?(?:to|through|thru|until|-) ?({DAY})\b")).replace(
        &days,
        |range: &regex::Captures| {
            let [first, last] = [1, 2].map(|end| DAYS.iter().position(|day| range[end].starts_with(day)).unwrap_or(0));
            let days = DAYS.iter().cycle().skip(first).take((last + 7 - first) % 7 + 1);
            format!("every {}", days.copied().collect::<Vec<_>>().join(" "))
        },
    );
    let words: Vec<_> = regex!(r"[\w-]+").find_iter(&days).map(|word| word.as_str()).collect();
    let is_filler =
        |word: &&str| matches!(*word, "at" | "on" | "and" | "in" | "the" | "every" | "each" | "next" | "this");
    let is_daytime = |word: &&str| matches!(*word, "morning" | "afternoon" | "evening" | "night");
    let named: Vec<_> = words.iter().copied().filter(|word| !is_filler(word) && !is_daytime(word)).collect();
    let repeats = regex!(r"(?i)\b(?:every|each|daily|\w+days|weekends)\b").is_match(&days);
    let are_weekdays = !named.is_empty() && named.iter().all(|word| regex!(&format!("(?i)^{DAY}$")).is_match(word));
    let today = zone.to_datetime(now).date();
    let on = |date: Date| zone.to_timestamp(date.to_datetime(time)).ok();
    let weekdays = match named[..] {
        [] | ["day" | "daily"] if repeats => "*".to_owned(),
        ["weekday" | "weekdays"] if repeats => "mon-fri".to_owned(),
        ["weekend" | "weekends"] if repeats => "sat,sun".to_owned(),
        _ if repeats => are_weekdays.then(|| named.iter().map(|day| &day[..3]).collect::<Vec<_>>().join(","))?,
        [] => return next_time_of_day(time, zone, now).map(Timing::Once),
        ["tonight"] if time.hour() < 5 => return next_time_of_day(time, zone, now).map(Timing::Once),
        ["today" | "tonight"] => return on(today).map(Timing::Once),
        ["tomorrow"] => return on(today.tomorrow().ok()?).map(Timing::Once),
        [day] if are_weekdays => {
            let is_that_day = |date: &Date| day.starts_with(DAYS[date.weekday().to_monday_zero_offset() as usize]);
            let first = usize::from(words.contains(&"next"));
            return today
                .series(1.day())
                .skip(first)
                .filter(is_that_day)
                .filter_map(on)
                .find(|&it| it > now)
                .map(Timing::Once);
        }
        [date] => return on(date.parse().ok()?).map(Timing::Once),
        _ => return None,
    };
    cron(&format!("{} {} * * {weekdays}", time.minute(), time.hour())).ok()
}

/// Returns the first moment after `now` at which the clock shows `time`.
pub fn next_time_of_day(time: Time, zone: &TimeZone, now: Timestamp) -> Option<Timestamp> {
    let days = zone.to_datetime(now).date().series(1.day());
    days.filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok()).find(|&moment| moment > now)
}

/// A day of the month as people write it, perhaps with its month and its year.
struct DayOfMonth {
    day: i8,
    month: Option<i8>,
    year: Option<i16>,
}

/// Extracts the day of the month from a text. Returns the rest of the text, and the date.
fn split_date(text: &str) -> Option<(String, DayOfMonth)> {
    const MONTH: &str = "(?<month>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?";
    const YEAR: &str = r"(?:,? (?<year>[0-9]{4})\b)?";
    let patterns = [
        regex!(&format!(r"(?i)\b{MONTH} (?:the )?(?<day>[0-9]{{1,2}})(?:st|nd|rd|th)?{YEAR}(?:$|[ ,])")),
        regex!(&format!(r"(?i)(?:^| )(?<day>[0-9]{{1,2}})(?:st|nd|rd|th|\.)? (?:of )?{MONTH}{YEAR}")),
        regex!(r"(?i)(?:^| )(?<day>[0-9]{1,2})(?:st|nd|rd|th)\b"),
        regex!(r"(?i)\bthe (?<day>[0-9]{1,2})(?:$|[ ,])"),
    ];
    // The earliest match wins, since in "5 May 9:00" and "5 May 9 am" the number after the month is not a day.
    let found = patterns
        .into_iter()
        .filter_map(|pattern| pattern.captures(text))
        .min_by_key(|found| found.get_match().start())?;
    let months = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let month = found.name("month").and_then(|name| months.iter().position(|it| *it == name.as_str()));
    let year = found.name("year").and_then(|year| year.as_str().parse().ok());
    let date = DayOfMonth { day: found["day"].parse().ok()?, month: month.map(|index| index as i8 + 1), year };
    Some((text.replacen(&found[0], " ", 1), date))
}

fn on_date(rest: &str, DayOfMonth { day, month, year }: DayOfMonth, zone: &TimeZone, now: Timestamp) -> Option<Timing> {
    let (rest, time) = split_time(rest)?;
    let is_known = regex!(
        r"(?i)^(?:[ ,]|\b(?:at|on|the|of|in|every|each|month|monthly|year|yearly|morning|afternoon|evening|night)\b)*$"
    );
    is_known.is_match(&rest).then_some(())?;
    if regex!(r"(?i)\b(?:every|each|monthly|yearly)\b").is_match(&rest) {
        let month = month.map(|month| month.to_string()).or((!rest.contains("year")).then(|| "*".to_owned()))?;
        return cron(&format!("{} {} {day} {month} *", time.minute(), time.hour())).ok();
    }
    if let Some(year) = year {
        return zone.to_timestamp(Date::new(year, month?, day).ok()?.to_datetime(time)).ok().map(Timing::Once);
    }
    // The search covers eight years, so that it finds even the 29th of February.
    let days = zone.to_datetime(now).date().series(1.day()).take(8 * 366);
    let fitting = days.filter(|date| date.day() == day && month.is_none_or(|month| date.month() == month));
    fitting.filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok()).find(|&time| time > now).map(Timing::Once)
}

/// Extracts the time of day from a text. Returns the rest of the text, and the time.
fn split_time(text: &str) -> Option<(String, Time)> {
    let text = text.replace("noon", "12pm").replace("after12pm", "afternoon").replace("midnight", "12am");
    let text = regex!(r"(?i)(\d)t(\d)").replace(&text, "$1 $2");
    let clock =
        regex!(r"(?i)(?:^|\s)([0-9]{1,2})(?:[:.]([0-9]{2})(?::[0-9.]+)?)? ?(?:([ap])\.?m\.?|o'clock)?(?:$|[\s,])")
            .captures(&text)?;
    // In "every 15" and "in 5", the number lacks a unit and is not a time of day.
    let is_bare = clock[0].trim_matches([' ', ',']) == &clock[1];
    if is_bare && regex!(r"(?i)\b(?:every|each|in|on|the|after|for)\s*$").is_match(&text[..clock.get_match().start()]) {
        return None;
    }
    let (hour, minute) = (clock[1].parse::<i8>().ok()?, clock.get(2).map_or(Ok(0), |it| it.as_str().parse()).ok()?);
    let is_late = regex!(r"(?i)\b(?:afternoon|evening|(?:to)?night)\b").is_match(&text);
    let hour = match clock.get(3).map(|half| half.as_str()) {
        Some(_) if !(1..=12).contains(&hour) => return None,
        Some(half) => hour % 12 + if half == "p" { 12 } else { 0 },
        None if is_late && (5..12).contains(&hour) || text.contains("afternoon") && hour < 12 => hour + 12,
        None if hour == 12 && text.contains("night") => 0,
        None => hour,
    };
    Some((text.replacen(&clock[0], " ", 1), Time::new(hour, minute, 0, 0).ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Parses `text` as if it were noon on a Wednesday in Paris.
    fn read(text: &str) -> Result<Timing> {
        let now = "2031-01-15T11:00:00Z".parse::<Timestamp>().unwrap().as_millisecond();
        Timing::parse(text, &zone_named(Some("europe/paris")).unwrap(), now)
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        for (text, meaning) in [
            (" 30  8 * * * ", "30 8 * * *"),
            ("Every day at 8:30", "30 8 * * *"),
            ("7pm daily", "0 19 * * *"),
            ("every evening at 7", "0 19 * * *"),
            ("weekdays at noon", "0 12 * * 1-5"),
            ("every Monday and Thursday at 9 am", "0 9 * * 1,4"),
            ("every monday to friday at 9", "0 9 * * 1,2,3,4,5"),
            ("every month on the 1st at 9", "0 9 1 * *"),
            ("January 5 at 9am", "2032-01-05T08:00:00Z"),
            ("on the 5th of March 2031 at 17:30", "2031-03-05T16:30:00Z"),
            ("on the 20 at 9", "2031-01-20T08:00:00Z"),
            ("every half hour", "every 30m"),
            ("every hour", "every 1h"),
            ("every 90 minutes", "every 1h 30m"),
            ("in 20 minutes", "2031-01-15T11:20:00Z"),
            ("in an hour", "2031-01-15T12:00:00Z"),
            ("every night at 12", "0 0 * * *"),
            ("tonight at midnight", "2031-01-15T23:00:00Z"),
            ("at 9", "2031-01-16T08:00:00Z"),
            ("tomorrow afternoon at 3", "2031-01-16T14:00:00Z"),
            ("on Friday at 17:00", "2031-01-17T16:00:00Z"),
            ("2031-07-01T09:00", "2031-07-01T07:00:00Z"),
            ("2031-07-01T09:00:00-04:00", "2031-07-01T13:00:00Z"),
        ] {
            assert_eq!(read(text).unwrap().to_string().to_lowercase(), meaning.to_lowercase(), "{text}");
        }
        for text in
            ["", "61 * * * *", "every 0s", "every 2 weeks at 9", "every month", "soon", "at 25:00", "13pm", "in -5m"]
        {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_without_its_unit_is_not_taken_for_a_time_of_day() {
        for text in ["on the 15", "every 15", "in 5", "January 5"] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn a_parsed_timing_round_trips_through_its_text_form(
            text in "((every|in|at|on|mon|day|tomorrow|[0-9]{1,2}|[0-9]:[0-9]{2}|pm|hours|\\*|\\*/[0-9]|é) ){1,5}"
        ) {
            if let Ok(timing) = read(&text) {
                prop_assert_eq!(read(&timing.to_string()).unwrap().to_string(), timing.to_string());
            }
        }
    }
}
