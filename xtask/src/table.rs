//! Text in aligned columns.

use std::io::IsTerminal;

/// Prints a line in bold, where that can be shown.
pub fn heading(text: &str) {
    if std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        println!("\x1b[1m{text}\x1b[0m");
    } else {
        println!("{text}");
    }
}

/// Prints `rows` under `header`, indented.
pub fn print<const N: usize>(header: [&str; N], rows: &[[String; N]]) {
    let header = header.map(str::to_owned);
    for line in flotilla_text::table([&header].into_iter().chain(rows)).lines() {
        println!("  {line}");
    }
}
