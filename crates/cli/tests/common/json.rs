//! The forms of `--json`. Scripts depend on them: a release may add a key, but never remove or change one.

use serde_json::Value;

/// Asserts that `report` has exactly the keys and types of `expected`, and that the reference names every key.
///
/// In `expected`, a scalar is `null`, "bool", "integer", "real" or "string", and an array holds each different form
/// of its elements once.
#[track_caller]
pub(crate) fn assert_form(report: &Value, expected: &Value) {
    assert_eq!(&form(report), expected, "{report}");
    let reference = include_str!("../../../../docs/commands.md");
    for key in keys(expected) {
        assert!(reference.contains(&format!("\"{key}\":")), "docs/commands.md has no example with {key}");
    }
}

fn form(value: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Bool(_) => "bool".into(),
        Value::Number(number) => if number.is_f64() { "real" } else { "integer" }.into(),
        Value::String(_) => "string".into(),
        Value::Array(elements) => {
            let mut forms = Vec::new();
            for form in elements.iter().map(form) {
                if !forms.contains(&form) {
                    forms.push(form);
                }
            }
            forms.into()
        }
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), form(value))).collect(),
    }
}

fn keys(value: &Value) -> Vec<&String> {
    match value {
        Value::Array(elements) => elements.iter().flat_map(keys).collect(),
        Value::Object(fields) => fields.keys().chain(fields.values().flat_map(keys)).collect(),
        _ => Vec::new(),
    }
}
