//! Users' text in GitHub's Markdown.
//!
//! Backslashes would not do: GitHub finds mentions and references after it has removed them. It
//! leaves code spans alone, so whatever may mean something goes into one.

use flotilla_text::one_line;

/// After this many characters a text is cut.
const LENGTH: usize = 400;

/// The text as one code span, which must not start a line.
pub fn code(text: &str) -> String {
    let text = one_line(text, LENGTH);
    let longest_run = text.split(|it| it != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or(0) + 1);
    let padding = if text.is_empty() || text.contains('`') {
        " "
    } else {
        ""
    };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// The text with each word that is not plain as [`code`]. It must not start a line either.
pub fn prose(text: &str) -> String {
    let text = one_line(text, LENGTH);
    let words = text.split(' ').map(|word| match is_plain(word) {
        true => word.to_owned(),
        false => code_within_punctuation(word),
    });
    Vec::from_iter(words).join(" ")
}

/// The word as [`code`], without the punctuation that the sentence has put around it.
fn code_within_punctuation(word: &str) -> String {
    let is_closing = |it: char| ",.;:?".contains(it) || (it == ')' && !word.contains('('));
    let start = word.trim_start_matches(|it| it == '(' && !word.contains(')'));
    match start.trim_end_matches(is_closing) {
        "" => code(word),
        middle => {
            let (before, after) = (&word[..word.len() - start.len()], &start[middle.len()..]);
            format!("{before}{}{after}", code(middle))
        }
    }
}

fn is_plain(word: &str) -> bool {
    let is_harmless = |it: char| it.is_alphanumeric() || ",.;'\"?%/-()…".contains(it);
    let is_time =
        |(hour, minute): (&str, &str)| [hour, minute].iter().all(|it| it.parse::<u8>().is_ok());
    if word.split_once(':').is_some_and(is_time) {
        return true;
    }
    let lower = word.to_ascii_lowercase();
    word.strip_suffix(':')
        .unwrap_or(word)
        .chars()
        .all(is_harmless)
        && !lower.contains("www.")
        && !lower.contains("gh-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_markdown_would_read_goes_into_a_code_span() {
        let cases = [
            (
                "no owner (yet): add one by 09:30",
                "no owner (yet): add one by 09:30",
            ),
            ("Rendered: a_b, c_d.", "Rendered: `a_b`, `c_d`."),
            ("f.yaml:7: no f(a_b); ::", "`f.yaml:7`: no `f(a_b)`; `::`"),
            ("(a_b or c_d), www.", "(`a_b` or `c_d`), `www`."),
            ("image web:latest", "image `web:latest`"),
            (
                "@all #1 GH-1 :x: www.a.b",
                "`@all` `#1` `GH-1` `:x`: `www.a.b`",
            ),
            ("<b>\n# [a](b)", "`<b>` `#` `[a](b)`"),
            ("`a`` b", "``` `a`` ``` b"),
        ];
        for (text, expected) in cases {
            assert_eq!(prose(text), expected);
        }
    }
}
