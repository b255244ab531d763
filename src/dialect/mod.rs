pub mod gbnf;
pub mod schema;
