//! What every program's command line has besides its own flags.

use std::io::{self, Write};

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

const COMPLETIONS: &str = "completions";

/// Adds `--completions`.
pub(crate) fn with_completions(command: Command) -> Command {
    command.arg(
        Arg::new(COMPLETIONS)
            .long(COMPLETIONS)
            .value_name("SHELL")
            .value_parser(value_parser!(Shell))
            .help_heading(None::<&str>)
            .help("Print a shell's completion script"),
    )
}

/// If `--completions` was given, prints the script for `command` and exits.
pub(crate) fn exit_with_completions(matches: &ArgMatches, command: impl FnOnce() -> Command) {
    let Ok(Some(&shell)) = matches.try_get_one::<Shell>(COMPLETIONS) else {
        return;
    };
    let mut command = with_completions(command());
    let name = command.get_name().to_owned();
    // Through a buffer, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, &name, &mut script);
    // For bash it spells a name with a dash in two ways, and then completes no subcommand's flags.
    let script = String::from_utf8_lossy(&script)
        .replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
    std::process::exit(print(&script).is_err().into());
}

/// Writes a command's result to standard output. A reader that leaves early, such as `head`, is no error.
pub fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Makes `--help` list each flag's other spellings.
pub(crate) fn with_visible_aliases(command: Command) -> Command {
    command
        .mut_subcommands(with_visible_aliases)
        .mut_args(|arg| {
            let aliases = arg.get_all_aliases().unwrap_or_default();
            let aliases: Vec<String> = aliases.into_iter().map(str::to_owned).collect();
            arg.alias(None::<&str>).visible_aliases(aliases)
        })
}
