//! Parses a skill's Markdown file. It uses no YAML parser, since people write front matter that is invalid YAML, such
//! as a colon in a description.

/// Maximum length of a description, as the Agent Skills format sets it.
const MAX_DESCRIPTION_CHARACTERS: usize = 1024;

#[derive(Debug, PartialEq)]
pub struct Document {
    pub name: Option<String>,
    pub description: String,
    pub body: String,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let lines: Vec<_> = text.trim_start().lines().collect();
        let is_rule = |line: &&str| line.trim_end() == "---";
        let (front, body) = match lines.split_first() {
            Some((first, rest)) if is_rule(first) => {
                let end =
                    rest.iter().position(is_rule).ok_or("its front matter never closes; end it with a line of ---")?;
                (&rest[..end], &rest[end + 1..])
            }
            _ => (&[][..], &lines[..]),
        };
        let prose = body.iter().map(|line| line.trim()).find(|line| !line.is_empty() && !line.starts_with('#'));
        let prose = prose.ok_or("it has no instructions; write them below its heading or front matter")?;
        let description = field(front, "description").unwrap_or_else(|| prose.to_owned());
        let description = description.chars().take(MAX_DESCRIPTION_CHARACTERS).collect();
        Ok(Self { name: field(front, "name"), description, body: body.join("\n").trim().to_owned() })
    }
}

/// Returns the value of `key` in the front matter, including the indented lines below it.
fn field(front: &[&str], key: &str) -> Option<String> {
    let value = |line: &str| {
        line.split_once(':').filter(|it| it.0.trim_end().eq_ignore_ascii_case(key)).map(|it| it.1.trim().to_owned())
    };
    let (at, first) = front.iter().enumerate().find_map(|(at, line)| Some((at, value(line)?)))?;
    let first = if regex!(r"^[>|][-+0-9]*$").is_match(&first) { "" } else { &first };
    let rest = front[at + 1..].iter().copied().take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let text = [first].into_iter().chain(rest).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let single = text.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')).map(|it| it.replace("''", "'"));
    Some(single.or_else(|| serde_json::from_str(&text).ok()).unwrap_or(text)).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_description_is_whole_however_it_is_written() {
        for value in ["It's: a b", "\"It's: a b\"", "'It''s: a b'", ">-\n  It's:\n\n  a b", "It's:\n  a b"] {
            let text = format!("\n---\nmetadata:\n  description: no\nDescription: {value}\nname: n\n---\nDo it.\n");
            let expected = Document { name: Some("n".into()), description: "It's: a b".into(), body: "Do it.".into() };
            assert_eq!(Document::parse(&text.replace('\n', "\r\n")), Ok(expected), "{value}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn a_parsed_skill_has_a_description_and_a_body(text in "(---|\n|description:| |'|\"|>|ж|#){0,20}") {
            prop_assert!(Document::parse(&text).ok().is_none_or(|it| !it.description.is_empty() && !it.body.is_empty()));
        }
    }
}
