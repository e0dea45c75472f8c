//! The patterns that rules are written in, such as `git push -f|--force !-n`.
//!
//! The first term names the program. After it, `-x` or `--name[=value]` must be among the options,
//! in any place or bundle; other terms are the operands in order, where `...` skips any number;
//! and `!` says that an option or operand must be absent. `|` separates choices, `*` is any text.
//!
//! `^word` must be absent among the subcommands, which are the operands up to the last that the
//! pattern names, less the values of options. A resource may then have that name.

use super::invocation::Invocation;

pub const MAX_TERMS: usize = 32;

pub fn programs(pattern: &str) -> impl Iterator<Item = &str> {
    pattern.split_ascii_whitespace().next().unwrap_or_default().split('|')
}

pub fn matches(pattern: &str, invocation: &Invocation) -> bool {
    let mut terms = pattern.split_ascii_whitespace();
    if !terms.next().is_some_and(|programs| is_choice(programs, invocation.program)) {
        return false;
    }
    let (mut sequence, mut not_subcommands) = (Vec::new(), Vec::new());
    for term in terms {
        let holds = match term.strip_prefix('!') {
            Some(option) if option.starts_with('-') => !invocation.surely_has(option),
            Some(operand) => !invocation.operands().any(|word| is_choice(operand, word)),
            None if term.starts_with('-') => invocation.has(term),
            None => {
                match term.strip_prefix('^') {
                    Some(words) => not_subcommands.push(words),
                    None => sequence.push(term),
                }
                true
            }
        };
        if !holds {
            return false;
        }
    }
    matched_operands(invocation, &sequence).is_some_and(|count| {
        let sure = invocation.operands.iter().enumerate().filter(|(_, it)| !it.may_be_a_value);
        // A pattern with no operands still has the first as its subcommand.
        let mut subcommands =
            sure.enumerate().take_while(|(nth, (at, _))| *at < count || (count, *nth) == (0, 0));
        !subcommands
            .any(|(_, (_, it))| not_subcommands.iter().any(|words| is_choice(words, it.text)))
    })
}

/// How many operands it takes to match the terms.
///
/// Bit `n` of the state is set while the operands so far can match the first `n` terms.
fn matched_operands(invocation: &Invocation, terms: &[&str]) -> Option<usize> {
    let is_gap = |position: usize| terms[position] == "...";
    let close = |states: u64| {
        (0..terms.len()).filter(|&at| is_gap(at)).fold(states, |all, at| all | (all & 1 << at) << 1)
    };
    let (mut states, done) = (close(1), 1 << terms.len());
    for (count, operand) in invocation.operands.iter().enumerate() {
        if states & done != 0 || states == 0 {
            return (states != 0).then_some(count);
        }
        let mut next = if operand.may_be_a_value { states } else { 0 };
        for position in (0..terms.len()).filter(|position| states & 1 << position != 0) {
            if is_gap(position) {
                next |= 1 << position;
            } else if is_choice(terms[position], operand.text) {
                next |= 2 << position;
            }
        }
        states = close(next);
    }
    (states & done != 0).then_some(invocation.operands.len())
}

pub fn is_choice(choices: &str, text: &str) -> bool {
    choices.split('|').any(|choice| is_like(choice, text))
}

pub fn is_like(glob: &str, text: &str) -> bool {
    let Some((start, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between.is_some_and(|between| {
        middle.split('*').try_fold(between, |text, piece| Some(text.split_once(piece)?.1)).is_some()
    })
}
