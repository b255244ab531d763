//! Recognises an external agent's notice that it is at its rate or usage limit, and reads when the limit resets.

use std::time::Duration;

use claw_background::{Timing, zone_named};

/// Number of lines at the end of the output that are read. Advice or a token count may follow the notice.
const LAST_LINES: usize = 3;
/// Extra time added to a wait, in case the provider's clock is behind.
const MARGIN: Duration = Duration::from_secs(1);
/// How long ago a stated time of day may have passed and still mean today. Notices leave out the seconds.
const GRACE_MILLISECONDS: i64 = 10 * 60 * 1000;
const MAX_TIME_WORDS: usize = 9;

/// How an external agent's run ended.
#[derive(Debug, Clone, Copy)]
pub enum Exit {
    Failed,
    /// It exited with 0, and changed no file.
    Unchanged,
    /// It exited with 0, and changed a file.
    Changed,
}

#[derive(Debug, PartialEq)]
pub struct RateLimit {
    /// The time until the limit resets, if the notice states it.
    pub wait: Option<Duration>,
}

impl RateLimit {
    /// Finds a notice at the end of an agent's output. `now` is in Unix milliseconds.
    ///
    /// Agents exit with 0 at their limit too, and a report of work on rate limiting uses the same words. So the more a
    /// run looks like finished work, the more its last lines must look like a notice.
    pub fn find(output: &str, exit: Exit, now: i64) -> Option<Self> {
        let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(LAST_LINES)..];
        let end = last.join(" ");
        let wait = reset_time(&end, now).and_then(|time| u64::try_from(time - now).ok());
        let is_limited = match exit {
            Exit::Failed => says_reached(&end) || mentions_rate_limit(&end),
            Exit::Unchanged => {
                last.iter().any(|line| opening_notice(line).is_some())
                    || says_reached(&end) && (lines.len() == 1 || wait.is_some())
            }
            Exit::Changed => last.iter().any(|line| is_subscription_notice(line)),
        };
        is_limited.then(|| Self { wait: wait.map(|it| Duration::from_millis(it) + MARGIN) })
    }
}

/// The pattern of the words that say that a limit has been reached.
const REACHED: &str = r"(?:(?:limit|quota)[\ _](?:has\ been\ |is\ |was\ )?(?:reached|exceeded|exhausted)
    |(?:hit|reached|exceeded|exhausted)\ (?:your|the)\ (?:\S+\ ){0,3}(?:limit|quota)
    |out\ of\ (?:extra\ )?usage)";

fn says_reached(text: &str) -> bool {
    regex!(&format!("(?ix){REACHED}")).is_match(text)
}

fn mentions_rate_limit(text: &str) -> bool {
    regex!(r"(?i)\brate.?limit|too many requests|\b(?:http|error|status)\W+429\b|\boverloaded").is_match(text)
}

/// Returns the line's first clause if that says only that a limit is reached. A symbol, a time in brackets or a label
/// such as `Error:` may come before it.
fn opening_notice(line: &str) -> Option<&str> {
    let notice = regex!(&format!(
        r#"(?ix)^(?:\[[^\]]*\]|[^\w"'`]|(?:api\ )?(?:error|warning)\b|429\b)*
        ((?:[\w'’-]+\ ){{0,3}}(?:{REACHED}|too\ many\ requests|rate[\ -]limited))
        (?:\s*$|\s*[^\w\s"'`]|\ for\ )"#
    ));
    Some(notice.captures(line)?.get(1)?.as_str())
}

/// True if the line is a notice that speaks to the account's owner or of a plan's allowance, as few programs but the
/// agent itself do. A list item, or a label with its explanation, is part of a report.
fn is_subscription_notice(line: &str) -> bool {
    let is_list_item = regex!(r"^\s*[-*+•]\s").is_match(line);
    let Some(notice) = opening_notice(line).filter(|_| !is_list_item) else { return false };
    let rest = line.split_once(notice).map_or("", |(_, rest)| rest);
    let is_label = regex!(r"^[\s*_]*:").is_match(rest) && !regex!(r"(?i)^\W*(?:resets?|try again)\b").is_match(rest);
    regex!(r"(?i)\b(?:your|weekly|\d+-hour)\b").is_match(notice)
        || !is_label && regex!(r"(?i)\b(?:usage|session)\b").is_match(notice)
}

/// Returns the time at which the text says that the limit resets, in Unix milliseconds.
fn reset_time(text: &str, now: i64) -> Option<i64> {
    let timestamp = regex!(r#"(?i)(?:\||resets_?at"?: ?)(\d{10})\b"#).captures(text);
    if let Some(seconds) = timestamp.and_then(|it| it[1].parse::<i64>().ok()) {
        return Some(seconds * 1000);
    }
    let mut starts = regex!(r"(?i)\b(?:resets?|again|retry) ").find_iter(text);
    starts.find_map(|start| leading_time(&text[start.end()..], now))
}

/// Parses the time that a text begins with, such as "in 2 hours 5 minutes" or "Jan 5th, 2031 3:45 PM (Europe/Paris)".
fn leading_time(text: &str, now: i64) -> Option<i64> {
    let parts = regex!(r"^([\w:,. -]+)(?:\(([\w/+-]+)\))?").captures(text)?;
    let zone = zone_named(parts.get(2).map(|it| it.as_str())).or_else(|_| zone_named(None)).ok()?;
    let phrase = parts[1].to_lowercase().replace("after ", "in ");
    let start = if phrase.starts_with("in ") { now } else { now - GRACE_MILLISECONDS };
    let words: Vec<_> = phrase.split_whitespace().take(MAX_TIME_WORDS).collect();
    (1..=words.len()).rev().find_map(|count| {
        match Timing::parse(words[..count].join(" ").trim_end_matches(','), &zone, start) {
            Ok(Timing::Once(time)) => Some(time.as_millisecond()),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// 2031-01-15T11:00:00Z.
    const NOW: i64 = 1_926_241_200_000;
    const HOUR: u64 = 3600;

    #[test]
    fn a_usage_notice_after_other_output_counts_however_the_run_ended() {
        for notice in [
            "You've hit your limit · resets 3pm (Europe/Paris)",
            "■ You’ve hit your usage limit. Try again later.",
            "[2031-01-15T11:00:00] ERROR: You've hit your usage limit. Upgrade to Pro.\ntokens used\n1,204",
            "Claude AI usage limit reached|1926241290",
            "5-hour limit reached ∙ resets 3pm\n/upgrade to increase your usage limit.",
            "Error: The usage limit has been reached",
            "You're out of extra usage",
            "Session limit reached: resets 3pm",
        ] {
            for exit in [Exit::Failed, Exit::Unchanged, Exit::Changed] {
                let output = format!("Let me read the file.\n\n{notice}\n");
                assert!(RateLimit::find(&output, exit, NOW).is_some(), "{notice} with {exit:?}");
            }
        }
    }

    #[test]
    fn a_general_notice_counts_only_if_nothing_was_done() {
        for output in [
            "Starting\nRate limit exceeded. Try again in 30 seconds.",
            "Starting\nAPI Error: 429 Too Many Requests",
            "Starting\nQuota exceeded for this model",
            "Done.\n- Session limit reached: new logins get 429",
            "Done.\n* Weekly limit reached",
            "Done.\n**Usage limit reached**: uploads are refused",
            "{\"type\":\"system\"}\n{\"result\":\"Usage limit reached|1926241290\"}",
            "The answer was that the limit is reached",
        ] {
            assert!(RateLimit::find(output, Exit::Unchanged, NOW).is_some(), "{output}");
            assert_eq!(RateLimit::find(output, Exit::Changed, NOW), None, "{output}");
        }
    }

    #[test]
    fn a_report_that_mentions_limits_is_no_notice() {
        for output in [
            "I added a rate limit.",
            "Done.\nRate limit exceeded errors are now retried.",
            "Done.\nThe page now shows \"You've hit your usage limit\".",
            "It prints:\n\"Usage limit reached\"",
            "Usage limit reached.\nThat is the new message.\nI also added a test.\nAll tests pass.",
        ] {
            for exit in [Exit::Unchanged, Exit::Changed] {
                assert_eq!(RateLimit::find(output, exit, NOW), None, "{output} with {exit:?}");
            }
        }
        assert_eq!(RateLimit::find("No key", Exit::Failed, NOW), None);
    }

    #[test]
    fn the_wait_lasts_until_the_stated_time() {
        for (time, seconds) in [
            ("resets 3pm (Europe/Paris)", Some(3 * HOUR)),
            ("Your limit will reset at 1:30 PM (UTC).", Some(2 * HOUR + 1800)),
            ("resets Jan 17 at 11am (UTC)", Some(48 * HOUR)),
            ("Try again at Jan 16th, 2031 12:00 PM (UTC).", Some(25 * HOUR)),
            ("or try again in 2 days 17 hours 14 minutes.", Some(65 * HOUR + 14 * 60)),
            ("Retry after 20 seconds, or upgrade.", Some(20)),
            ("|1926241290", Some(90)),
            ("\"resets_at\":1926241290", Some(90)),
            ("Try again later.", None),
            // A time that has only just passed does not mean tomorrow.
            ("resets 11am (UTC)", Some(0)),
            ("resets 10:59am (UTC)", None),
        ] {
            let wait = seconds.map(|seconds| Duration::from_secs(seconds) + MARGIN);
            let found = RateLimit::find(&format!("rate_limit_error {time}"), Exit::Failed, NOW);
            assert_eq!(found, Some(RateLimit { wait }), "{time}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_notice_counts_whatever_follows_it(rest in r"(in |at |Jan |[0-9]{1,11}|[:.,(|) ]|pm| days|\PC){0,12}") {
            let output = format!("Working\nUsage limit reached. Try again {rest}");
            prop_assert!(RateLimit::find(&output, Exit::Changed, NOW).is_some());
        }
    }
}
