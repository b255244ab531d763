//! Decides whether a failed request to the hub is sent again, and after how long.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use super::error::{HubError, MAX_WAIT_MINUTES};
use crate::store::Progress;

const RETRIES: u32 = 4;
const RATE_LIMIT_RETRIES: u32 = 6;

/// Counts the failures of one request.
#[derive(Default)]
pub struct Retries {
    failures: u32,
    rate_limits: u32,
    waited: Duration,
}

impl Retries {
    /// Records a failure, reports it, and waits until the next attempt is due. Returns `error` if it is permanent or
    /// the retries are used up.
    pub async fn wait(&mut self, error: HubError, progress: &dyn Progress) -> Result<(), HubError> {
        let Some(pause) = self.pause_after(&error) else { return Err(error) };
        progress.note(&match error {
            HubError::RateLimited { .. } => format!(
                "the hub's rate limit is reached; retrying in {} s, and waiting {MAX_WAIT_MINUTES} minutes at most",
                pause.as_secs()
            ),
            _ => format!("{}; retrying", error.to_string().split("; ").next().unwrap_or_default()),
        });
        tokio::time::sleep(pause).await;
        Ok(())
    }

    fn pause_after(&mut self, error: &HubError) -> Option<Duration> {
        let HubError::RateLimited { reset, .. } = error else {
            self.failures += 1;
            return (error.may_pass() && self.failures <= RETRIES).then(|| Duration::from_millis(125 << self.failures));
        };
        // The hub rounds its time down to a whole second.
        let asked = reset.map(|reset| reset.saturating_add(Duration::from_secs(1)));
        let pause = asked.unwrap_or(Duration::from_secs(1 << self.rate_limits));
        self.rate_limits += 1;
        self.waited = self.waited.saturating_add(pause);
        (self.rate_limits <= RATE_LIMIT_RETRIES && self.waited.as_secs() <= MAX_WAIT_MINUTES * 60).then_some(pause)
    }
}

/// Runs `request` until it succeeds or must not be retried.
pub async fn retrying<T, F>(progress: &dyn Progress, request: impl Fn() -> F) -> Result<T, HubError>
where
    F: Future<Output = Result<T, HubError>>,
{
    let mut retries = Retries::default();
    loop {
        let error = match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        retries.wait(error, progress).await?;
    }
}

/// Returns the time until the hub takes requests again, if its response says so.
///
/// `RateLimit` lists quotas such as `"api";r=0;t=55`, with the remaining requests and the seconds until a reset. It
/// comes with every response, so only a quota that is used up counts. `Retry-After` has seconds or a date.
pub fn reset_time(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let used_up = |quota: &str| {
        let parameters = quota.split(';').filter_map(|parameter| parameter.split_once('='));
        let number = |key: &str| parameters.clone().find(|(name, _)| name.trim() == key)?.1.trim().parse::<u64>().ok();
        number("t").filter(|_| number("r") == Some(0))
    };
    let retry_after = || {
        let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        let until = |date: Timestamp| u64::try_from(date.as_second() - now.as_second()).unwrap_or(0);
        text.parse().ok().or_else(|| DateTimeParser::new().parse_timestamp(text).ok().map(until))
    };
    let lists = headers.get_all("ratelimit").iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).filter_map(used_up).max().or_else(retry_after).map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(headers: &[(&str, &str)]) -> Option<u64> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        reset_time(&headers, "2026-10-21T07:27:00Z".parse().unwrap()).map(|reset| reset.as_secs())
    }

    fn pauses(reset: Option<u64>) -> Vec<u64> {
        let error = HubError::RateLimited { status: 429, reset: reset.map(Duration::from_secs), had_token: false };
        let mut retries = Retries::default();
        std::iter::from_fn(|| retries.pause_after(&error)).map(|pause| pause.as_secs()).collect()
    }

    #[test]
    fn the_reset_comes_from_a_used_up_quota_or_else_from_retry_after() {
        assert_eq!(seconds(&[("ratelimit", "\"api\";r=0;t=55"), ("retry-after", "9")]), Some(55));
        assert_eq!(seconds(&[("ratelimit", "\"api\";r=3;t=55"), ("retry-after", "9")]), Some(9));
        assert_eq!(seconds(&[("ratelimit", "\"a\";r=0;t=5, \"b\"; t=7; r=0, \"c\";r=1;t=99")]), Some(7));
        assert_eq!(seconds(&[("retry-after", "Wed, 21 Oct 2026 07:28:00 GMT")]), Some(60));
        assert_eq!(seconds(&[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")]), Some(0));
        assert_eq!(seconds(&[("ratelimit", "\"api\";r=0;t=-1"), ("retry-after", "soon")]), None);
    }

    #[test]
    fn waiting_for_the_rate_limit_is_bounded() {
        assert_eq!(pauses(Some(299)), [300, 300]);
        assert_eq!(pauses(Some(0)), [1; 6]);
        assert_eq!(pauses(None), [1, 2, 4, 8, 16, 32]);
        assert!(pauses(Some(u64::MAX)).is_empty());
    }

    #[test]
    fn any_header_gives_a_time_that_it_holds_or_none() {
        let mut random = fastrand::Rng::with_seed(4);
        let pieces = ["\"api\"", ";", ",", ";r=0", ";t=", "=", " ", "7", "99999999999999999999999", "-", "GMT"];
        let mut found = 0;
        for _ in 0..3000 {
            let text: String = (0..random.usize(..8)).filter_map(|_| random.choice(pieces)).collect();
            if let Some(seconds) = seconds(&[("ratelimit", &text), ("retry-after", &text)]) {
                assert!(text.contains(&seconds.to_string()), "{text}");
                found += 1;
            }
        }
        assert!(found > 10);
    }
}
