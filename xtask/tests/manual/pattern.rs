//! Compares a command's output with what a page shows for it.

const ELLIPSIS: &str = "...";

/// Within a shown line, `...` stands for any text. A line of only `...` stands for any lines.
/// Blanks at the end of a line and empty lines at the end of the output do not count.
pub fn output_matches(shown: &str, printed: &str) -> bool {
    fn lines(text: &str) -> Vec<&str> {
        text.trim_end().lines().map(str::trim_end).collect()
    }
    lines_match(&lines(shown), &lines(printed))
}

fn lines_match(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([], []) => true,
        ([ELLIPSIS, rest @ ..], _) => {
            (0..=printed.len()).any(|skipped| lines_match(rest, &printed[skipped..]))
        }
        ([pattern, shown @ ..], [line, printed @ ..]) => {
            line_matches(pattern, line) && lines_match(shown, printed)
        }
        _ => false,
    }
}

fn line_matches(pattern: &str, line: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once(ELLIPSIS) else {
        return pattern == line;
    };
    line.strip_prefix(start).is_some_and(|line| {
        (0..=line.len())
            .filter_map(|skipped| line.get(skipped..))
            .any(|rest| line_matches(pattern, rest))
    })
}

#[test]
fn only_an_ellipsis_stands_for_other_text() {
    for (shown, printed, expected) in [
        ("", "", true),
        ("", "error\n", false),
        ("a\n", "", false),
        ("a\nb\n", "a  \nb\n\n", true),
        ("a\nb\n", "b\na\n", false),
        ("a\n", "a\nb\n", false),
        ("a b\n", "a  b\n", false),
        ("a.c\n", "abc\n", false),
        ("a...c\n", "ac\n", true),
        ("a...c\n", "aéc c\n", true),
        ("a...c\n", "abcd\n", false),
        ("a...c\n", "a\nc\n", false),
        ("...b...d\n", "abcd\n", true),
        ("a\n...\nd\n", "a\nd\n", true),
        ("a\n...\nd\n", "a\nd\nc\nd\n", true),
        ("a\n...\nd\n", "a\nb\nc\n", false),
    ] {
        let matches = output_matches(shown, printed);
        assert_eq!(matches, expected, "{shown:?} against {printed:?}");
    }
}
