//! Whether an `UPDATE`, a `DELETE` or a `MERGE` reaches every row.

use edward_core::database::Harm;
use sqlparser::ast::{BinaryOperator as Operator, Expr, UnaryOperator, Value};
use sqlparser::dialect::Dialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, is_word, outermost};
use super::lexer::{Class, Lexer};

/// A longer condition is taken to choose rows. Its tree could be deeper than the stack.
const MAX_CONDITION_TOKENS: usize = 256;
const MAX_NESTING: usize = 12;

/// Spares the parser the usual statement, with `WHERE column = value` and no alternative to that.
pub fn is_plainly_narrow(mut lexer: Lexer<'_>) -> bool {
    let mut depth = 0_usize;
    let has_condition = lexer.any(|lexeme| {
        depth =
            (depth + usize::from(lexeme.text == "(")).saturating_sub((lexeme.text == ")").into());
        depth == 0 && lexeme.text.eq_ignore_ascii_case("WHERE")
    });
    let is_name = |class, text: &str| class == Class::Word || text.starts_with(['"', '`']);
    let mut column = lexer.next();
    let mut sign = lexer.next();
    if sign.is_some_and(|it| it.text == ".") {
        (column, sign) = (lexer.next(), lexer.next());
    }
    has_condition
        && column.is_some_and(|it| is_name(it.class, it.text) && !it.is("TRUE"))
        && sign.is_some_and(|it| it.text == "=")
        && lexer.next().is_some_and(|it| !is_name(it.class, it.text) && it.text != "(")
        && lexer.all(|it| !it.text.eq_ignore_ascii_case("OR"))
}

pub fn reaches_every_row(tokens: &[Token], dialect: &dyn Dialect) -> bool {
    let find = |words| outermost(tokens).find(|&at| is_word(&tokens[at], words));
    if find("LIMIT|TOP|JOIN|STRAIGHT_JOIN").is_some() {
        return false;
    }
    let Some(condition) = find("WHERE").map(|at| &tokens[at + 1..]) else { return true };
    constant(condition, dialect) == Some(true)
}

/// What a `MERGE` does to every row, where its condition matches all of them or none.
pub fn harm_of_merge(rest: Cursor<'_>, dialect: &dyn Dialect) -> Option<Harm> {
    let condition = rest.after("ON")?;
    let mut clause = condition.after("WHEN")?;
    let matches = constant(&condition.0[..condition.0.len() - clause.0.len() - 1], dialect)?;
    while !clause.eat_all(if matches { "MATCHED" } else { "NOT MATCHED BY SOURCE" }) {
        clause = clause.after("WHEN")?;
    }
    if clause.eat("AND") && constant(clause.0, dialect) == Some(true) {
        clause = clause.after("THEN")?;
    } else if !clause.eat("THEN") {
        return None;
    }
    let harms = [("DELETE", Harm::DeleteAll), ("UPDATE", Harm::UpdateAll)];
    harms.into_iter().find(|(verb, _)| clause.is_at(verb)).map(|(_, harm)| harm)
}

fn constant(condition: &[Token], dialect: &dyn Dialect) -> Option<bool> {
    if condition.len() > MAX_CONDITION_TOKENS {
        return None;
    }
    let parser = Parser::new(dialect).with_recursion_limit(MAX_NESTING);
    truth(&parser.with_tokens(condition.to_vec()).parse_expr().ok()?)
}

/// The value of a condition that is the same for every row.
fn truth(condition: &Expr) -> Option<bool> {
    match condition {
        Expr::Nested(inner) | Expr::IsTrue(inner) => truth(inner),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => truth(expr).map(|it| !it),
        Expr::Value(value) => match &value.value {
            Value::Boolean(value) => Some(*value),
            _ => number(condition).map(|it| it != 0.0),
        },
        Expr::BinaryOp { left, op: op @ (Operator::And | Operator::Or), right } => {
            let decisive = *op == Operator::Or;
            match (truth(left), truth(right)) {
                (Some(it), _) | (_, Some(it)) if it == decisive => Some(decisive),
                (Some(_), Some(_)) => Some(!decisive),
                _ => None,
            }
        }
        Expr::BinaryOp { left, op, right } => {
            let order = match (number(left), number(right)) {
                (Some(left), Some(right)) => left.partial_cmp(&right)?,
                _ => (left == right && is_steady(left)).then_some(std::cmp::Ordering::Equal)?,
            };
            Some(match op {
                Operator::Eq => order.is_eq(),
                Operator::NotEq => order.is_ne(),
                Operator::Lt => order.is_lt(),
                Operator::LtEq => order.is_le(),
                Operator::Gt => order.is_gt(),
                Operator::GtEq => order.is_ge(),
                _ => return None,
            })
        }
        _ => None,
    }
}

fn number(expression: &Expr) -> Option<f64> {
    let Expr::Value(value) = expression else { return None };
    let Value::Number(digits, _) = &value.value else { return None };
    digits.parse().ok()
}

/// Whether it has the same value on both sides of a comparison, which two `?` need not.
fn is_steady(expression: &Expr) -> bool {
    match expression {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
        Expr::Value(value) => {
            matches!(value.value, Value::SingleQuotedString(_) | Value::Boolean(_))
        }
        _ => false,
    }
}
