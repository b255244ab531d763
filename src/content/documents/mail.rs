//! Extracts text from an email message or an mbox mailbox.

use mail_parser::mailbox::mbox::MessageIterator;
use mail_parser::{Address, MessageParser, MimeHeaders};

use super::pages::tidied;
use crate::error::ContentError;
use crate::text::Text;

pub fn read_message(bytes: &[u8]) -> Result<String, ContentError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let message = MessageParser::default().parse(bytes).ok_or_else(|| ContentError::damaged("it has no headers"))?;
    let people = |address: &Address| {
        let person = |it: &mail_parser::Addr| format!("{} <{}>", it.name().unwrap_or(""), it.address().unwrap_or(""));
        address.iter().map(person).collect::<Vec<_>>().join(", ").trim().to_owned()
    };
    let attachments: Vec<_> = message.attachments().filter_map(MimeHeaders::attachment_name).collect();
    let headers = [
        ("From", message.from().map(people)),
        ("To", message.to().map(people)),
        ("Cc", message.cc().map(people)),
        ("Date", message.date().map(|date| date.to_rfc822())),
        ("Subject", message.subject().map(str::to_owned)),
        ("Attachments", (!attachments.is_empty()).then(|| attachments.join(", "))),
    ];
    let headers: String =
        headers.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}\n", value?))).collect();
    let body: String = (0..message.text_body_count()).filter_map(|part| message.body_text(part)).collect();
    Ok(tidied(&format!("{headers}\n{body}")))
}

pub fn read_mailbox(bytes: &[u8]) -> Result<Text, ContentError> {
    let messages = MessageIterator::new(bytes).map_while(Result::ok);
    let texts: Vec<_> = messages.filter_map(|message| read_message(message.contents()).ok()).collect();
    if texts.is_empty() { read_message(bytes).map(Text::from) } else { Ok(texts.join("\n").into()) }
}
