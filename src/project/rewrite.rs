//! Work on one file, asked for plainly. A small model writes far better code in a block than inside the JSON of a call.

use serde_json::json;

use super::Project;
use super::asking::Watcher;
use crate::agent::{self, Agent, Call, Ending, Options};
use crate::chat::{Error, FinishReason, Message, Request};
use crate::prompts::{PlainModel, first_block};

/// What follows the block would only explain it.
const CLOSING: &str = "\n```\n";
const REPAIR_TOKENS: usize = 320;
/// A corrected line is at least this like the old one, from 0 to 1.
const MIN_LIKENESS: f64 = 0.65;

/// A file that a task is about.
pub struct Rewrite {
    pub path: String,
    /// The text that the goal's input shows, if it shows any.
    pub old: Option<String>,
    /// Only such a part is to change: a line or a function. Asked for the whole of a faulty file, a small model copies it.
    pub repair: Option<&'static str>,
    /// The starts of lines that the file should end before.
    pub ends: Vec<String>,
}

impl Project {
    /// Has the model write the file for the agent's goal, whose input shows all that it takes.
    ///
    /// `None` leaves the goal to the agent's loop.
    pub(super) async fn rewrite(
        &self,
        rewrite: &Rewrite,
        options: &Options,
        agent: &mut Agent,
    ) -> Result<Option<Ending>, Error> {
        let Rewrite { path, old, repair, .. } = rewrite;
        let (model, mut watcher, stamp) = (self.pausable(), Watcher(self), self.workspace.stamp(path));
        self.doing(format!("preparing {path}"));
        let request = rewrite.request(agent.goal(), options)?;
        let reply =
            match PlainModel::new(&model, &options.prompts, agent::progress(&mut watcher)).complete(request).await {
                Err(Error::WindowExceeded { .. }) => return Ok(None),
                reply => reply?,
            };
        let code = first_block(&reply.reply.text).filter(|code| !code.trim().is_empty());
        let code =
            code.filter(|_| reply.reason != Some(FinishReason::Length)).map(|code| format!("{}\n", code.trim_end()));
        let old = old.as_deref().unwrap_or_default();
        let content = match (repair, code) {
            // Someone has saved it meanwhile.
            _ if self.workspace.stamp(path) != stamp => return Ok(None),
            (Some(_), code) => match code.and_then(|code| mended(old, &code)).filter(|new| new != old) {
                Some(new) => new,
                None => return Ok(Some(Ending::Stuck)),
            },
            (None, Some(code)) if code == old => {
                return Ok(Some(agent.report(format!("{path} is as it should be."), &mut watcher)));
            }
            (None, Some(code)) if code.len() >= old.len() / 3 => code,
            (None, _) => return Ok(None),
        };
        let call = Call { name: "file_write".into(), arguments: json!({"path": path, "content": content}) };
        Ok(Some(match agent.make(call, &model, &mut watcher).await {
            false => Ending::Refused,
            true if agent.goal().changes().is_empty() => Ending::Stuck,
            true => agent.report(format!("I changed {path}."), &mut watcher),
        }))
    }
}

impl Rewrite {
    fn request(&self, goal: &agent::Goal, options: &Options) -> Result<Request, Error> {
        let (prompt, max_tokens) =
            if self.repair.is_some() { ("draft-repair.md", REPAIR_TOKENS) } else { ("draft.md", options.max_tokens) };
        let values = json!({"path": self.path, "part": self.repair});
        let question = options.prompts.fill(prompt, &values).map_err(Error::InvalidRequest)?;
        let input = goal.input.as_deref().unwrap_or_default();
        let asked = Message::User(format!("Input:\n{input}\n\n{}\n\n{question}", goal.words));
        Ok(Request {
            messages: options.system.clone().map(Message::System).into_iter().chain([asked]).collect(),
            stop: self.ends.iter().map(|end| format!("\n{end}")).chain([CLOSING.into()]).collect(),
            max_tokens: Some(max_tokens),
            think: options.think,
            sampling: options.sampling,
            ..Request::default()
        })
    }
}

/// `old` with the definitions of `code` in place of those that have their names, or else with its one changed line.
fn mended(old: &str, code: &str) -> Option<String> {
    let head = cue!(r"(?m)^([ \t]*)(?:(?:pub|async|export) )*(?:def|fn|func|function) (\w+)");
    let mut text = old.to_owned();
    for new in head.captures_iter(code) {
        let at = new.get_match().start();
        let body = definition(&code[at..], new[1].len());
        // Several classes may have a method of this name. The code may name the class, or else resembles one method.
        let fit = |found: &regex::Captures| {
            let start = found.get_match().start();
            let is_same_class = owner(&code[..at]).is_some() && owner(&code[..at]) == owner(&text[..start]);
            let likeness = strsim::sorensen_dice(body, definition(&text[start..], found[1].len()));
            f64::from(is_same_class) * 2.0 + likeness
        };
        let namesakes: Vec<_> = head.captures_iter(&text).filter(|found| found[2] == new[2]).collect();
        let best = namesakes.iter().map(fit).fold(0.0, f64::max);
        let [found] = &namesakes.iter().filter(|found| fit(found) == best).collect::<Vec<_>>()[..] else { continue };
        let moved = body.lines().map(|line| match line.trim() {
            "" => String::new(),
            _ => format!("{}{}", &found[1], line.strip_prefix(&new[1]).unwrap_or(line)),
        });
        let moved = moved.collect::<Vec<_>>().join("\n");
        let start = found.get_match().start();
        let end = start + definition(&text[start..], found[1].len()).len();
        text.replace_range(start..end, &moved);
    }
    if text == old {
        text = with_corrected_line(old, code)?;
    }
    let imports = code.lines().filter(|line| cue!(r"^(?:import|from) \S").is_match(line) && !old.contains(line));
    Some(imports.map(|line| format!("{line}\n")).collect::<String>() + &text)
}

/// The name of the last class or type that a text opens.
fn owner(before: &str) -> Option<&str> {
    let opening = cue!(r"(?m)^[ \t]*(?:(?:pub|export) )*(?:class|impl(?: \S+ for)?) (\w+)");
    Some(opening.captures_iter(before).last()?.get(1)?.as_str())
}

/// `old` with the line of `code` that is new and most like one of its own, in place of that one.
fn with_corrected_line(old: &str, code: &str) -> Option<String> {
    let new_lines = code.lines().map(str::trim).filter(|line| !old.contains(line));
    let old_lines: Vec<_> = old.lines().map(str::trim).filter(|line| old.matches(line).count() == 1).collect();
    let pairs = new_lines
        .flat_map(|new| old_lines.iter().map(move |&old| (strsim::normalized_levenshtein(old, new), old, new)));
    let (likeness, line, corrected) = pairs.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (likeness >= MIN_LIKENESS).then(|| old.replacen(line, corrected, 1))
}

/// The first line of a text, all that is indented below it, and the bracket that closes that.
fn definition(text: &str, indent: usize) -> &str {
    let is_inside = |line: &str| {
        line.len() - line.trim_start().len() > indent
            || line.trim().is_empty()
            || cue!(r"^\s*[)}}]").is_match(line) && line.len() - line.trim_start().len() == indent
    };
    let lines = text.split_inclusive('\n').enumerate().take_while(|&(number, line)| number == 0 || is_inside(line));
    text[..lines.map(|(_, line)| line.len()).sum()].trim_end()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_function_takes_the_place_of_its_namesake() {
        let old = "class A:\n    def a(self):\n        x\n\n    def b(self):\n        y\n";
        let new = super::mended(old, "import re\ndef a(self, n=1):\n    if n:\n        z\nprint(1)\n").unwrap();
        assert_eq!(
            new,
            "import re\nclass A:\n    def a(self, n=1):\n        if n:\n            z\n\n    def b(self):\n        y\n"
        );
    }

    #[test]
    fn a_method_goes_to_the_class_that_is_meant() {
        let old = "class A:\n    def area(self):\n        return self.side ** 2\n\nclass B:\n    def area(self):\n        return self.w + self.h\n";
        let expected = old.replace("w + self", "w * self");
        for code in [
            "class B:\n    def area(self):\n        return self.w * self.h\n",
            "def area(self):\n    return self.w * self.h\n",
        ] {
            assert_eq!(super::mended(old, code).unwrap(), expected, "{code}");
        }
    }
}
