//! Fills a template, to make one page that needs no script and no network.

use std::collections::BTreeMap;
use std::io::Write;

use edward_core::text::printable;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::Value;

/// `style` follows the rules that all pages share.
pub fn write(out: impl Write, template: &str, style: &str, data: Value) -> anyhow::Result<()> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name turns on escaping for HTML.
    environment.add_template("page.html", template)?;
    let style = [include_str!("page.css"), style].concat();
    environment.add_global("style", minijinja::Value::from_safe_string(style));
    environment.get_template("page.html")?.render_captured_to(context(data), out)?;
    Ok(())
}

/// Every string passes here, and loses its power to reorder or hide text.
fn context(value: Value) -> minijinja::Value {
    match value {
        Value::Null => ().into(),
        Value::Bool(truth) => truth.into(),
        Value::Number(number) => number.as_i64().into(),
        Value::String(text) => {
            let lines =
                text.split('\n').map(|line| printable(&line.replace('\t', "    ")).into_owned());
            lines.collect::<Vec<_>>().join("\n").into()
        }
        Value::Array(items) => items.into_iter().map(context).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(name, value)| (name, context(value)));
            fields.collect::<BTreeMap<_, _>>().into()
        }
    }
}
