//! Translates the settings of Claude Desktop, Claude Code, Cursor, VS Code and their relatives into claw's entries.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Input, ServerEntry};
use claw_home::Format;

/// Where a list of servers can be: in an `mcp.json`, or in VS Code's settings, workspace file or dev container file.
pub(super) const LISTS: [&[&str]; 6] = [
    &["mcpServers"],
    &["servers"],
    &["mcp", "servers"],
    &["mcp.servers"],
    &["settings", "mcp", "servers"],
    &["customizations", "vscode", "mcp", "servers"],
];
/// Other programs' names for a key, each with claw's name.
const ALIASES: [(&str, &str); 6] = [
    ("serverUrl", "url"),
    ("httpUrl", "url"),
    ("transport", "type"),
    ("transportType", "type"),
    ("disabledTools", "excludeTools"),
    ("tools", "includeTools"),
];
/// The redirect URI that a client registered for Cursor has.
const CURSOR_REDIRECT: &str = "http://localhost:8787/callback";
/// Limit on nesting, since the parser is recursive.
const MAX_DEPTH: usize = 64;

/// Parses text that may have comments, trailing commas or a code fence, or lack the outer braces.
pub(super) fn document(text: &str) -> Result<Value, String> {
    let mut depth = 0;
    // Strings and comments are matched too, so that the brackets in them do not count.
    for token in regex!(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//[^\r\n]*|/\*.*?\*/|[\[\]{}]"#).find_iter(text) {
        match token.as_str() {
            "[" | "{" if depth == MAX_DEPTH => return Err(format!("it is nested more than {MAX_DEPTH} deep")),
            "[" | "{" => depth += 1,
            "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    json5::from_str(&as_object(text)).map_err(|error| error.to_string())
}

/// Returns a server list's text with any code fence removed, and with outer braces added if they are missing.
pub(super) fn as_object(text: &str) -> String {
    let text = regex!(r"(?mR)^[ \t]*```\w*[ \t]*$").replace_all(text, "").into_owned();
    let braced = format!("{{{text}\n}}");
    if json5::from_str::<Value>(&text).is_err() && json5::from_str::<Value>(&braced).is_ok() { braced } else { text }
}

/// Returns the servers of all the document's lists.
pub(super) fn entries(document: &Value) -> Result<BTreeMap<String, ServerEntry>, String> {
    let top = document.as_object().ok_or("it is not a JSON object")?;
    if is_entry(document) {
        return Err(r#"the server has no name, as in {"mcpServers": {"NAME": {...}}}"#.to_owned());
    }
    // Other programs' files may have a version that is a string.
    if let Some(version) = top.get("version").filter(|it| it.is_number()) {
        Format::deserialize(version).map_err(|error| error.to_string())?;
    }
    let mut entries = BTreeMap::new();
    let mut add = |name: &String, value: &Value, declared: &Value| {
        let entry = entry(value, declared).map_err(|fault| format!("in the server {name}, {fault}"))?;
        match entries.insert(name.clone(), entry) {
            Some(_) => Err(format!("two servers are named {name}")),
            None => Ok(()),
        }
    };
    // In a file that has other settings too, an object with a `command` may be something else than a server.
    let members = || top.iter().filter(|(key, _)| !matches!(key.as_str(), "version" | "inputs" | "$schema"));
    if members().all(|(_, value)| is_entry(value)) {
        members().try_for_each(|(name, value)| add(name, value, &document["inputs"]))?;
    }
    for (key, parents) in LISTS.iter().filter_map(|path| path.split_last()) {
        let parent = parents.iter().fold(document, |value, key| &value[*key]);
        let declared = &parent[if key.contains('.') { "mcp.inputs" } else { "inputs" }];
        match &parent[*key] {
            list if list.is_null() || is_entry(list) => {}
            Value::Object(list) => list.iter().try_for_each(|(name, value)| add(name, value, declared))?,
            _ => return Err(format!("`{key}` must be an object with a member for each server")),
        }
    }
    Ok(entries)
}

pub(super) fn is_entry(value: &Value) -> bool {
    ["command", "url", "serverUrl", "httpUrl"].iter().any(|key| value[key].is_string())
}

/// Reads one entry. `declared` is the `inputs` array beside its list.
fn entry(value: &Value, declared: &Value) -> Result<ServerEntry, String> {
    let mut members = value.as_object().ok_or("the settings must be an object")?.clone();
    members.retain(|_, value| !value.is_null());
    let inputs = inputs(value, &[&members.shift_remove("inputs").unwrap_or_default(), declared]);
    normalise(&mut members);
    // The parser's own message is not shown, since it quotes the value, which may be a key.
    let is_bad = |(key, value): &(&String, &Value)| ServerEntry::deserialize(json!({ *key: value })).is_err();
    if let Some((key, _)) = members.iter().find(is_bad) {
        return Err(format!("`{key}` must be {}", expected_type(key)));
    }
    let entry = ServerEntry::deserialize(Value::Object(members)).map_err(|error| error.to_string())?;
    Ok(ServerEntry { inputs, ..entry })
}

fn expected_type(key: &str) -> &'static str {
    match key {
        "args" | "includeTools" | "excludeTools" => "a list of strings",
        "env" | "headers" | "inputValues" => "an object of strings",
        "oauth" => "an object with the strings clientId, clientSecret and redirectUri, and the list scopes",
        "timeout" => "a number of seconds",
        "disabled" => "true or false",
        _ => "a string",
    }
}

fn normalise(members: &mut Map<String, Value>) {
    for (alias, key) in ALIASES {
        let fits = |value: &Value| match value.as_array() {
            Some(names) => key.ends_with("Tools") && names.iter().all(Value::is_string),
            None => !key.ends_with("Tools") && value.is_string(),
        };
        if members.get(alias).is_some_and(fits) && !members.contains_key(key) {
            let value = members.shift_remove(alias).unwrap_or_default();
            members.insert(key.to_owned(), value);
        }
    }
    // A boolean or a number may be in quotes.
    for (_, value) in members.iter_mut().filter(|(key, _)| matches!(key.as_str(), "enabled" | "disabled" | "timeout")) {
        if let Some(unquoted) = value.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *value = unquoted;
        }
    }
    if members.shift_remove("enabled").is_some_and(|enabled| enabled == false) {
        members.insert("disabled".to_owned(), true.into());
    }
    if let Some(seconds) = members.get("timeout").and_then(Value::as_f64).filter(|seconds| *seconds >= 0.0) {
        members.insert("timeout".to_owned(), (seconds.ceil() as u32).into());
    }
    for (_, texts) in members.iter_mut().filter(|(key, _)| matches!(key.as_str(), "env" | "args" | "headers")) {
        match texts {
            Value::Array(items) => items.iter_mut().for_each(stringify),
            Value::Object(pairs) => {
                pairs.retain(|_, value| !value.is_null());
                pairs.values_mut().for_each(stringify);
            }
            _ => {}
        }
    }
    if let Some(oauth) = take_oauth(members) {
        members.insert("oauth".to_owned(), oauth.into());
    }
}

fn stringify(value: &mut Value) {
    if value.is_number() || value.is_boolean() {
        *value = value.to_string().into();
    }
}

/// Takes the OAuth settings from `oauth`, or from Cursor's `auth`.
fn take_oauth(members: &mut Map<String, Value>) -> Option<Map<String, Value>> {
    let is_cursors = !members.contains_key("oauth") && members.get("auth")?.get("CLIENT_ID").is_some();
    let Value::Object(mut oauth) = members.shift_remove(if is_cursors { "auth" } else { "oauth" })? else {
        return None;
    };
    oauth.retain(|_, value| !value.is_null());
    oauth.values_mut().for_each(stringify);
    if let Some(Value::String(scopes)) = oauth.get("scopes") {
        oauth.insert("scopes".to_owned(), scopes.split_whitespace().collect());
    }
    let port = oauth.get("callbackPort").and_then(Value::as_str);
    let redirect = port.map(|port| format!("http://localhost:{port}/callback"));
    if let Some(redirect) = redirect.or(is_cursors.then(|| CURSOR_REDIRECT.to_owned())) {
        oauth.entry("redirectUri").or_insert(redirect.into());
    }
    Some(oauth)
}

/// Returns the inputs that `entry` refers to. One that no list declares is taken for a password.
fn inputs(entry: &Value, lists: &[&Value]) -> Vec<Input> {
    let mut inputs: Vec<Input> = Vec::new();
    for found in regex!(r#"\$\{input:([^}"]+)\}"#).captures_iter(&entry.to_string()) {
        let id = &found[1];
        if inputs.iter().any(|known| known.id == id) {
            continue;
        }
        let mut declarations = lists.iter().filter_map(|list| list.as_array()).flatten();
        let declared = declarations.find(|it| it["id"] == id).cloned().unwrap_or(json!({"password": true}));
        let text = |value: &Value| value.as_str().map(str::to_owned).or(value.as_number().map(ToString::to_string));
        let options = declared["options"].as_array().into_iter().flatten();
        inputs.push(Input {
            id: id.to_owned(),
            description: text(&declared["description"]).unwrap_or_default(),
            password: declared["password"] == true,
            default: text(&declared["default"]),
            options: options.filter_map(|option| text(option).or(text(&option["value"]))).collect(),
        });
    }
    inputs
}
