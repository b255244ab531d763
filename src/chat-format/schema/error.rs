//! Errors that make a schema unusable. Each `at` is a JSON pointer into the schema.

/// Maximum nesting of JSON objects and arrays in a schema, which is about twice the nesting of the values it describes.
pub const MAX_NESTING: usize = 100;

pub const MAX_VALUES: usize = 200_000;

#[derive(Debug, Clone, thiserror::Error)]
pub enum SchemaError {
    #[error("the schema is not valid at #{at}: {cause}")]
    Invalid { at: String, cause: String },
    #[error("the $ref at #{at} points to {target}, which the schema does not have; define it or correct the $ref")]
    Dangling { at: String, target: String },
    #[error("the $ref at #{at} points to {target}, and claw fetches no schemas; copy that one under $defs")]
    RemoteRef { at: String, target: String },
    #[error("no value can satisfy the schema at #{at}: {cause}")]
    Unsatisfiable { at: String, cause: String },
    #[error("the schema nests more than {MAX_NESTING} levels deep at #{at}; move inner parts under $defs")]
    TooDeep { at: String },
    #[error("the schema holds more than {MAX_VALUES} values, or very long keys; split it or shorten its lists")]
    TooLarge,
    #[error(
        "this model's call format cannot carry {text:?} from the schema, because {marker:?} ends it or it has a NUL"
    )]
    Uncarried { text: String, marker: &'static str },
}
