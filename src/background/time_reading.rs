//! Reads when a schedule is due from what a person has typed, and asks where that is open to doubt.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Timing;
use super::error::{QueueError, Result, refused};
use super::time_fields::TimeFields;
use super::timing::{MAX_BYTES, is_cron_line};
use claw_chat_format::check_answer;
use claw_prompts::PlainModel;

/// Token limit of the model's reply. It leaves room for a hosted model that reasons first.
const MAX_TOKENS: usize = 1024;

/// What a text says about when a schedule is due.
#[derive(Debug)]
pub enum TimeReading {
    Clear(Timing),
    /// The text has several meanings, which are the `options`, or it lacks something and there are none.
    Unclear {
        question: String,
        options: Vec<Timing>,
    },
}

impl TimeReading {
    /// Reads a cron line or one of the English forms. Returns `None` if the text needs a model.
    pub fn without_model(text: &str, zone: &TimeZone, now: i64) -> Result<Option<Self>> {
        let timing = match Timing::parse(text, zone, now) {
            Ok(timing) => timing,
            Err(error) if text.trim().is_empty() || text.len() > MAX_BYTES || is_cron_line(text) => return Err(error),
            Err(_) => return Ok(None),
        };
        let mut options = vec![timing];
        options.extend(in_the_afternoon(text).and_then(|text| Timing::parse(&text, zone, now).ok()));
        options.dedup_by_key(|timing| timing.to_string());
        options.retain(|timing| !timing.upcoming(zone, now).is_empty());
        if options.is_empty() {
            return refused(format!("\"{text}\" is past, or never comes; give a time in the future"));
        }
        Ok(Some(Self::among(options)))
    }

    /// Has the model turn a text in any language into typed fields, and computes the time from those.
    pub async fn by_model(text: &str, zone: &TimeZone, now: i64, model: &mut PlainModel<'_>) -> Result<Self> {
        let mut ask = async |schema| {
            let reply = model.json_like_examples("time", format!("«{}»", text.trim()), schema, MAX_TOKENS).await;
            reply.map_err(|error| Self::unread(text, error))
        };
        // A schema is also shown to the model, and a small one then fills in every field. So it is the second resort.
        let (schema, mut reply) = (TimeFields::schema(), ask(None).await?);
        if check_answer(&reply, &schema).is_err() {
            reply = ask(Some(schema)).await?;
        }
        Ok(Self::of_reply(&reply, text, zone, now))
    }

    /// Returns the error for a text that needs a model, when the model fails for this `reason`.
    pub fn unread(text: &str, reason: impl std::fmt::Display) -> QueueError {
        QueueError::Refused(format!(
            "\"{text:.60}\" needs a model to read it, and that failed: {reason}. These need none: \"every day at 08:30\", \
             \"every 2 hours\", \"in 20 minutes\", \"tomorrow at 17:00\", \"2031-05-04 09:00\", \"30 8 * * *\""
        ))
    }

    fn of_reply(reply: &str, text: &str, zone: &TimeZone, now: i64) -> Self {
        let now = Timestamp::from_millisecond(now).unwrap_or_default();
        let fields = serde_json::from_str::<TimeFields>(reply)
            .map_err(|_| "That was not understood. Can you say it another way?");
        match fields.and_then(|fields| fields.timings(text, zone, now)) {
            Ok(timings) => Self::among(timings),
            Err(question) => Self::Unclear { question: question.to_owned(), options: Vec::new() },
        }
    }

    fn among(mut options: Vec<Timing>) -> Self {
        match options.len() {
            1 => Self::Clear(options.remove(0)),
            _ => Self::Unclear { question: "Which of these is meant?".to_owned(), options },
        }
    }
}

/// Returns the text with "pm" after an hour from 1 to 6 that stands alone, as in "tomorrow at 3". The English forms go
/// by the 24-hour clock, but such an hour seldom means the night.
fn in_the_afternoon(text: &str) -> Option<String> {
    let is_settled =
        regex!(r"(?i)\b(?:morning|afternoon|evening|(?:to)?night)\b|[0-9] ?[ap]\.?m\b|[0-9]{4}-").is_match(text);
    let hour = regex!(r"(?i)(?:\bat|^|days?|tomorrow|daily) *[1-6](?:[:.][0-9]{2})?(?<end> ?o'clock|$|[ ,.])")
        .captures(text)?;
    let end = hour.name("end")?;
    (!is_settled && !is_cron_line(text)).then(|| format!("{}pm {}", &text[..end.start()], &text[end.end()..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    /// Noon on Wednesday, 15 January 2031, in Paris.
    const NOW: i64 = 1_926_241_200_000;

    fn paris() -> TimeZone {
        TimeZone::get("Europe/Paris").unwrap()
    }

    fn meanings(reading: TimeReading) -> String {
        match reading {
            TimeReading::Clear(timing) => timing.to_string(),
            TimeReading::Unclear { question, options } if options.is_empty() => question,
            TimeReading::Unclear { options, .. } => {
                options.iter().map(Timing::to_string).collect::<Vec<_>>().join(" or ")
            }
        }
    }

    fn computed(text: &str, fields: &Value) -> String {
        meanings(TimeReading::of_reply(&fields.to_string(), text, &paris(), NOW))
    }

    fn plain(text: &str) -> Result<Option<String>> {
        Ok(TimeReading::without_model(text, &paris(), NOW)?.map(meanings))
    }

    #[test]
    fn the_documented_forms_need_no_model_and_raise_no_question() {
        for text in [
            "30 8 * * *",
            "5 4 * * *",
            "@daily",
            "every day at 8:30",
            "weekdays at 7am",
            "weekdays at 7:30",
            "every monday to friday at 9",
            "every month on the 1st at 9",
            "every 2h",
            "every 2 hours",
            "every 90 minutes",
            "in 20 minutes",
            "in 5 minutes",
            "tomorrow at 17:00",
            "on friday at 9",
            "january 5 at 9am",
            "january 5 at 9",
            "5 may at 9",
            "2031-05-04 09:00",
            "fridays at 16:00",
            "every day at 03:00",
            "tonight at 2",
            "tomorrow at 3 pm",
        ] {
            assert!(
                matches!(TimeReading::without_model(text, &paris(), NOW), Ok(Some(TimeReading::Clear(_)))),
                "{text}"
            );
        }
    }

    #[test]
    fn a_small_hour_in_english_is_asked_about() {
        assert_eq!(plain("tomorrow at 3").unwrap().unwrap(), "2031-01-16T02:00:00Z or 2031-01-16T14:00:00Z");
        assert_eq!(plain("at 5:30 every day").unwrap().unwrap(), "30 5 * * * or 30 17 * * *");
        assert_eq!(plain("today at 3").unwrap().unwrap(), "2031-01-15T14:00:00Z");
    }

    #[test]
    fn a_wrong_cron_line_or_a_past_time_is_refused_and_other_words_go_to_the_model() {
        for text in ["61 * * * *", " ", "2020-01-01 09:00"] {
            assert!(plain(text).is_err(), "{text}");
        }
        for text in ["morgen um 9", "every 15", "15 03 a las nueve"] {
            assert_eq!(plain(text).unwrap(), None, "{text}");
        }
    }

    #[test]
    fn dates_are_computed_from_the_fields() {
        for (fields, meaning) in [
            (json!({"kind": "once", "count": 90, "unit": "minutes"}), "2031-01-15T12:30:00Z"),
            (
                json!({"kind": "once", "days": ["day after tomorrow"], "clock": "7:15", "daytime": "evening"}),
                "2031-01-17T18:15:00Z",
            ),
            (json!({"kind": "once", "days": ["today"], "clock": "1:00", "daytime": "night"}), "2031-01-16T00:00:00Z"),
            (
                json!({"kind": "once", "days": ["wednesday"], "clock": "9:00", "daytime": "morning"}),
                "2031-01-22T08:00:00Z",
            ),
            (json!({"kind": "once", "count": 3, "unit": "months", "clock": "14:00"}), "2031-04-15T12:00:00Z"),
            (
                json!({"kind": "once", "day_of_month": 29, "month": "february", "clock": "12:00"}),
                "2032-02-29T11:00:00Z",
            ),
            (json!({"kind": "repeating", "count": 2, "unit": "hours"}), "every 2h"),
            (json!({"kind": "repeating", "days": ["weekend"], "clock": "13:05"}), "5 13 * * 6,0"),
            (json!({"kind": "repeating", "days": ["every day"], "clock": "12:00", "daytime": "night"}), "0 0 * * *"),
            (json!({"kind": "repeating", "day_of_month": 1, "month": "may", "clock": "18:00"}), "0 18 1 5 *"),
        ] {
            assert_eq!(computed("", &fields), meaning, "{fields}");
        }
    }

    #[test]
    fn every_meaning_of_an_ambiguous_time_is_offered() {
        let daily = json!({"kind": "repeating", "days": ["every day"], "clock": "8:30"});
        assert_eq!(computed("täglich um 8:30", &daily), "30 8 * * * or 30 20 * * *");
        assert_eq!(computed("täglich um 08:30", &daily), "30 8 * * *");
        let date = json!({"kind": "once", "day_of_month": 3, "month": "april", "clock": "15:00"});
        assert_eq!(computed("el 3/4 a las 15", &date), "2031-04-03T13:00:00Z or 2031-03-04T14:00:00Z");
        assert_eq!(computed("el 3 de abril a las 15", &date), "2031-04-03T13:00:00Z");
    }

    #[test]
    fn what_is_missing_or_cannot_be_kept_is_asked_about() {
        for (fields, question) in [
            (json!({"kind": "vague"}), "When exactly"),
            (json!({"kind": "once", "days": ["tomorrow"], "daytime": "morning"}), "time of day"),
            (json!({"kind": "once", "days": ["weekend"], "clock": "15:00"}), "which day"),
            (json!({"kind": "once", "days": ["today"], "clock": "8:00", "daytime": "morning"}), "past"),
            (json!({"kind": "once", "day_of_month": 30, "month": "february", "clock": "15:00"}), "never comes"),
            (
                json!({"kind": "once", "days": ["monday"], "day_of_month": 17, "clock": "15:00"}),
                "another day of the week",
            ),
            (
                json!({"kind": "repeating", "count": 2, "unit": "weeks", "days": ["monday"], "clock": "15:00"}),
                "cron line",
            ),
            (json!({"kind": "repeating", "unit": "months", "clock": "15:00"}), "which day"),
            (json!({"clock": 9}), "not understood"),
        ] {
            assert!(computed("", &fields).contains(question), "{fields}: {}", computed("", &fields));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn any_fields_give_a_question_or_a_time_in_the_future(
            kind in "once|repeating",
            count in proptest::option::of(any::<u32>()),
            unit in proptest::option::weighted(0.3, "minutes|days|years"),
            day_of_month in proptest::option::of(-2_i8..40),
            year in proptest::option::weighted(0.2, any::<i16>()),
            clock in "[0-2]?[0-9]:[0-6][0-9]",
        ) {
            let fields = json!({"kind": kind, "count": count, "unit": unit, "day_of_month": day_of_month, "year": year, "clock": clock});
            if let TimeReading::Clear(timing) = TimeReading::of_reply(&fields.to_string(), "3/4", &paris(), NOW) {
                prop_assert!(timing.upcoming(&paris(), NOW)[0] > NOW);
            }
        }
    }
}
