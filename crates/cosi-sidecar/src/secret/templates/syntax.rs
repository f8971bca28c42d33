//! Limits a template to the part of Jinja that is safe in a tenant's hands.
//!
//! minijinja's fuel does not cover parsing, so the limits here keep its recursion shallow. There is
//! also no way to test part of a value. Whoever may edit an access but not read its Secret could
//! otherwise learn the key, a character at a time, from whether a template fails.

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

use super::format::Format;

const MAX_TOKENS_IN_TAG: usize = 32;
const MAX_CONDITIONS: usize = 32;
const KEYWORDS: [&str; 9] = [
    "if", "elif", "else", "endif", "and", "or", "not", "true", "false",
];
const OWN_QUOTES: &str =
    "a value gets its own quotes in this format: write none around it, and join text to it with ~";

/// `names` are the variables and the filters. An error starts with its line.
pub fn check(
    source: &str,
    config: SyntaxConfig,
    names: &[&str],
    format: Format,
) -> Result<(), String> {
    let (mut in_tag, mut conditions) = (0, 0);
    // The literal text of the current line, and the format of the value that is being read.
    let (mut line, mut chosen) = (String::new(), format);
    let mut follows_quoted = false;
    for token in tokenize(source, false, config) {
        // The parser meets the same error, and reports it.
        let Ok((token, span)) = token else { break };
        let fail = |problem: &str| Err(format!("line {}: {problem}", span.start_line));
        in_tag += 1;
        match token {
            Token::TemplateData(text) => {
                let ends_value = |it: char| it.is_whitespace() || ",]}".contains(it);
                if follows_quoted && !text.is_empty() && !text.starts_with(ends_value) {
                    return fail(OWN_QUOTES);
                }
                if text.contains('\n') {
                    line.clear();
                }
                line.push_str(text.rsplit('\n').next().unwrap_or_default());
            }
            Token::VariableStart if follows_quoted => return fail(OWN_QUOTES),
            Token::VariableStart | Token::BlockStart => (in_tag, chosen) = (0, format),
            Token::VariableEnd if !may_follow(&line, chosen) => return fail(OWN_QUOTES),
            Token::Ident(name) if KEYWORDS.contains(&name) || names.contains(&name) => {
                conditions += usize::from(matches!(name, "if" | "elif"));
                let filter = Format::FILTERS.iter().find(|(filter, _)| *filter == name);
                chosen = filter.map_or(chosen, |(_, format)| *format);
            }
            Token::Ident(name) => {
                let name = &name[..name.floor_char_boundary(40)];
                return fail(&format!(
                    "{name} is not available; the variables and filters are {}",
                    names.join(", ")
                ));
            }
            Token::VariableEnd
            | Token::BlockEnd
            | Token::Str(_)
            | Token::String(_)
            | Token::Pipe
            | Token::Tilde
            | Token::Eq
            | Token::Ne
            | Token::ParenOpen
            | Token::ParenClose => {}
            ref other => return fail(&format!("{other} is not available in a template")),
        }
        follows_quoted = matches!(token, Token::VariableEnd) && chosen == Format::Json;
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

/// Whether a value's quotes would still be read as quotes after this start of a line.
fn may_follow(line: &str, format: Format) -> bool {
    let is_quoted = line.replace("\\\"", "").matches('"').count() % 2 == 1;
    let starts_value = |it: char| it.is_whitespace() || "[{,=".contains(it);
    match format {
        Format::Json => {
            !is_quoted && (line.is_empty() || line.ends_with(starts_value) || line.ends_with("\":"))
        }
        Format::Shell => !is_quoted && line.matches('\'').count().is_multiple_of(2),
        Format::Xml | Format::Line | Format::Raw => true,
    }
}
