//! Adding and removing servers, with the rest of `mcp.json` left as the user wrote it.

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::config::{FILE, as_object};
use super::{McpError, ServerEntry, Servers};
use claw_home::{Home, read_text};

const EMPTY: &str = "{\n  \"version\": 1\n}\n";

/// Adds all of them, or none if another server has one of their names.
pub fn add_servers(home: &Home, added: &[(String, ServerEntry)]) -> Result<(), McpError> {
    edit(home, |servers, list| {
        for (name, entry) in added {
            match servers.entries.get(name) {
                Some(known) if known != entry => return Err(McpError::Taken(name.clone())),
                Some(_) => {}
                None => drop(list.append(name, input(json!(entry)))),
            }
        }
        Ok(())
    })
}

pub fn remove_server(home: &Home, name: &str) -> Result<(), McpError> {
    edit(home, |_, list| list.get(name).map(|entry| entry.remove()).ok_or(McpError::Unknown(name.to_owned())))
}

fn edit(home: &Home, change: impl FnOnce(&Servers, &CstObject) -> Result<(), McpError>) -> Result<(), McpError> {
    let (writer, file) = (home.settings_writer()?, home.join(FILE));
    let servers = Servers::of(home)?;
    let text = file.exists().then(|| read_text(&file)).transpose()?.filter(|text| !text.trim().is_empty());
    let root = CstRootNode::parse(&as_object(text.as_deref().unwrap_or(EMPTY)), &Default::default());
    let root = root.map_err(|fault| McpError::Config { file: file.clone(), fault: format!("{fault}; mend it") })?;
    let top = root.object_value_or_set();
    let list = match top.object_value("mcpServers").or_else(|| top.object_value("servers")) {
        Some(list) => list,
        None if servers.entries.is_empty() => top.object_value_or_set("mcpServers"),
        None => top,
    };
    change(&servers, &list)?;
    Ok(writer.write(&file, &root.to_string())?)
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.into_iter().map(|(key, it)| (key, input(it))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_other_entries_stay_as_they_were_written() {
        let own = "// for work\n    \"a\": {\"command\": \"x\", \"env\": {\"PORT\": 80}, \"enabled\": false}";
        let folder =
            claw_testing::folder_with([(FILE, format!("// mine\n{{\n  \"servers\": {{\n    {own}\n  }}\n}}\n"))]);
        let (home, entry) =
            (Home::at(folder.path()), ServerEntry { command: Some("y\\\n".into()), ..Default::default() });
        let before = read_text(&home.join(FILE)).unwrap();
        add_servers(&home, &[("b".into(), entry.clone())]).unwrap();
        assert_eq!(Servers::of(&home).unwrap().entries["b"], entry);
        assert!(add_servers(&home, &[("a".into(), entry)]).is_err());
        remove_server(&home, "b").unwrap();
        assert_eq!(read_text(&home.join(FILE)).unwrap(), before);
    }
}
