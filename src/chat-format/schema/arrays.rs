//! Compiles array schemas: lists, tuples and small sets.

use jsonschema::canonical::{ArrayView, Distinctness};

use super::compiler::Compiler;
use super::members::{self, MAX_FREE, Members};
use super::notation::choice;
use super::shape::{Shape, counts};
use crate::gbnf::Expr;

pub fn array(compiler: &mut Compiler, hint: &str, view: Option<&ArrayView>) -> Option<Expr> {
    let Some(view) = view else {
        let item = compiler.any_value();
        return list(compiler, hint, Vec::new(), item, 0, None);
    };
    let (min, max) = counts(&view.min_items, &view.max_items);
    compiler.exact &= view.contains.is_empty();
    if view.distinctness == Distinctness::AllDistinct
        && let Some(optional) = few_literals(compiler, hint, view)
    {
        let members = Members { optional, min, max, ..Members::default() };
        return members::any_order(compiler, hint, vec![members], &compiler.notation.brackets("[", "]"));
    }
    compiler.exact &= view.distinctness == Distinctness::Unconstrained;

    let prefix = view.prefix_items.iter().take(max.unwrap_or(usize::MAX));
    let prefix: Vec<Expr> = prefix.map_while(|item| compiler.value(hint, &Some(item.clone()))).collect();
    let goes_on = prefix.len() == view.prefix_items.len() && max != Some(prefix.len());
    let item = if goes_on { compiler.value(hint, &view.items) } else { None };
    list(compiler, hint, prefix, item, min, max)
}

/// Returns a rule for each value that an item can take, or `None` unless they are literals and few enough to track.
fn few_literals(compiler: &mut Compiler, hint: &str, view: &ArrayView) -> Option<Vec<Expr>> {
    let shapes = compiler.union(&view.items);
    let are_literals = shapes.iter().all(|shape| matches!(shape, Shape::Literal(_)));
    if !are_literals || shapes.len() > MAX_FREE || !view.prefix_items.is_empty() {
        return None;
    }
    // The branches of a union may share a value.
    compiler.exact &= (1..shapes.len()).all(|index| !shapes[..index].contains(&shapes[index]));
    shapes.chunks(1).map(|shape| compiler.shapes(hint, shape).map(|item| compiler.rules.add(hint, item))).collect()
}

/// Matches an array of the `prefix` items followed by repetitions of `item`, with `min` to `max` items in total.
fn list(
    compiler: &mut Compiler,
    hint: &str,
    mut prefix: Vec<Expr>,
    item: Option<Expr>,
    min: usize,
    max: Option<usize>,
) -> Option<Expr> {
    let brackets = compiler.notation.brackets("[", "]");
    let separated = |item| Expr::seq([brackets.separator.clone(), item]);
    if prefix.is_empty() {
        prefix.extend(item.clone());
    }
    let fixed = prefix.len();
    // The rule is built from back to front, so `rest` matches whatever may follow the current item.
    let mut rest = match item {
        Some(item) => compiler.repeat(hint, separated(item), min.saturating_sub(fixed), max.map(|max| max - fixed)),
        None if min <= fixed => Expr::text(""),
        None => return None,
    };
    for (index, item) in prefix.drain(fixed.min(1)..).enumerate().rev() {
        let more = Expr::seq([separated(item), rest]);
        rest = compiler.rules.add(hint, if index + 1 < min { more } else { more.optional() });
    }
    brackets.around(choice(prefix).map(|first| Expr::seq([first, rest])), min == 0)
}
