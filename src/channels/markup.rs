//! Converts a model's Markdown to a chat service's markup. Code and bold are kept, and the rest is sent as plain text.

pub struct Markup {
    /// Maximum message length in UTF-16 code units. No service counts length more strictly than that.
    pub limit: usize,
    /// Opening and closing delimiters for bold text, inline code, a code block and a link, in that order.
    pub marks: [(&'static str, &'static str); 4],
    pub escape: fn(char, Style, &mut String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Bold,
    Code,
    Block,
    Link,
    Plain,
}

impl Markup {
    /// Converts `text` and splits it into messages within the limit. It splits at a newline or a space, unless that
    /// would waste half of the available length.
    pub fn messages(&self, text: &str) -> Vec<String> {
        let (mut messages, mut used) = (vec![String::new()], 0);
        for (style, mut rest) in spans(text) {
            let (open, close) = self.marks.get(style as usize).copied().unwrap_or_default();
            while !rest.is_empty() {
                let max_units = self.limit.saturating_sub(used + units(open) + units(close));
                let mut end = self.fitting(rest, style, max_units);
                if end < rest.len() {
                    let gap = |sign| rest[..end].rfind(sign).map(|at| at + 1).filter(|&at| at > end / 2);
                    end = if style != Style::Plain && used > 0 { 0 } else { gap('\n').or(gap(' ')).unwrap_or(end) };
                }
                if let Some(message) = messages.last_mut().filter(|_| end > 0) {
                    let start = message.len();
                    *message += open;
                    rest[..end].chars().for_each(|character| (self.escape)(character, style, message));
                    *message += close;
                    used += units(&message[start..]);
                }
                rest = &rest[end..];
                if !rest.is_empty() {
                    messages.push(String::new());
                    used = 0;
                }
            }
        }
        // No service accepts a blank message.
        messages.retain(|message| !message.trim().is_empty());
        messages
    }

    /// Returns how many bytes of `text` fit in `max_units` UTF-16 code units after escaping.
    fn fitting(&self, text: &str, style: Style, max_units: usize) -> usize {
        let (mut escaped, mut taken) = (String::new(), 0);
        let overflows = |&(_, character): &(usize, char)| {
            escaped.clear();
            (self.escape)(character, style, &mut escaped);
            taken += units(&escaped);
            taken > max_units
        };
        text.char_indices().find(overflows).map_or(text.len(), |(at, _)| at)
    }
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

fn spans(text: &str) -> Vec<(Style, &str)> {
    let marked = regex!(
        r#"(?im)^(```+)(?-u:[\w+-])*\r?\n|`([^`\n]+)`|\B\*\*([^*`\s](?:[^*`\n]*[^*`\s])?)\*\*\B|(https?://[^\s<>"`]*[\w/])"#
    );
    let (mut spans, mut at) = (Vec::new(), 0);
    while let Some(found) = marked.captures_at(text, at) {
        let whole = found.get_match();
        spans.push((Style::Plain, &text[at..whole.start()]));
        at = whole.end();
        if let Some(fence) = found.get(1) {
            // A block that is never closed runs to the end.
            let closing = format!("\n{}", fence.as_str());
            let code = text[at..].split(&closing).next().unwrap_or_default();
            spans.push((Style::Block, code));
            at = text.len().min(at + code.len() + closing.len());
        }
        let styles = [(2, Style::Code), (3, Style::Bold), (4, Style::Link)];
        spans.extend(styles.into_iter().filter_map(|(group, style)| Some((style, found.get(group)?.as_str()))));
    }
    spans.push((Style::Plain, &text[at..]));
    spans
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{discord, telegram, whatsapp};
    use super::*;

    #[test]
    fn only_code_and_bold_become_markup() {
        let text = "**Hi** <b>a_b</b> `x<y` 2**3**4 https://a.example/x_y\n````sh\n```\n````";
        let messages = [&telegram::MARKUP, &discord::MARKUP, &whatsapp::MARKUP].map(|it| it.messages(text).concat());
        assert_eq!(
            messages[0],
            "<b>Hi</b> &lt;b&gt;a_b&lt;/b&gt; <code>x&lt;y</code> 2**3**4 https://a.example/x_y\n<pre>```</pre>"
        );
        let ticks = "`\u{200b}".repeat(3);
        let escaped = r"**Hi** \<b\>a\_b\</b\> `x<y` 2\*\*3\*\*4 <https://a.example/x_y>";
        assert_eq!(messages[1], format!("{escaped}\n```\n{ticks}\n```"));
        assert!(messages[2].starts_with("*Hi* <b>a_b</b> `x<y`"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn every_message_fits_and_no_letter_is_lost(text in "(ж|🙂|<|_| |\n|\\*\\*|`|\n```\n|http://a){0,80}") {
            let messages = Markup { limit: 24, ..discord::MARKUP }.messages(&text);
            prop_assert!(messages.iter().all(|message| units(message) <= 24));
            let letters = |text: &str| text.chars().filter(|it| "ж🙂".contains(*it)).collect::<String>();
            prop_assert_eq!(letters(&messages.concat()), letters(&text));
        }
    }
}
