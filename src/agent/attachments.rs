//! The form in which the texts of attached files are one input of a goal.

use serde::{Deserialize, Serialize};

use super::Goal;
use claw_tools::Source;

const OPENING: &str = "Attached, and not in the folder (";
const CLOSING: &str = "):\n";

/// The text of a file that was attached to a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// `None` for input that came without a name, as from a pipe.
    pub name: Option<String>,
    pub text: String,
}

impl Attachment {
    /// Returns the input that holds these attachments, each under its name.
    pub fn join(attachments: &[Self]) -> Option<String> {
        let labelled = |Self { name, text }: &Self| match name {
            Some(name) => format!("{OPENING}{}{CLOSING}{text}", name.replace(char::is_control, " ")),
            None => text.clone(),
        };
        attachments.iter().map(labelled).reduce(|all, next| all + "\n\n" + &next)
    }

    /// Returns the name and the text of each attachment in an input.
    pub fn split(input: &str) -> Vec<(Option<&str>, &str)> {
        let mut attachments = Vec::new();
        let (mut name, mut start, mut at) = (None, 0, 0);
        for line in input.split_inclusive('\n') {
            let label = line.strip_prefix(OPENING).and_then(|rest| rest.strip_suffix(CLOSING));
            let before = input[start..at].strip_suffix("\n\n");
            if label.is_some() && (at == 0 || before.is_some()) {
                attachments.extend(before.map(|text| (name, text)));
                (name, start) = (label, at + line.len());
            }
            at += line.len();
        }
        attachments.push((name, &input[start..]));
        attachments
    }
}

/// Adds sources that point into the goal's input as a whole, and points each at the attachment that it is in.
pub fn cite(goal: &mut Goal, sources: Vec<Source>) {
    let attachments = goal.input.as_deref().map(Attachment::split).unwrap_or_default();
    for mut source in sources {
        match (&mut source, &attachments[..]) {
            (Source::Table { paths, .. }, [(Some(name), _)]) => *paths = vec![(*name).to_owned()],
            (Source::Passage { path, line, .. }, _) => {
                if let Some((Some(name), own_line)) = locate(&attachments, *line) {
                    *path = name.to_owned();
                    *line = own_line;
                }
            }
            _ => {}
        }
        goal.sources.push(source);
    }
}

/// Turns a 1-based line of a whole input into the name of an attachment and a line of its text.
fn locate<'a>(attachments: &[(Option<&'a str>, &str)], mut line: usize) -> Option<(Option<&'a str>, usize)> {
    for &(name, text) in attachments {
        line = line.saturating_sub(usize::from(name.is_some())).max(1);
        // An empty line separates it from the next.
        let lines = text.split('\n').count() + 1;
        if line <= lines {
            return Some((name, line));
        }
        line -= lines;
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_of_the_input_is_found_in_its_attachment() {
        let named = |name: &str, text: &str| Attachment { name: Some(name.into()), text: text.into() };
        let input = Attachment::join(&[named("a.txt", "one\ntwo\n"), named("b.txt", "three\nfour")]).unwrap();
        let line = 1 + input.lines().position(|line| line == "four").unwrap();
        assert_eq!(locate(&Attachment::split(&input), line), Some((Some("b.txt"), 2)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn attachments_come_apart_as_they_were_joined(
            files in prop::collection::vec(("[aé(): ]{0,6}", "[aé():\n]{0,8}"), 1..4)
        ) {
            let attachments: Vec<_> =
                files.iter().map(|(name, text)| Attachment { name: Some(name.clone()), text: text.clone() }).collect();
            let input = Attachment::join(&attachments).unwrap();
            let expected: Vec<_> = files.iter().map(|(name, text)| (Some(name.as_str()), text.as_str())).collect();
            prop_assert_eq!(Attachment::split(&input), expected);
        }
    }
}
