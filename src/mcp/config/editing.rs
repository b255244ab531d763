//! Adding and removing servers, with the rest of `mcp.json` left as the user wrote it.

use std::collections::BTreeMap;

use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Value, json};

use super::dialects::{LISTS, as_object};
use super::{FILE, ServerEntry, Servers, malformed};
use crate::McpError;
use claw_home::{Home, read_text};

const EMPTY: &str = "{\n  \"version\": 1\n}\n";
const INPUT_VALUES: &str = "inputValues";

/// Adds all of them, or none if another server has one of their names.
pub fn add_servers(home: &Home, added: &[(String, ServerEntry)]) -> Result<(), McpError> {
    edit(home, |servers, top| {
        let list = match lists(servers, top).next() {
            Some(list) => list,
            None if servers.entries.is_empty() => top.object_value_or_set("mcpServers"),
            None => top.clone(),
        };
        for (name, entry) in added {
            let differs = |known: &ServerEntry| {
                *known != ServerEntry { input_values: known.input_values.clone(), ..entry.clone() }
            };
            match servers.entries.get(name) {
                Some(known) if differs(known) => return Err(McpError::Taken(name.clone())),
                Some(_) => {}
                None => drop(list.append(name, input(json!(entry)))),
            }
        }
        Ok(())
    })
}

/// Changes a server's entry, while no other process can. Keys that keep their values keep their comments too.
pub fn update_server<E: From<McpError>>(
    home: &Home,
    name: &str,
    change: impl FnOnce(&ServerEntry) -> Result<ServerEntry, E>,
) -> Result<(), E> {
    let mut refusal = None;
    edit(home, |servers, top| {
        let object = find(servers, top, name)?.object_value_or_set();
        let Ok(new) = change(&servers.entries[name]).map_err(|error| refusal = Some(error)) else { return Ok(()) };
        let Value::Object(mut new) = json!(new) else { return Ok(()) };
        for property in object.properties() {
            let key = property.name().and_then(|key| key.decoded_value().ok()).unwrap_or_default();
            match new.shift_remove(&key) {
                None => property.remove(),
                value if value == property.value().and_then(|old| old.to_serde_value()) => {}
                Some(value) => property.set_value(input(value)),
            }
        }
        new.into_iter().for_each(|(key, value)| drop(object.append(&key, input(value))));
        Ok(())
    })?;
    refusal.map_or(Ok(()), Err)
}

pub(crate) fn remove_entry(home: &Home, name: &str) -> Result<(), McpError> {
    edit(home, |servers, top| find(servers, top, name).map(CstObjectProp::remove))
}

/// Replaces the values that the user has entered for a server's inputs.
pub fn set_input_values(home: &Home, name: &str, values: &BTreeMap<String, String>) -> Result<(), McpError> {
    edit(home, |servers, top| {
        let entry = find(servers, top, name)?.object_value_or_set();
        if let Some(old) = entry.get(INPUT_VALUES) {
            old.remove();
        }
        if !values.is_empty() {
            entry.append(INPUT_VALUES, input(json!(values)));
        }
        Ok(())
    })
}

/// Returns the file's lists of servers. A server at the top that is named like a list is not one.
fn lists(servers: &Servers, top: &CstObject) -> impl Iterator<Item = CstObject> {
    let list = |path: &&[&str]| path.iter().try_fold(top.clone(), |object, key| object.object_value(key));
    let is_server = |path: &&[&str]| {
        let holds_only_objects = |list: CstObject| list.properties().iter().all(|it| it.object_value().is_some());
        servers.entries.contains_key(path[0]) && !list(path).is_some_and(holds_only_objects)
    };
    LISTS.iter().filter(|path| !is_server(path)).filter_map(list).collect::<Vec<_>>().into_iter()
}

fn find(servers: &Servers, top: &CstObject, name: &str) -> Result<CstObjectProp, McpError> {
    let found = lists(servers, top).chain([top.clone()]).find_map(|list| list.get(name));
    found.filter(|_| servers.entries.contains_key(name)).ok_or_else(|| McpError::Unknown(name.to_owned()))
}

fn edit(home: &Home, change: impl FnOnce(&Servers, &CstObject) -> Result<(), McpError>) -> Result<(), McpError> {
    let (writer, file) = (home.settings_writer()?, home.join(FILE));
    let servers = Servers::of(home)?;
    let text = file.exists().then(|| read_text(&file)).transpose()?.filter(|text| !text.trim().is_empty());
    let root = CstRootNode::parse(&as_object(text.as_deref().unwrap_or(EMPTY)), &Default::default());
    let root = root.map_err(|fault| malformed(&file, fault))?;
    change(&servers, &root.object_value_or_set())?;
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
