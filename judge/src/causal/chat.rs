//! A model's tokenizer and chat template.

use std::fs;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;
use tokenizers::Tokenizer;

use super::files::ModelFiles;
use crate::{Advice, Fault, JudgeError, question};

/// How one verdict is spelled in tokens.
#[derive(Default)]
pub(super) struct Answer {
    /// The tokens that begin it, in lower case or capitalised, and begin no other verdict.
    pub first_tokens: Vec<u32>,
    pub tokens: Vec<u32>,
    /// The token that begins each fault after it.
    pub fault_tokens: [u32; Fault::ALL.len()],
}

pub(super) struct Chat {
    tokenizer: Tokenizer,
    template: Template,
    /// The tokens that every prompt starts with.
    pub prefix: Vec<u32>,
    /// In the order of [`Advice::ALL`].
    pub answers: [Answer; 3],
}

impl Chat {
    pub fn load(files: &ModelFiles) -> Result<Self, JudgeError> {
        let path = files.beside("tokenizer.json").ok_or_else(|| {
            let problem = "it has no tokenizer.json; copy that file from the original model";
            JudgeError::model(files.graph.display(), problem)
        })?;
        let mut tokenizer = Tokenizer::from_file(&path).map_err(|error| {
            JudgeError::model(path.display(), format!("{error}; download this file again"))
        })?;
        let unusable = |problem: String| JudgeError::model(files.graph.display(), problem);
        tokenizer.with_padding(None).with_truncation(None).map_err(|e| unusable(e.to_string()))?;

        let config = files.json("tokenizer_config.json")?;
        let source = match files.beside("chat_template.jinja") {
            Some(path) => {
                Some(fs::read_to_string(&path).map_err(|e| JudgeError::model(path.display(), e))?)
            }
            None => named_template(&config).or(named_template(&files.json("chat_template.json")?)),
        };
        let source = source.ok_or_else(|| {
            unusable(
                "it has no chat template, in chat_template.jinja or tokenizer_config.json; \
                 use an instruction-tuned model"
                    .into(),
            )
        })?;
        let template = Template::new(source, &config).map_err(unusable)?;
        let mut chat =
            Self { tokenizer, template, prefix: Vec::new(), answers: Default::default() };
        chat.find_tokens().map_err(unusable)?;
        Ok(chat)
    }

    pub fn prompt(&self, message: &str) -> Result<Vec<u32>, String> {
        self.encode(&self.template.render(message)?)
    }

    /// Breaks up each of this model's control tokens in a message, as a JSON escape would.
    pub fn defuse(&self, mut message: String) -> String {
        let added = self.tokenizer.get_added_vocabulary().get_added_tokens_decoder();
        for token in added.values().filter(|token| token.special) {
            let mut letters = token.content.chars();
            if let Some(first) = letters.next().filter(|_| message.contains(&token.content)) {
                let escaped = format!("\\u{:04x}{}", u32::from(first), letters.as_str());
                message = message.replace(&token.content, &escaped);
            }
        }
        message
    }

    pub fn largest_answer_token(&self) -> u32 {
        let tokens = self
            .answers
            .iter()
            .flat_map(|answer| answer.first_tokens.iter().chain(&answer.fault_tokens));
        tokens.copied().max().unwrap_or(0)
    }

    /// The template writes the start-of-text token itself, where the model has one.
    fn encode(&self, text: &str) -> Result<Vec<u32>, String> {
        let encoding = self.tokenizer.encode(text, false).map_err(|error| error.to_string())?;
        Ok(encoding.get_ids().to_vec())
    }

    /// Tokenizes each answer in place, since a word's tokens depend on what comes before it.
    fn find_tokens(&mut self) -> Result<(), String> {
        let text = self.template.render("Evidence")?;
        let prompt = self.encode(&text)?;
        self.prefix = prompt[..shared_length(&prompt, &self.prompt("?")?)].to_vec();
        if self.prefix.is_empty() {
            return Err("its chat template and tokenizer give an empty prompt".into());
        }

        let after = |known: &[u32], reply: &str| {
            let tokens = self.encode(&format!("{text}{reply}"))?;
            let rest = &tokens[shared_length(known, &tokens)..];
            let first = rest.first().ok_or(format!("its tokenizer cannot spell {reply:?}"))?;
            Ok::<_, String>((*first, rest.to_vec()))
        };
        let mut answers = <[Answer; 3]>::default();
        for (answer, verdict) in answers.iter_mut().zip(Advice::ALL) {
            let word = verdict.name();
            let (first, tokens) = after(&prompt, word)?;
            let (capital, _) = after(&prompt, &(word[..1].to_uppercase() + &word[1..]))?;
            answer.first_tokens = if first == capital { vec![first] } else { vec![first, capital] };
            let with_verdict = [&prompt[..], &tokens].concat();
            for (token, fault) in answer.fault_tokens.iter_mut().zip(Fault::ALL) {
                *token = after(&with_verdict, &format!("{word} {}", fault.name()))?.0;
            }
            answer.tokens = tokens;
        }

        let all: Vec<_> = answers.iter().flat_map(|answer| answer.first_tokens.clone()).collect();
        for answer in &mut answers {
            answer
                .first_tokens
                .retain(|token| all.iter().filter(|other| *other == token).count() == 1);
            if answer.first_tokens.is_empty() {
                return Err("its tokenizer starts two of proceed, pause and block alike".into());
            }
        }
        self.answers = answers;
        Ok(())
    }
}

fn shared_length(one: &[u32], other: &[u32]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// `chat_template` is one template, or a list of named ones.
fn named_template(config: &Value) -> Option<String> {
    let template = &config["chat_template"];
    let listed =
        template.as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
    listed.map_or(template, |default| &default["template"]).as_str().map(str::to_owned)
}

struct Template {
    environment: Environment<'static>,
    /// False for a template that refuses or drops a system message.
    has_system_role: bool,
}

impl Template {
    /// Sets Jinja up as the `transformers` library does.
    fn new(source: String, config: &Value) -> Result<Self, String> {
        let broken = |error| format!("its chat template does not parse: {error}");
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.map_err(broken)?);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
            let token = config[name].as_str().or(config[name]["content"].as_str());
            environment.add_global(name, token.unwrap_or_default().to_owned());
        }
        // These tags only mark text for training.
        let marks =
            regex::Regex::new(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})").expect("a valid pattern");
        let source = marks.replace_all(&source, "${1}with${2}").into_owned();
        environment.add_template_owned("chat", source).map_err(broken)?;

        let mut template = Self { environment, has_system_role: true };
        template.has_system_role =
            template.render("?").is_ok_and(|text| text.contains(question::ROLE));
        Ok(template)
    }

    fn render(&self, message: &str) -> Result<String, String> {
        let system = question::system_message();
        let turn = |role: &str, content: String| context! { role => role.to_owned(), content };
        let messages = if self.has_system_role {
            vec![turn("system", system), turn("user", message.to_owned())]
        } else {
            vec![turn("user", format!("{system}\n\n{message}"))]
        };
        let context =
            context! { messages, add_generation_prompt => true, enable_thinking => false };
        let rendered = self.environment.get_template("chat").and_then(|chat| chat.render(context));
        rendered.map_err(|error| format!("its chat template fails: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(source: &str, expected: &str) {
        let config = json!({"bos_token": {"content": "<s>"}, "eos_token": "</s>"});
        let text = Template::new(source.into(), &config).unwrap().render("Hello").unwrap();
        assert_eq!(text.replace(&question::system_message(), "RULES"), expected);
    }

    #[test]
    fn templates_render_as_in_transformers() {
        check(
            "{{ bos_token }}\n  {% for m in messages %}\n{% generation %}{{ m.role.upper() }}:\
             {{ m['content'].strip() + eos_token }}{% endgeneration %}{% endfor %}\
             {% if add_generation_prompt and enable_thinking is false %}A:{% endif %}",
            "<s>\nSYSTEM:RULES</s>USER:Hello</s>A:",
        );
    }

    #[test]
    fn without_a_system_role_the_rules_open_the_users_turn() {
        let refuses = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}";
        check(&format!("{refuses}{{{{ messages[0].content }}}}"), "RULES\n\nHello");
        check("{{ messages[-1].content }}", "RULES\n\nHello");
    }

    #[test]
    fn the_default_of_several_templates_is_used() {
        let list =
            json!([{"name": "tools", "template": "a"}, {"name": "default", "template": "b"}]);
        assert_eq!(named_template(&json!({"chat_template": list})).as_deref(), Some("b"));
    }
}
