//! Collects the signed parts of a reply, such as Gemini's thought signatures and Anthropic's thinking blocks, which the
//! server wants back unchanged.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::table::TABLE;
use claw_home::Format;

/// The fields of a reasoning block whose text arrives in pieces.
const TEXT_FIELDS: [&str; 3] = ["text", "thinking", "summary"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Signatures {
    version: Format,
    /// Fields of the assistant message.
    pub reply: Map<String, Value>,
    /// One entry for each tool call, in order.
    pub calls: Vec<SignedCall>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignedCall {
    /// The server's id for the call, to which a signature may refer.
    pub id: String,
    pub fields: Map<String, Value>,
}

impl Signatures {
    pub fn is_empty(&self) -> bool {
        self.reply.is_empty() && self.calls.iter().all(|call| call.fields.is_empty())
    }

    pub fn add_to_reply(&mut self, delta: &Value) {
        collect(&mut self.reply, &TABLE.signatures.reply, delta);
    }

    /// Adds a piece of the tool call with this number.
    pub fn add_to_call(&mut self, number: usize, piece: &Value) {
        if self.calls.len() <= number {
            let id = piece["id"].as_str().unwrap_or_default().to_owned();
            self.calls.resize(number + 1, SignedCall { id, fields: Map::new() });
        }
        collect(&mut self.calls[number].fields, &TABLE.signatures.call, piece);
    }
}

fn collect(fields: &mut Map<String, Value>, names: &[String], piece: &Value) {
    for name in names {
        match &piece[name] {
            Value::Array(pieces) => {
                for piece in pieces {
                    if let Value::Array(blocks) = fields.entry(name).or_insert_with(|| Value::Array(Vec::new())) {
                        add_block(blocks, piece);
                    }
                }
            }
            Value::Object(object) if !object.is_empty() => {
                fields.insert(name.clone(), object.clone().into());
            }
            _ => {}
        }
    }
}

/// Adds a piece to the last block, or starts a new one. A signature holds only for its block's whole text.
fn add_block(blocks: &mut Vec<Value>, piece: &Value) {
    let has = |block: &Value, field: &str| block[field].as_str().is_some_and(|text| !text.is_empty());
    let continues = |last: &&mut Value| {
        let follows_signature = has(last, "signature") && TEXT_FIELDS.iter().any(|field| has(piece, field));
        last["type"] == piece["type"] && last["index"] == piece["index"] && !has(piece, "data") && !follows_signature
    };
    let (Some(Value::Object(last)), Value::Object(fields)) = (blocks.last_mut().filter(continues), piece) else {
        return blocks.push(piece.clone());
    };
    for (field, value) in fields {
        match (last.entry(field).or_insert(Value::Null), value) {
            (Value::String(text), Value::String(more)) if TEXT_FIELDS.contains(&field.as_str()) => *text += more,
            (Value::String(text), Value::String(more)) if field == "signature" && text != more => *text += more,
            (absent @ Value::Null, value) => *absent = value.clone(),
            _ => {}
        }
    }
}
