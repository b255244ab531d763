//! The values of the `format` keyword that a grammar can enforce, each defined by a regular expression.

use std::sync::{LazyLock, OnceLock};

use super::dfa::Dfa;
use super::patterns;

pub struct Format {
    name: &'static str,
    pattern: String,
    language: OnceLock<Option<Dfa>>,
    /// True if the validator accepts every string that the pattern matches.
    pub exact: bool,
}

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        static FORMATS: LazyLock<Vec<Format>> = LazyLock::new(formats);
        FORMATS.iter().find(|format| format.name == name)
    }

    pub fn language(&self) -> Option<Dfa> {
        self.language.get_or_init(|| patterns::language(&self.pattern)).clone()
    }
}

fn formats() -> Vec<Format> {
    let leap_year = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)";
    let day = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    let date = format!(r"(\d{{4}}-{day}|{leap_year}-02-29)");
    let minute = r"([01]\d|2[0-3]):[0-5]\d";
    let time = format!(r"{minute}:[0-5]\d(\.\d{{1,12}})?([Zz]|[+-]{minute})");
    let hours = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)";
    let duration = format!(r"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({hours})?|{hours}|\d+W)");

    let octet = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)";
    let label = "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?";
    let hostname = format!(r"{label}(\.{label})*");
    let atom = r"[\w!#$%&'*+/=?^`{|}~-]+";

    let plain = r"([\w.~!$&'()*+,;=-]|%[0-9A-Fa-f]{2})";
    let segment = format!("({plain}|[:@])");
    let group = "[0-9A-Fa-f]{1,4}";
    let address = format!("{group}(:{group}){{7}}|({group}(:{group}){{0,3}})?::({group}(:{group}){{0,2}})?");
    let host = format!(r"({plain}*|\[({address})\])");
    let rooted = format!(r"//(({plain}|:)*@)?{host}(:\d*)?(/{segment}*)*|/({segment}+(/{segment}*)*)?");
    let suffix = format!(r"(\?({segment}|[/?])*)?(#({segment}|[/?])*)?");
    let uri = format!("[A-Za-z][A-Za-z0-9+.-]*:({rooted}|{segment}+(/{segment}*)*)?{suffix}");
    let relative = format!("({rooted}|({plain}|@)+(/{segment}*)*)?{suffix}");
    let pointer = "(/([^/~]|~[01])*)*";

    let table = [
        ("date-time", format!("{date}[Tt]{time}"), true),
        ("date", date, true),
        ("time", time, true),
        ("duration", duration, true),
        ("uuid", "[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}".to_owned(), true),
        ("ipv4", format!(r"{octet}(\.{octet}){{3}}"), true),
        ("json-pointer", pointer.to_owned(), true),
        ("relative-json-pointer", format!(r"(0|[1-9]\d*)(#|{pointer})"), true),
        ("uri-reference", format!("{uri}|{relative}"), true),
        ("uri", uri, true),
        // These are inexact: counting label lengths or the groups of an IPv6 address would take thousands of states.
        ("email", format!(r"{atom}(\.{atom})*@{hostname}"), false),
        ("hostname", hostname, false),
        ("ipv6", format!(r"([0-9A-Fa-f]{{0,4}}:){{2,8}}([0-9A-Fa-f]{{0,4}}|{octet}(\.{octet}){{3}})"), false),
    ];
    let format =
        |(name, pattern, exact)| Format { name, pattern: format!("^({pattern})$"), language: OnceLock::new(), exact };
    table.into_iter().map(format).collect()
}
