//! The `file_replace_lines`, `file_insert_lines` and `file_delete_lines` tools, which edit a file by line number.

use serde_json::Value;

use super::arguments::{self, Parameter::*};
use super::edit::report;
use super::target::Target;
use super::{Action, Effect, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;

#[derive(Clone, Copy)]
pub enum LineOp {
    Replace,
    Insert,
    Delete,
}

pub struct LineEdit {
    pub workspace: Workspace,
    pub max_bytes: usize,
    pub way: LineOp,
}

impl Tool for LineEdit {
    fn spec(&self) -> ToolSpec {
        let (path, first, last) = (Text("path"), Count("start_line"), OptionalCount("end_line"));
        match self.way {
            LineOp::Replace => {
                let example = "path='a.txt', start_line=2, content='hi'";
                arguments::spec("file_replace_lines", "Replace lines.", example, &[path, first, last, Text("content")])
            }
            LineOp::Insert => {
                let (example, parameters) =
                    ("path='a.txt', after_line=2, content='hi'", [path, Count("after_line"), Text("content")]);
                arguments::spec("file_insert_lines", "Insert lines; after_line=0 is the top.", example, &parameters)
            }
            LineOp::Delete => arguments::spec(
                "file_delete_lines",
                "Delete lines.",
                "path='a.txt', start_line=2",
                &[path, first, last],
            ),
        }
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let target = Target::existing(&self.workspace, arguments::text(arguments, "path")?)?;
        let lines = match self.way {
            LineOp::Insert => arguments::count(arguments, "after_line").map(|line| line..line)?,
            LineOp::Replace | LineOp::Delete => {
                let first = arguments::count(arguments, "start_line")?;
                let last = arguments::optional_count(arguments, "end_line")?.map_or(first, |line| line as usize);
                if first == 0 || last < first {
                    return Err(ToolError::Argument { name: "start_line", expected: "a line from 1 to end_line" });
                }
                first - 1..last
            }
        };
        let content = match self.way {
            LineOp::Delete => String::new(),
            LineOp::Replace | LineOp::Insert => {
                let content = arguments::text(arguments, "content")?;
                if content.ends_with('\n') { content.to_owned() } else { format!("{content}\n") }
            }
        };
        let (document, path) = (&target.document, target.path.clone());
        if !document.can_hold(&content) {
            return Err(ToolError::NotUtf8(path));
        }
        let past_end = |count| ToolError::Other(format!("{path} ends at line {count}. Use a lower line number."));
        let body = document.with_lines(lines, &content).map_err(past_end)?;
        let report = report(&path, &document.body, &body, self.max_bytes);
        target.change(&body, report)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::Scratch;

    #[test]
    fn lines_change_by_number_and_the_file_keeps_its_form() {
        for (tool, arguments, expected) in [
            ("replace", json!({"start_line": 2, "content": "2| x"}), "a\r\n2| x\r\nc"),
            ("replace", json!({"start_line": 2, "end_line": 3, "content": "x\ny\nz\n"}), "a\r\nx\r\ny\r\nz"),
            ("insert", json!({"after_line": 0, "content": "x"}), "x\r\na\r\nb\r\nc"),
            ("insert", json!({"after_line": 3, "content": "x"}), "a\r\nb\r\nc\r\nx"),
            ("delete", json!({"start_line": 3}), "a\r\nb"),
            ("delete", json!({"start_line": 1, "end_line": 3}), ""),
            ("delete", json!({"start_line": 4}), "a\r\nb\r\nc"),
            ("delete", json!({"start_line": 0}), "a\r\nb\r\nc"),
        ] {
            let (scratch, mut arguments) = (Scratch::with(&[("f", "\u{feff}a\r\nb\r\nc")]), arguments);
            arguments["path"] = "f".into();
            let said = scratch.call(&format!("file_{tool}_lines"), arguments);
            assert_eq!(String::from_utf8(scratch.bytes("f")).unwrap(), format!("\u{feff}{expected}"), "{said}");
        }
    }
}
