//! Limits a template to the part of Jinja that is safe in a tenant's hands.
//!
//! minijinja's fuel does not cover parsing, so the limits here keep its recursion shallow. There is
//! also no way to test part of a value, so that no failure tells a key's characters to those who
//! read Events.

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use super::{format::Format, quotes::Outline};

const MAX_TOKENS_IN_TAG: usize = 32;
const MAX_CONDITIONS: usize = 32;
const KEYWORDS: [&str; 9] = [
    "if", "elif", "else", "endif", "and", "or", "not", "true", "false",
];
const OWN_QUOTES: &str = "a value gets its own quotes in this format: remove the quotes around {{ }}, and join text to it with ~. In a block of text, add `| raw`";
const BOOLEAN: &str =
    "insecure is true or false, and equals no text: write `if insecure` or `if not insecure`";
const LAST_FILTER: &str = "json, xml, shell and raw must end their tag and cover all of it: put the rest in parentheses before them";

/// What a token can be in a comparison of `insecure` with a text.
#[derive(Clone, Copy)]
enum Part {
    Insecure,
    Comparison,
    Text,
    Other,
}

impl Part {
    fn of(token: &Token<'_>) -> Self {
        match token {
            Token::Ident("insecure") => Self::Insecure,
            Token::Eq | Token::Ne => Self::Comparison,
            Token::Str(_) | Token::String(_) => Self::Text,
            _ => Self::Other,
        }
    }
}

/// `names` are the variables and the filters. An error starts with its line.
pub fn check(key: &str, source: &str, config: SyntaxConfig, names: &[&str]) -> Result<(), String> {
    let (mut in_tag, mut conditions, mut outline) = (0, 0, Outline::new(key));
    // The state of the current tag. An operator counts only outside parentheses.
    let (mut filter, mut depth, mut has_operator, mut is_block) = (None, 0, false, false);
    let mut recent = [Part::Other; 3];
    for token in tokenize(source, false, config) {
        // The parser meets the same error, and reports it.
        let Ok((token, span)) = token else { break };
        let fail = |problem: &str| Err(format!("line {}: {problem}", span.start_line));
        in_tag += 1;
        recent = [recent[1], recent[2], Part::of(&token)];
        if let [Part::Insecure, Part::Comparison, Part::Text]
        | [Part::Text, Part::Comparison, Part::Insecure] = recent
        {
            return fail(BOOLEAN);
        }
        // Any other use would escape a text twice, or leave it open which escape applies.
        if filter.is_some() && (has_operator || !matches!(token, Token::VariableEnd)) {
            return fail(LAST_FILTER);
        }
        match token {
            Token::TemplateData(text) => {
                if !outline.add_text(text) {
                    return fail(OWN_QUOTES);
                }
            }
            Token::VariableStart | Token::BlockStart => {
                (in_tag, depth, has_operator) = (0, 0, false);
                is_block = matches!(token, Token::BlockStart);
            }
            Token::VariableEnd => {
                if !outline.add_value(filter.take().unwrap_or(Format::of_key(key))) {
                    return fail(OWN_QUOTES);
                }
            }
            Token::Ident(name) if KEYWORDS.contains(&name) => {
                conditions += usize::from(matches!(name, "if" | "elif"));
                has_operator |= depth == 0;
                if is_block && in_tag == 1 {
                    outline.enter(name);
                }
            }
            Token::Ident(name) if names.contains(&name) => {
                let found = Format::FILTERS.iter().find(|(filter, _)| *filter == name);
                filter = found.map(|(_, format)| *format);
            }
            Token::Ident("default") => {
                return fail(r#"default is not available; write {{ region or "text" }}"#);
            }
            Token::Ident(name) => {
                let name = &name[..name.floor_char_boundary(40)];
                return fail(&format!(
                    "{name} is not available; the variables and filters are {}",
                    names.join(", ")
                ));
            }
            Token::Tilde | Token::Eq | Token::Ne => has_operator |= depth == 0,
            Token::ParenOpen => depth += 1,
            Token::ParenClose => depth -= 1,
            Token::BlockEnd | Token::Str(_) | Token::String(_) | Token::Pipe => {}
            ref other => return fail(&format!("{other} is not available in a template")),
        }
        match token {
            Token::TemplateData(_) | Token::VariableEnd | Token::BlockEnd => in_tag = 0,
            _ if in_tag > MAX_TOKENS_IN_TAG => {
                return fail(&format!(
                    "a tag has at most {MAX_TOKENS_IN_TAG} words and signs"
                ));
            }
            _ if conditions > MAX_CONDITIONS => {
                return fail(&format!(
                    "a template has at most {MAX_CONDITIONS} conditions"
                ));
            }
            _ => {}
        }
    }
    Ok(())
}
