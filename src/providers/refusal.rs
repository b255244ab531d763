//! Reads a server's error, in any of the shapes that servers use.

use serde_json::Value;

use super::table::TABLE;
use claw_chat::Error;
use claw_home::keys;

/// Why a request to a server failed.
pub enum Failure {
    Refused(Refusal),
    /// The server could not be reached or understood.
    Other(Error),
}

/// An error that a server sent, with a status or in the middle of a stream.
pub struct Refusal {
    /// The HTTP status, or `None` for an error that came after a success status.
    pub status: Option<u16>,
    /// The start of the message for the user, such as "… answered 400 Bad Request".
    heading: String,
    /// The server's own words.
    pub words: String,
    body: Box<Value>,
}

/// The counts that a server gave for a prompt that does not fit its context window.
#[derive(Debug, Default, PartialEq)]
pub struct Overflow {
    pub prompt: Option<usize>,
    pub window: Option<usize>,
    /// True if the server stopped counting the prompt's tokens at its limit.
    pub is_lower_bound: bool,
}

impl Refusal {
    pub fn new(status: Option<u16>, heading: String, body: Value) -> Self {
        Self { status, heading, words: words(&body), body: Box::new(body) }
    }

    /// Returns the error that a chunk carries, which a server can send even after a success status.
    pub fn within(chunk: &Value) -> Option<Self> {
        let is_error = |holder: &&Value| !holder["error"].is_null() || holder["object"] == "error";
        let holder = [chunk, &chunk[0], &chunk["choices"][0]].into_iter().find(is_error)?;
        Some(Self::new(None, "the server failed".into(), holder.clone()))
    }

    /// True if the request itself may be at fault, and not the key or a rate limit.
    pub fn blames_request(&self) -> bool {
        !matches!(self.status, Some(401..=403 | 429))
    }

    /// Returns the counts if the refusal says that the context window is full.
    pub fn overflow(&self) -> Option<Overflow> {
        if !self.blames_request() {
            return None;
        }
        let error = self.body.get("error").unwrap_or(&self.body);
        if let (prompt @ Some(_), window @ Some(_)) = (count(&error["n_prompt_tokens"]), count(&error["n_ctx"])) {
            return Some(Overflow { prompt, window, is_lower_bound: false });
        }
        let text = format!("{} {}", self.words, error["code"].as_str().unwrap_or_default());
        let text = regex!(r"(\d),(\d{3})(?:,(\d{3}))?\b").replace_all(&text, "$1$2$3");
        let patterns = TABLE.providers.iter().flat_map(|known| &known.full_window);
        // Of two matches with equally many counts, the one that is first in the table is taken.
        let found = patterns.rev().filter_map(|pattern| pattern.captures(&text)).max_by_key(|found| {
            ["prompt", "window", "total", "reply"].into_iter().filter_map(|name| found.name(name)).count()
        });
        let Some(found) = found else { return (self.status == Some(413)).then(Overflow::default) };
        let number = |name: &str| Some(found.name(name)?.as_str().parse::<u32>().ok()? as usize);
        let prompt = number("prompt").or_else(|| number("total")?.checked_sub(number("reply")?));
        Some(Overflow { prompt, window: number("window"), is_lower_bound: found.name("at_least").is_some() })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Other(error) => error,
            Failure::Refused(Refusal { heading, words, .. }) if words.is_empty() => Self::Failed(heading),
            Failure::Refused(Refusal { heading, words, .. }) => {
                Self::Failed(format!("{heading}: {:.600}", keys::masked(&words)))
            }
        }
    }
}

/// Reads a token count, limited so that no sum of counts can overflow.
pub fn count(value: &Value) -> Option<usize> {
    Some(value.as_u64()?.min(u32::MAX.into()) as usize)
}

/// Returns the text of an error. Gemini puts its errors in a list, FastAPI lists the fields at fault, and OpenRouter
/// quotes the server behind it.
fn words(error: &Value) -> String {
    let joined = |parts: Vec<String>, separator: &str| {
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
    };
    match error {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(errors) => joined(errors.iter().map(words).collect(), "; "),
        Value::Object(_) => {
            let steps = error["loc"].as_array().into_iter().flatten();
            let place = steps.map(|step| step.as_str().map_or_else(|| step.to_string(), String::from)).collect();
            let texts = ["/error", "/errors", "/message", "/detail", "/msg", "/metadata/raw"];
            let texts = texts.into_iter().filter_map(|pointer| error.pointer(pointer)).map(words);
            joined(std::iter::once(joined(place, ".")).chain(texts).collect(), ": ")
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn refusal(status: u16, body: Value) -> Refusal {
        Refusal::new(Some(status), String::new(), body)
    }

    #[test]
    fn each_servers_counts_for_a_full_window_are_read() {
        let maximum = "This model's maximum context length is 4096 tokens.";
        for words in [
            format!("{maximum} However, your messages resulted in 5000 tokens (120 in the functions)."),
            format!("{maximum} However, you requested 5900 tokens (5000 in the messages, 900 in the completion)."),
            format!("{maximum} However, you requested 900 output tokens and your prompt contains 5000 input tokens"),
            format!("{maximum} However, your request has 5000 input tokens. Please reduce the length"),
            format!("{maximum} However, you requested about 5900 tokens (5000 of text input, 900 in the output)."),
            "You passed 5000 input tokens and requested 9 output tokens. The context length is only 4096".into(),
            "prompt is too long: 5,000 tokens > 4,096 maximum".into(),
            "input length and `max_tokens` exceed context limit: 5000 + 900 > 4096, decrease input length".into(),
            "Trying to keep the first 5000 tokens when context the overflows. However, the model is loaded with \
             context length of only 4096 tokens, which is not enough."
                .into(),
            "Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)".into(),
            "the initial prompt is greater than the context length (n_keep: 5000>= n_ctx: 4096)".into(),
            "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it".into(),
            "The input token count (5000) exceeds the maximum number of tokens allowed (4096).".into(),
            "Request too large for model `m-70b` on tokens per minute (TPM): Limit 4096, Requested 5000, please".into(),
            "Prompt contains 5000 tokens and 0 draft tokens, too large for model with 4096 maximum context".into(),
            "Please reduce the length of the messages or completion. Current length is 5000 while limit is 4096".into(),
        ] {
            let expected = Overflow { prompt: Some(5000), window: Some(4096), is_lower_bound: false };
            assert_eq!(refusal(400, json!({"error": words})).overflow(), Some(expected), "{words}");
        }
    }

    #[test]
    fn a_full_window_is_recognised_without_counts() {
        for (status, body) in [
            (400, json!({"error": "the input length exceeds the context length"})),
            (400, json!({"error": {"message": "Too much.", "code": "context_length_exceeded"}})),
            (500, json!({"error": {"message": "Context size has been exceeded."}})),
            (413, Value::Null),
        ] {
            assert_eq!(refusal(status, body).overflow(), Some(Overflow::default()), "{status}");
        }
    }

    #[test]
    fn a_rate_limit_is_not_a_full_window() {
        let body = json!({"error": "Request too large for m: Limit 4096, Requested 5000"});
        assert_eq!(refusal(429, body).overflow(), None);
    }

    #[test]
    fn an_error_is_read_in_every_shape() {
        let field = json!({"loc": ["body", "messages", 1], "msg": "No.", "input": "the user's text"});
        for (body, expected) in [
            (json!([{"error": {"code": 400, "message": "No."}}]), "No."),
            (json!({"errors": [{"message": "No."}, {"message": "Never."}]}), "No.; Never."),
            (json!({"object": "error", "message": {"detail": [field]}}), "body.messages.1: No."),
            (json!({"error": {"message": "Upstream failed", "metadata": {"raw": "No."}}}), "Upstream failed: No."),
        ] {
            assert_eq!(refusal(400, body).words, expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]
        #[test]
        fn any_counts_are_read_or_left_unknown(total in "[0-9]{1,12}", reply in "[0-9]{1,12}") {
            let words = format!("context length is 8 tokens; requested about {total} tokens (, {reply} in the output)");
            let prompt = total.parse::<u32>().ok().and_then(|total| total.checked_sub(reply.parse().ok()?));
            prop_assert_eq!(refusal(400, words.into()).overflow().unwrap().prompt, prompt.map(|it| it as usize));
        }
    }
}
