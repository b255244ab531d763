//! claw turns a small local model into a dependable agent.
//!
//! The modules are listed in layers: each imports only from those above it.

#[macro_use]
mod macros;

mod basics;

pub mod chat;

mod os;

mod gguf;

#[doc(hidden)]
pub mod content;

mod home;

mod prompts;

mod dialect;

pub mod engine;

mod store;

mod remote;

mod tools;

mod mcp;

mod web;

mod agent;

mod assistant;

mod background;

mod channels;

mod jsclaw;

mod project;

mod eval;

mod bench;

mod server;

mod install;

pub mod cli;

#[cfg(test)]
mod testing;

#[cfg(test)]
mod tests {
    #[test]
    fn each_module_imports_only_from_those_above_it() {
        let names = regex!(r"(?im)^(?:pub )?mod (\w+);").captures_iter(include_str!("lib.rs"));
        let order: Vec<_> = names.map(|it| it[1].to_owned()).filter(|name| name != "testing").collect();
        for (rank, module) in order.iter().enumerate() {
            let files = ignore::Walk::new(format!("{}/src/{module}", env!("CARGO_MANIFEST_DIR"))).flatten();
            for path in files.map(ignore::DirEntry::into_path).filter(|it| it.extension().is_some_and(|it| it == "rs"))
            {
                let text = std::fs::read_to_string(&path).unwrap();
                let is_test = path.iter().any(|name| name == "tests" || name == "tests.rs");
                let source = text.split("#[cfg(test)]\nmod tests {").next().filter(|_| !is_test).unwrap_or_default();
                let below = order[rank + 1..].iter().find(|below| source.contains(&format!("crate::{below}::")));
                assert_eq!(below, None, "{}", path.display());
            }
        }
    }
}
