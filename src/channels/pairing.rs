//! Decides who may use a channel: users listed in the settings, and users who have sent a pairing code that only the
//! owner could see.

use rusqlite::params;

use super::services;
use claw_background::{QueueError, QueueTx, split_topic};
use claw_home::{ChannelConfig, Home, WebhookConfig, random_token};

pub const LIFE_MINUTES: i64 = 60;
/// Number of hex digits in a code. No service allows enough messages in an hour to try a noticeable share of the codes.
const DIGITS: usize = 10;

/// Creates a pairing code that authorises one user, on any service.
pub fn new_code(tx: &QueueTx) -> Result<String, QueueError> {
    let code = random_token()?[..DIGITS].to_uppercase();
    tx.sql.execute("DELETE FROM pairing_codes WHERE expires < ?", [tx.now])?;
    tx.sql.execute("REPLACE INTO pairing_codes VALUES (?, ?)", params![code, tx.now + LIFE_MINUTES * 60_000])?;
    Ok(grouped(&code))
}

/// Returns the pairing codes that can still be used, each with the time at which it expires.
pub fn open_codes(tx: &QueueTx) -> Result<Vec<(String, i64)>, QueueError> {
    let mut query = tx.sql.prepare("SELECT code, expires FROM pairing_codes WHERE expires >= ? ORDER BY expires")?;
    let codes = query.query_map([tx.now], |row| Ok((grouped(&row.get::<_, String>(0)?), row.get(1)?)))?;
    Ok(codes.collect::<Result<_, _>>()?)
}

/// Makes every pairing code invalid, and returns how many there were.
pub fn cancel_codes(tx: &QueueTx) -> Result<usize, QueueError> {
    let open = open_codes(tx)?.len();
    tx.sql.execute("DELETE FROM pairing_codes", [])?;
    Ok(open)
}

/// Puts a hyphen in the middle of a code, which makes it easier to copy by eye.
fn grouped(code: &str) -> String {
    code.split_at_checked(DIGITS / 2).map_or_else(|| code.to_owned(), |(start, end)| format!("{start}-{end}"))
}

/// Pairs the user if `text` is a valid code, which is then used up. Returns true if it was valid.
pub(super) fn redeem(tx: &QueueTx, service: &str, user: &str, text: &str) -> Result<bool, QueueError> {
    let code = regex!(r"(?i)^\s*/(?:start|pair)\b|[\s-]").replace_all(text, "").to_uppercase();
    let is_good =
        tx.sql.execute("DELETE FROM pairing_codes WHERE code = ? AND expires >= ?", params![code, tx.now])? == 1;
    if is_good {
        tx.sql.execute("INSERT OR IGNORE INTO paired_users VALUES (?, ?)", [service, user])?;
    }
    Ok(is_good)
}

/// Returns the authorised users: those listed in the settings first, then the paired ones, oldest first.
pub fn admitted(tx: &QueueTx, service: &str, config: &ChannelConfig) -> Result<Vec<String>, QueueError> {
    let mut paired = tx.sql.prepare("SELECT user FROM paired_users WHERE service = ? ORDER BY rowid")?;
    let paired = paired.query_map([service], |row| row.get(0))?;
    Ok(config.allow.iter().cloned().map(Ok).chain(paired).collect::<Result<_, _>>()?)
}

/// Removes a paired user. It also cancels the jobs, pauses the schedules and discards the unsent messages of their
/// chats.
pub fn unpair(tx: &QueueTx, service: &str, user: &str, home: &Home) -> Result<(), QueueError> {
    let config = &home.config()?;
    let settings = services::settings(config, service).map_err(|fault| QueueError::Refused(fault.to_string()))?.1;
    let was_first = admitted(tx, service, settings)?.first().is_some_and(|first| first == user);
    if tx.sql.execute("DELETE FROM paired_users WHERE service = ? AND user = ?", [service, user])? == 0 {
        let advice = format!("{user:.40} is not paired; to remove a listed user, edit channels.{service}.allow");
        return Err(QueueError::Refused(advice));
    }
    let mut chats = tx.sql.prepare("DELETE FROM chats WHERE chat LIKE ? || ':%' AND user = ? RETURNING chat")?;
    let mut chats: Vec<String> = chats.query_map([service, user], |row| row.get(0))?.collect::<Result<_, _>>()?;
    // Anything addressed to the bare service name went to this user, and would otherwise go to the next one.
    chats.extend(was_first.then(|| service.to_owned()));
    let private_chat = format!("{service}:{user}");
    let is_theirs = |address: &String| chats.contains(address) || split_topic(address).0 == private_chat;
    for webhook in config.webhooks.iter().filter(|webhook| was_first && webhook.to.as_deref() == Some(service)) {
        let unaddressed = WebhookConfig { to: None, ..webhook.clone() };
        home.set_entry("webhooks", &webhook.id, Some(&unaddressed))?;
    }
    for job in tx.open()?.iter().filter(|job| job.spec.chat.as_ref().is_some_and(is_theirs)) {
        tx.cancel(job.id)?;
    }
    for schedule in tx.schedules().all()?.iter().filter(|schedule| schedule.spec.chat.as_ref().is_some_and(is_theirs)) {
        tx.schedules().set_paused(schedule.id, true)?;
    }
    tx.outbox().pending()?.iter().filter(|it| is_theirs(&it.chat)).try_for_each(|it| tx.outbox().remove(it))
}
