//! The `file_write` and `file_append` tools.

use serde_json::Value;

use super::arguments::{self, Parameter::Text};
use super::target::Target;
use super::text::count_lines;
use super::{Action, Effect, Tool, ToolError, Workspace};
use claw_chat::ToolSpec;

pub struct FileWrite {
    pub workspace: Workspace,
}

impl Tool for FileWrite {
    fn spec(&self) -> ToolSpec {
        let parameters = [Text("path"), Text("content")];
        arguments::spec("file_write", "Create or overwrite a file.", "path='a.txt', content='hi'", &parameters)
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let target = Target::open(&self.workspace, arguments::text(arguments, "path")?)?;
        let content = arguments::text(arguments, "content")?;
        // The model saw `�` in place of the invalid bytes, and would write that back.
        if !target.document.is_utf8() {
            return Err(ToolError::NotUtf8(target.path));
        }
        let body = target.document.spliced(0..target.document.body.len(), content);
        let verb = if target.exists() { "Overwrote" } else { "Created" };
        let report = format!("{verb} {} ({}).", target.path, count_lines(content));
        target.change(&body, report)
    }
}

pub struct FileAppend {
    pub workspace: Workspace,
}

impl Tool for FileAppend {
    fn spec(&self) -> ToolSpec {
        let parameters = [Text("path"), Text("content")];
        arguments::spec("file_append", "Add lines to a file's end.", "path='a.txt', content='hi'", &parameters)
    }

    fn effect(&self) -> Effect {
        Effect::Write
    }

    fn plan(&self, arguments: &Value) -> Result<Action, ToolError> {
        let target = Target::open(&self.workspace, arguments::text(arguments, "path")?)?;
        let content = arguments::text(arguments, "content")?;
        let document = &target.document;
        if content.is_empty() {
            return Err(ToolError::Argument { name: "content", expected: "the text to add" });
        }
        if !document.can_hold(content) {
            return Err(ToolError::NotUtf8(target.path));
        }
        let end = document.body.len();
        let (body, lines) = if end == 0 {
            (content.as_bytes().to_vec(), content)
        } else if document.body.ends_with(b"\n") {
            let mut body = document.spliced(end..end, content);
            document.keep_final_newline(&mut body);
            (body, content)
        } else {
            // The last line has no newline, so one is added. A leading newline in the model's content counts as that
            // one.
            let lines = content.strip_prefix("\r\n").or_else(|| content.strip_prefix('\n')).unwrap_or(content);
            (document.spliced(end..end, &format!("\n{lines}")), lines)
        };
        let report = if target.exists() {
            format!("Appended {} to {}.", count_lines(lines), target.path)
        } else {
            format!("Created {} ({}).", target.path, count_lines(lines))
        };
        target.change(&body, report)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{Scratch, utf16};

    /// Calls a tool, and returns the file's new bytes and the tool result.
    fn after(tool: &str, before: impl AsRef<[u8]>, content: &str) -> (Vec<u8>, String) {
        let scratch = Scratch::with(&[]);
        scratch.put("a", before);
        let told = scratch.call(tool, json!({ "path": "a", "content": content }));
        (scratch.bytes("a"), told)
    }

    #[test]
    fn a_new_file_gets_its_content_byte_for_byte_and_its_folders() {
        for tool in ["file_write", "file_append"] {
            let scratch = Scratch::with(&[]);
            let told = scratch.call(tool, json!({ "path": "a/b/c.txt", "content": "x\r\n\ty" }));
            assert_eq!(told, "Created a/b/c.txt (2 lines).");
            assert_eq!(scratch.bytes("a/b/c.txt"), b"x\r\n\ty");
        }
    }

    #[test]
    fn an_overwrite_keeps_the_mark_the_encoding_and_the_line_ends() {
        let (bytes, told) = after("file_write", "\u{feff}old\r\n", "x\ny\n");
        assert_eq!((bytes, told.as_str()), ("\u{feff}x\r\ny\r\n".into(), "Overwrote a (2 lines)."));
        assert_eq!(after("file_write", utf16("old\n", u16::to_be_bytes), "🙂\n").0, utf16("🙂\n", u16::to_be_bytes));
        assert!(after("file_write", "same\r\n", "same\n").1.contains("changes nothing"));
    }

    #[test]
    fn appended_text_starts_on_a_line_of_its_own() {
        for (before, content, expected) in [
            ("a\n", "b", "a\nb\n"),
            ("a", "b", "a\nb"),
            ("a", "\nb\n", "a\nb\n"),
            ("a\r\nb", "c\nd", "a\r\nb\r\nc\r\nd"),
            ("", "b", "b"),
        ] {
            assert_eq!(after("file_append", before, content).0, expected.as_bytes(), "{before:?} + {content:?}");
        }
        let (bytes, told) = after("file_append", utf16("a\r\n", u16::to_le_bytes), "é");
        assert_eq!((bytes, told.as_str()), (utf16("a\r\né\r\n", u16::to_le_bytes), "Appended 1 line to a."));
    }

    #[test]
    fn content_that_looks_like_a_numbered_line_is_written_as_it_is() {
        assert_eq!(after("file_append", "a\n", "09:30| Dentist").0, b"a\n09:30| Dentist\n");
        assert_eq!(after("file_write", "a\n", "1| a\n2| b\n").0, b"1| a\n2| b\n");
        assert_eq!(after("file_append", "id| name\n", "1| Ann").0, b"id| name\n1| Ann\n");
        assert_eq!(after("file_write", "", "1| Ann").0, b"1| Ann");
    }

    #[test]
    fn bytes_that_could_not_be_decoded_are_never_rewritten() {
        let broken = ["größe, Köln ".as_bytes(), b"\xc3\n"].concat();
        assert_eq!(after("file_append", &broken, "tea").0, [&broken[..], b"tea\n"].concat());
        for (tool, before, content, cause) in [
            ("file_write", &broken[..], "tea", "not UTF-8"),
            ("file_append", &broken, "thé", "not UTF-8"),
            ("file_append", b"\xff\xfea\0\x00\xd8", "tea", "damaged UTF-16"),
        ] {
            let (bytes, told) = after(tool, before, content);
            assert!(bytes == before && told.contains(cause), "{told}");
        }
    }
}
