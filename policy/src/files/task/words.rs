//! Splits a task into sentences, and those into words.

const QUOTES: &[(char, char)] = &[('`', '`'), ('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

#[derive(Clone, Debug)]
pub struct Word<'a> {
    pub text: &'a str,
    /// Empty for a quoted word, which is a name and never grammar.
    lower: String,
}

impl<'a> Word<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, lower: text.to_lowercase().replace('’', "'") }
    }

    /// `list` is words with spaces between them.
    pub fn is(&self, list: &str) -> bool {
        list.split_whitespace().any(|word| word == self.lower)
    }

    pub fn is_contraction_of_not(&self) -> bool {
        self.lower.ends_with("n't")
    }

    /// Whether it can only be a name.
    pub fn is_marked(&self) -> bool {
        self.lower.is_empty() || self.text.contains(['/', '.', '_'])
    }
}

/// The items of a list that follows a colon belong to its sentence, with commas between them.
pub fn sentences(task: &str) -> Vec<Vec<Word<'_>>> {
    let (mut all, mut is_in_list) = (vec![Vec::<Word<'_>>::new()], false);
    for line in task.lines().map(str::trim).filter(|line| !line.starts_with("```")) {
        let item = without_bullet(line);
        let follows_colon = all.last().and_then(|it| it.last()).is_some_and(|word| word.is(":"));
        if line.is_empty() && follows_colon {
            continue;
        }
        is_in_list = item.is_some() && (is_in_list || follows_colon);
        let starts_afresh = item.is_some() || !line.starts_with(char::is_lowercase);
        match all.last_mut() {
            Some(sentence) if is_in_list && !follows_colon => sentence.push(Word::new(",")),
            _ if starts_afresh && !follows_colon => all.push(Vec::new()),
            _ => {}
        }
        split(item.unwrap_or(line), is_in_list, &mut all);
    }
    all.retain(|sentence| !sentence.is_empty());
    all
}

fn without_bullet(line: &str) -> Option<&str> {
    let unnumbered = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let marks: &[char] = if unnumbered == line { &['-', '*', '•'] } else { &['.', ')'] };
    let item = unnumbered.strip_prefix(marks)?.strip_prefix(' ')?;
    Some(item.strip_prefix("[ ] ").unwrap_or(item))
}

fn split<'a>(line: &'a str, is_item: bool, all: &mut Vec<Vec<Word<'a>>>) {
    let mut rest = line.trim_start();
    while !rest.is_empty() {
        let Some(sentence) = all.last_mut() else { return };
        let quoted =
            QUOTES.iter().find_map(|&(open, close)| rest.strip_prefix(open)?.split_once(close));
        if let Some((text, after)) = quoted {
            if text.starts_with("rm ") || text.starts_with("git rm ") {
                sentence.extend(text.split_whitespace().map(Word::new));
                sentence.push(Word::new(")"));
            } else {
                sentence.push(Word { text, lower: String::new() });
            }
            rest = after;
        } else if let Some(after) = rest.strip_prefix('(') {
            sentence.push(Word::new("("));
            rest = after;
        } else {
            let (word, after) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
            let bare = word.trim_end_matches([',', ';', ':', '.', '!', '?', ')']);
            let bare = if word.ends_with("..") && !word.ends_with("...") { word } else { bare };
            let text = bare.strip_prefix("**").unwrap_or(bare);
            let text = text.strip_suffix("**").filter(|it| !it.ends_with('/')).unwrap_or(text);
            sentence.extend((!text.is_empty()).then(|| Word::new(text)));
            let marks = &word[bare.len()..];
            sentence.extend(marks.matches([',', ';', ':', ')', '?']).map(Word::new));
            if marks.contains(['.', '!', '?']) {
                if is_item { sentence.push(Word::new(",")) } else { all.push(Vec::new()) }
            }
            rest = after;
        }
        rest = rest.trim_start();
    }
}
