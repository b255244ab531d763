//! The typed form of a time that was given in words. A model only copies what the words say into the fields, and the
//! code here does all the calendar arithmetic.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Timing;
use super::timing::{DAYS, cron};
use claw_home::Interval;

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// Days that are named by their distance from today, which is their index.
const NEAR_DAYS: [&str; 3] = ["today", "tomorrow", "day after tomorrow"];
const GROUPS_OF_DAYS: [&str; 3] = ["every day", "weekdays", "weekend"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// How far a date is searched for. Eight years include a 29th of February.
const SEARCHED_DAYS: usize = 8 * 366;

const WHEN: &str = "When exactly? Give a day and a time of day, or how long from now.";
const WHICH_TIME: &str = "At what time of day?";
const WHICH_DAY: &str = "On which day?";
const PAST: &str = "That time is past, or never comes. When is it meant?";
const TOO_MUCH: &str =
    "A schedule has one time of day on certain days, or one interval. Can you say it that way, or as a cron line?";

/// What a text says about a time. A field that it does not state is empty.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct TimeFields {
    kind: Kind,
    count: Option<u32>,
    unit: Option<Unit>,
    #[serde(default)]
    days: Vec<String>,
    day_of_month: Option<i8>,
    month: Option<String>,
    year: Option<i16>,
    /// The time of day as it was written, such as `7:30`.
    clock: Option<String>,
    daytime: Option<Daytime>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Once,
    Repeating,
    Vague,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Seconds,
    Minutes,
    Hours,
    Days,
    Weeks,
    Months,
    Years,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Daytime {
    Morning,
    Afternoon,
    Evening,
    Night,
}

/// A question for the user, which takes the place of a guess.
type Asked<T> = Result<T, &'static str>;

impl TimeFields {
    pub fn schema() -> Value {
        let one_of = |words: &[&str]| json!({"type": "string", "enum": words});
        let number = |least: u32, most: u32| json!({"type": "integer", "minimum": least, "maximum": most});
        let days = [&NEAR_DAYS[..], &WEEKDAYS, &GROUPS_OF_DAYS].concat();
        json!({
            "type": "object",
            "properties": {
                // A small model fills the fields better after it has translated the text.
                "english": {"type": "string"},
                "kind": one_of(&["once", "repeating", "vague", "other"]),
                "count": number(1, 9999),
                "unit": one_of(&["seconds", "minutes", "hours", "days", "weeks", "months", "years"]),
                "days": {"type": "array", "items": one_of(&days), "maxItems": 7},
                "day_of_month": number(1, 31),
                "month": one_of(&MONTHS),
                "year": number(2000, 2999),
                "clock": {"type": "string", "pattern": "^[0-2]?[0-9]:[0-5][0-9]$"},
                "daytime": one_of(&["morning", "afternoon", "evening", "night"]),
            },
            "required": ["english", "kind"],
            "additionalProperties": false,
        })
    }

    /// Returns every timing that the fields may mean. `text` is what they were read from.
    pub fn timings(&self, text: &str, zone: &TimeZone, now: Timestamp) -> Asked<Vec<Timing>> {
        match self.kind {
            Kind::Vague => return Err(WHEN),
            Kind::Other => return Err(TOO_MUCH),
            Kind::Once | Kind::Repeating => {}
        }
        if let Some(timing) = self.by_length_alone(now)? {
            return Ok(vec![timing]);
        }
        let mut timings = Vec::new();
        for fields in [Some(self.clone()), self.with_day_and_month_swapped(text)].into_iter().flatten() {
            for time in self.times_of_day(text)? {
                timings.extend(if self.kind == Kind::Once {
                    fields.once(time, zone, now)?
                } else {
                    fields.repeating(time)?
                });
            }
        }
        timings.retain(|timing| !timing.upcoming(zone, now.as_millisecond()).is_empty());
        if timings.is_empty() { Err(PAST) } else { Ok(timings) }
    }

    /// Returns the timing if it is only a length of time, as in "in 20 minutes" or "every 2 hours".
    fn by_length_alone(&self, now: Timestamp) -> Asked<Option<Timing>> {
        let names_more =
            self.clock.is_some() || self.daytime.is_some() || !self.days.is_empty() || self.day_of_month.is_some();
        let seconds = match self.unit {
            Some(Unit::Seconds | Unit::Minutes | Unit::Hours) if names_more => return Err(TOO_MUCH),
            Some(Unit::Seconds) => 1,
            Some(Unit::Minutes) => 60,
            Some(Unit::Hours) => 3600,
            _ => return Ok(None),
        };
        let interval: Interval =
            format!("{}s", u64::from(self.count.unwrap_or(1)) * seconds).parse().map_err(|_| WHEN)?;
        Ok(Some(match self.kind {
            Kind::Once => Timing::Once(now.checked_add(interval.duration()).map_err(|_| PAST)?),
            _ => Timing::Every(interval),
        }))
    }

    /// Returns the times of day that the clock may mean. An hour from 1 to 11 has two, unless the text names the part
    /// of the day or writes the hour with a leading zero.
    fn times_of_day(&self, text: &str) -> Asked<Vec<Time>> {
        let (hour, minute) = self.clock.as_deref().and_then(|clock| clock.split_once(':')).ok_or(WHICH_TIME)?;
        let (hour, minute): (i8, i8) = hour.parse().ok().zip(minute.parse().ok()).ok_or(WHICH_TIME)?;
        let mut padded_hours =
            regex!(r"(?:^|[^0-9:./-])0([1-9])(?:[:.h][0-9]{2}(?:$|[^0-9.])|[^0-9./-]|$)").captures_iter(text);
        let is_padded = padded_hours.any(|found| found[1].parse() == Ok(hour));
        let hours = match (hour, self.daytime) {
            (24, _) | (12, Some(Daytime::Evening | Daytime::Night)) => vec![0],
            (12, Some(Daytime::Morning)) => vec![0, 12],
            (1..=11, None) if !is_padded => vec![hour, hour + 12],
            (1..=11, Some(Daytime::Afternoon | Daytime::Evening)) | (6..=11, Some(Daytime::Night)) => vec![hour + 12],
            _ => vec![hour],
        };
        hours.into_iter().map(|hour| Time::new(hour, minute, 0, 0).map_err(|_| WHICH_TIME)).collect()
    }

    /// Returns the other reading of a date such as 3/4, which is in March in some countries and in April in others.
    fn with_day_and_month_swapped(&self, text: &str) -> Option<Self> {
        let (day, month) = (self.day_of_month?, self.month_number()?);
        let is_written_so = regex!(r"(?:^|[^0-9/])[0-9]{1,2}/[0-9]{1,2}(?:$|[^0-9])").is_match(text);
        let other_month =
            MONTHS.get(usize::try_from(day).ok()?.checked_sub(1)?).filter(|_| is_written_so && day != month)?;
        Some(Self { day_of_month: Some(month), month: Some((*other_month).to_owned()), ..self.clone() })
    }

    fn once(&self, time: Time, zone: &TimeZone, now: Timestamp) -> Asked<Option<Timing>> {
        let today = zone.to_datetime(now).date();
        let at = |date: Date| zone.to_timestamp(date.to_datetime(time)).ok();
        let near_day = NEAR_DAYS.iter().position(|near| self.days.iter().any(|day| day == near));
        let weekdays = self.weekdays();
        if self.day_of_month.is_none() {
            if weekdays.len() > 1 || self.month.is_some() || self.unit.is_some() && !weekdays.is_empty() {
                return Err(WHICH_DAY);
            }
            // "Tonight at 1" is after midnight.
            let is_next_morning = self.daytime == Some(Daytime::Night) && time.hour() < 6 && near_day == Some(0);
            let distance = self.span().or(near_day.filter(|_| !is_next_morning).map(|days| (days as i64).days()));
            if let Some(distance) = distance {
                return Ok(today.checked_add(distance).ok().and_then(at).map(Timing::Once));
            }
        }
        let fits = |date: &Date| {
            self.day_of_month.is_none_or(|day| day == date.day())
                && self.month_number().is_none_or(|month| month == date.month())
                && self.year.is_none_or(|year| year == date.year())
        };
        let is_on_weekday =
            |date: &Date| weekdays.iter().all(|&day| day == date.weekday().to_monday_zero_offset() as usize);
        let first_day = self.year.and_then(|year| Date::new(year, 1, 1).ok()).map_or(today, |first| first.max(today));
        let mut dates = first_day.series(1.day()).take(SEARCHED_DAYS).filter(fits).filter(|&date| at(date) > Some(now));
        let date = if self.day_of_month.is_some() { dates.next() } else { dates.find(is_on_weekday) };
        match date {
            Some(date) if !is_on_weekday(&date) => Err("That date is on another day of the week. Which is meant?"),
            date => Ok(date.and_then(at).map(Timing::Once)),
        }
    }

    fn repeating(&self, time: Time) -> Asked<Option<Timing>> {
        let weekdays: Vec<_> = self.weekdays().into_iter().map(|day| DAYS[day]).collect();
        let date = match (self.day_of_month, self.month_number(), self.unit) {
            _ if self.count.is_some_and(|count| count > 1) || self.year.is_some() => return Err(TOO_MUCH),
            (Some(_), ..) | (_, Some(_), _) | (.., Some(Unit::Months | Unit::Years)) if !weekdays.is_empty() => {
                return Err(TOO_MUCH);
            }
            (Some(day), Some(month), _) => format!("{day} {month} *"),
            (_, None, Some(Unit::Years)) | (None, Some(_), _) | (None, _, Some(Unit::Months)) => return Err(WHICH_DAY),
            (Some(day), None, _) => format!("{day} * *"),
            _ if (1..7).contains(&weekdays.len()) => format!("* * {}", weekdays.join(",")),
            (.., Some(Unit::Weeks)) => return Err(WHICH_DAY),
            _ => "* * *".to_owned(),
        };
        Ok(cron(&format!("{} {} {date}", time.minute(), time.hour())).ok())
    }

    /// Returns the distance in days, weeks, months or years, if one is stated.
    fn span(&self) -> Option<Span> {
        let (span, count) = (Span::new(), self.count.unwrap_or(1));
        match self.unit? {
            Unit::Days => span.try_days(count).ok(),
            Unit::Weeks => span.try_weeks(count).ok(),
            Unit::Months => span.try_months(count).ok(),
            Unit::Years => span.try_years(count).ok(),
            Unit::Seconds | Unit::Minutes | Unit::Hours => None,
        }
    }

    /// Returns the days of the week that are named, with Monday as 0.
    fn weekdays(&self) -> Vec<usize> {
        let is_named = |name: &str| self.days.iter().any(|day| day == name);
        (0..7)
            .filter(|&day| is_named(WEEKDAYS[day]) || is_named(if day < 5 { "weekdays" } else { "weekend" }))
            .collect()
    }

    fn month_number(&self) -> Option<i8> {
        (1..).zip(MONTHS).find(|(_, name)| self.month.as_deref() == Some(name)).map(|(number, _)| number)
    }
}
