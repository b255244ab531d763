//! Flattens a schema's normal form into the plain shapes that a value may take.

use jsonschema::JsonType;
use jsonschema::canonical::{
    ArrayView, CanonicalSchema, CanonicalView, IntegerView, NumberView, ObjectView, StringView,
};
use serde_json::{Number, Value};

/// A schema in normal form. None admits any value.
pub type Form = Option<CanonicalSchema>;

/// None, inside a shape, admits any value of that type.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Literal(Value),
    String(Option<StringView>),
    Integer(Option<IntegerView>),
    Number(Option<NumberView>),
    Array(Option<ArrayView>),
    Object(Option<ObjectView>),
}

#[derive(Debug, Clone)]
pub struct Union {
    pub shapes: Vec<Shape>,
    /// False if the shapes admit more than the schema does.
    pub exact: bool,
}

impl Union {
    pub fn of(form: &Form) -> Self {
        let mut union = Self { shapes: Vec::new(), exact: true };
        let mut followed = Vec::new();
        let mut pending = vec![form.clone()];
        while let Some(form) = pending.pop() {
            let Some(schema) = form else {
                return Self { exact: union.exact && pending.is_empty(), ..Self::anything() };
            };
            match schema.view() {
                CanonicalView::False => {}
                CanonicalView::True => pending.push(None),
                CanonicalView::MultiType(types) => union.shapes.extend(types.iter().flat_map(Shape::all_of_type)),
                CanonicalView::Const(value) => union.shapes.push(Shape::Literal(value)),
                CanonicalView::Enum(values) => union.shapes.extend(values.into_iter().map(Shape::Literal)),
                CanonicalView::String(view) => union.shapes.push(Shape::String(Some(view))),
                CanonicalView::Integer(view) => union.shapes.push(Shape::Integer(Some(view))),
                CanonicalView::Number(view) => union.shapes.push(Shape::Number(Some(view))),
                CanonicalView::Array(view) => union.shapes.push(Shape::Array(Some(view))),
                CanonicalView::Object(view) => union.shapes.push(Shape::Object(Some(view))),
                // Whole numbers that may not be written as `1.0`, which the grammar never does.
                CanonicalView::TypedGroup(group) => {
                    union.exact &= group.ty == JsonType::Integer;
                    pending.push(Some(group.body));
                }
                CanonicalView::AnyOf(choices) => pending.extend(choices.into_iter().map(Some)),
                // Following each reference once keeps a cycle of them from becoming left recursion.
                CanonicalView::Reference(uri) if followed.contains(&uri) => union.exact = false,
                CanonicalView::Reference(uri) => {
                    let target = schema.definition(&uri);
                    union.exact &= target.is_some();
                    pending.push(target);
                    followed.push(uri);
                }
                // The normal form keeps the rest only where it could not fold them into shapes.
                CanonicalView::OneOf(choices) => {
                    union.exact = false;
                    pending.extend(choices.into_iter().map(Some));
                }
                CanonicalView::AllOf(parts) => {
                    union.exact = false;
                    pending.push(parts.into_iter().find(|part| !matches!(part.view(), CanonicalView::Not(_))));
                }
                CanonicalView::Not(_) | CanonicalView::Raw(_) => {
                    union.exact = false;
                    pending.push(None);
                }
            }
        }
        union
    }

    fn anything() -> Self {
        use JsonType::{Array, Boolean, Null, Number, Object, String};
        let shapes = [Object, Array, String, Number, Boolean, Null].into_iter().flat_map(Shape::all_of_type);
        Self { shapes: shapes.collect(), exact: true }
    }
}

impl Shape {
    pub fn is_string(&self) -> bool {
        matches!(self, Self::String(_) | Self::Literal(Value::String(_)))
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Literal(Value::Object(_)))
    }

    fn all_of_type(kind: JsonType) -> Vec<Self> {
        match kind {
            JsonType::Null => vec![Self::Literal(Value::Null)],
            JsonType::Boolean => vec![Self::Literal(true.into()), Self::Literal(false.into())],
            JsonType::String => vec![Self::String(None)],
            JsonType::Integer => vec![Self::Integer(None)],
            JsonType::Number => vec![Self::Number(None)],
            JsonType::Array => vec![Self::Array(None)],
            JsonType::Object => vec![Self::Object(None)],
        }
    }
}

/// Bounds on a length or a count.
pub fn counts(min: &Option<Number>, max: &Option<Number>) -> (usize, Option<usize>) {
    let count = |bound: &Option<Number>| Some(bound.as_ref()?.as_f64()? as usize);
    (count(min).unwrap_or(0), count(max))
}
