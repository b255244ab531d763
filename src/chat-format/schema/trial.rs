//! Runs the work on a schema that has no bound in a child process, which can be limited and ended.
//!
//! A schema of one kilobyte can keep the jsonschema crate busy for years, while it is loaded or while a value is
//! checked. Plain schemas, whose cost follows from their size, need no child.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex, TryLockError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::walk::subschemas;
use super::{Notation, Schema, SchemaError};
use crate::child::{self, Abandoned, Failure, Limits};
use crate::gbnf::Rules;
use claw_chat::{Error, Request};
use claw_util::locked;

/// Name of the hidden subcommand that runs [`serve`].
pub const COMMAND: &str = "try-schema";
/// The keywords of a plain schema. None of them makes a validator look at a value twice.
const PLAIN_KEYWORDS: [&[&str]; 4] = [
    &["$schema", "title", "description", "default", "examples", "type", "enum", "const", "format"],
    &["properties", "required", "additionalProperties", "items"],
    &["minimum", "exclusiveMinimum", "minLength", "minItems"],
    &["maximum", "exclusiveMaximum", "maxLength", "maxItems"],
];
/// Size of a request's plain schemas from which they are tried as well.
const MAX_PLAIN_BYTES: usize = 32 << 10;
const MEMORY_BYTES: u64 = 512 << 20;
/// A trial gets two seconds of CPU time, or four if its input is at least this large.
const LARGE_BYTES: usize = 100_000;
/// A trial first runs at once, for this long. One that needs more waits for its turn, and starts again.
const QUICK_TIME: Duration = Duration::from_millis(100);
/// In its turn a trial gives way to other work, so it may wait for the CPU much longer than it uses it. A failure is
/// remembered for as long.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);
const REMEMBERED_SCHEMAS: usize = 4096;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
/// The turn of the one long trial that may run, with the hashes and times of those that failed lately.
static TURN: Mutex<Vec<(u64, Instant)>> = Mutex::new(Vec::new());

/// A schema as the client wrote it.
#[derive(Debug, Clone, Hash, Serialize, Deserialize)]
pub(super) enum Source {
    Answer(Value),
    Arguments(Value),
}

#[derive(Hash, Serialize, Deserialize)]
enum Trial {
    Load(Vec<Source>),
    Check(Source, String),
}

impl Source {
    fn value(&self) -> &Value {
        let (Self::Answer(value) | Self::Arguments(value)) = self;
        value
    }

    fn load(&self) -> Result<Schema, SchemaError> {
        match self {
            Self::Answer(schema) => Schema::new(schema),
            Self::Arguments(parameters) => Schema::arguments(parameters),
        }
    }

    /// Returns the schema if checking a value against it may take long.
    pub(super) fn if_costly(self) -> Option<Self> {
        (!self.is_plain()).then_some(self)
    }

    fn is_plain(&self) -> bool {
        let is_plain = |keyword: &String| PLAIN_KEYWORDS.iter().any(|list| list.contains(&keyword.as_str()));
        let schemas = subschemas(self.value());
        schemas.iter().filter_map(|(_, schema)| schema.as_object()).all(|keywords| keywords.keys().all(is_plain))
    }
}

/// Loads the request's schemas in a child process, unless they are plain or have passed before. If that ends in time,
/// loading them in this process will too.
pub fn try_schemas(request: &Request, is_abandoned: Abandoned) -> Result<(), Error> {
    static PASSED: LazyLock<Mutex<HashSet<u64>>> = LazyLock::new(Mutex::default);
    let tools = request.tools.iter().map(|tool| Source::Arguments(tool.parameters.clone()));
    let sources: Vec<_> = tools.chain(request.schema.clone().map(Source::Answer)).collect();
    let bytes: usize = sources.iter().map(|source| source.value().to_string().len()).sum();
    let hash = HASHER.hash_one(&sources);
    if bytes <= MAX_PLAIN_BYTES && sources.iter().all(Source::is_plain) || locked(&PASSED).contains(&hash) {
        return Ok(());
    }
    run(&Trial::Load(sources), is_abandoned)?.map_err(Error::InvalidRequest)?;
    let mut passed = locked(&PASSED);
    if passed.len() == REMEMBERED_SCHEMAS {
        passed.clear();
    }
    passed.insert(hash);
    Ok(())
}

/// Does what [`Schema::check`] does, within the limits. The outer error says that no verdict was reached.
pub(crate) fn check(schema: &Schema, json_text: &str, is_abandoned: Abandoned) -> Result<Result<(), String>, Error> {
    match schema.costly_source.as_ref().filter(|_| child::can_start()) {
        Some(source) => run(&Trial::Check(source.clone(), json_text.to_owned()), is_abandoned),
        None => Ok(schema.check(json_text)),
    }
}

fn run(trial: &Trial, is_abandoned: Abandoned) -> Result<Result<(), String>, Error> {
    let attempt = |time, gives_way| child::run(&[COMMAND.as_ref()], trial, Limits { time, gives_way }, is_abandoned);
    let outcome = match attempt(QUICK_TIME, false) {
        Err(Failure::Ended) => in_turn(HASHER.hash_one(trial), is_abandoned, || attempt(PATIENCE, true)),
        outcome => outcome,
    };
    match outcome {
        Ok(verdict) => Ok(verdict),
        Err(Failure::NoProgram) => Ok(Ok(())),
        Err(Failure::Start(cause)) => Err(Error::Failed(format!("cannot start claw to try a schema: {cause}"))),
        Err(Failure::Ended) => Err(Error::InvalidRequest(
            "a schema needs more time or memory than claw allows; nest fewer allOf, anyOf, oneOf, $ref and unevaluated \
             keywords, or simplify its patterns"
                .to_owned(),
        )),
    }
}

/// Runs `attempt` once no other long trial is running, unless the trial with this `hash` has just failed.
fn in_turn<T>(hash: u64, is_abandoned: Abandoned, attempt: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let mut failures = loop {
        match TURN.try_lock() {
            _ if is_abandoned() => return Err(Failure::Ended),
            Ok(failures) => break failures,
            Err(TryLockError::Poisoned(failures)) => break failures.into_inner(),
            Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
        }
    };
    failures.retain(|(_, time)| time.elapsed() < PATIENCE);
    if failures.iter().any(|&(failed, _)| failed == hash) {
        return Err(Failure::Ended);
    }
    let outcome = attempt();
    if matches!(outcome, Err(Failure::Ended)) && !is_abandoned() {
        failures.push((hash, Instant::now()));
    }
    outcome
}

/// Entry point of the child process. Reads a trial from stdin, and writes its verdict to stdout.
pub fn serve() -> std::io::Result<()> {
    let (trial, bytes) = child::question()?;
    claw_util::os::limit_process(MEMORY_BYTES, Duration::from_secs(if bytes < LARGE_BYTES { 1 } else { 2 }));
    let verdict = match trial {
        Trial::Check(source, text) => source.load().map_err(|error| error.to_string()).and_then(|it| it.check(&text)),
        Trial::Load(sources) => {
            // A schema that fails to load does so again in the parent, which words the error.
            let mut rules = Rules::default();
            for schema in sources.iter().filter_map(|source| source.load().ok()) {
                drop(schema.compile(&mut rules, &Notation::Json));
                [json!({}), json!([]), json!(""), json!(0)].iter().for_each(|it| drop(schema.check(&it.to_string())));
            }
            Ok(())
        }
    };
    child::answer(&verdict)
}
