//! Lets a clap command read the arguments of a Go program's manifest.

use std::{any::TypeId, ffi::OsString};

use clap::{Arg, ArgAction, ArgMatches, Command, Parser};

use crate::cli;

/// Parses the process's arguments, in Go's flag syntax as well as clap's, or exits with a message.
///
/// A long flag takes one dash or two, and the last of a repeated single-valued flag wins. Every
/// `bool` field takes `--flag`, `--flag=true` and `--flag=false`, so `default_value_t = true`
/// declares a switch that is on by default.
///
/// It adds the flag `--completions SHELL`, which prints a script and exits.
pub fn parse<P: Parser>() -> P {
    let command = cli::with_completions(cli::with_visible_aliases(P::command()));
    let look = |matches: &ArgMatches| cli::exit_with_completions(matches, P::command);
    parse_command(command, std::env::args_os(), look).unwrap_or_else(|error| error.exit())
}

/// Like [`parse`], on the given arguments and without `--completions`. The first is the program's name.
pub fn try_parse_from<P: Parser>(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
) -> Result<P, clap::Error> {
    parse_command(P::command(), arguments.into_iter().map(Into::into), |_| ())
}

fn parse_command<P: Parser>(
    command: Command,
    arguments: impl Iterator<Item = OsString>,
    look: impl FnOnce(&ArgMatches),
) -> Result<P, clap::Error> {
    let mut command = with_go_booleans(command);
    // Building copies global flags into subcommands and settles which flags take values.
    let mut built = command.clone();
    built.build();
    let mut matches = command.try_get_matches_from_mut(respell(&built, arguments))?;
    look(&matches);
    P::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut command))
}

fn with_go_booleans(command: Command) -> Command {
    command
        .args_override_self(true)
        .mut_subcommands(with_go_booleans)
        .mut_args(|arg| {
            let switch = matches!(arg.get_action(), ArgAction::SetTrue);
            let boolean = matches!(arg.get_action(), ArgAction::Set)
                && arg.get_value_parser().type_id() == TypeId::of::<bool>();
            if arg.is_positional() || !(switch || boolean) {
                return arg;
            }
            let arg = if switch && arg.get_default_values().is_empty() {
                arg.default_value("false").hide_default_value(true)
            } else {
                arg
            };
            arg.action(ArgAction::Set)
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .value_name("BOOL")
                .value_parser(go_boolean)
        })
}

fn go_boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// Gives long flags their second dash, and leaves values as they are.
fn respell(mut command: &Command, mut arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut respelled: Vec<OsString> = arguments.next().into_iter().collect();
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy().into_owned();
        if text == "--" {
            respelled.push(argument);
            break;
        }
        let Some(flag) = text.strip_prefix('-').filter(|flag| !flag.is_empty()) else {
            command = command.find_subcommand(&text).unwrap_or(command);
            respelled.push(argument);
            continue;
        };
        let name = flag.strip_prefix('-').unwrap_or(flag);
        let (name, has_value) = name
            .split_once('=')
            .map_or((name, false), |(name, _)| (name, true));
        let long = find_long(command, name);
        let starts_short = command
            .get_arguments()
            .filter_map(Arg::get_short)
            .any(|short| name.starts_with(short));
        let mut spelled = OsString::new();
        // An unknown word gets the dash too, so that the error names it and not its first letter.
        if !flag.starts_with('-')
            && (long.is_some()
                || (!starts_short && name.starts_with(char::is_alphabetic) && name.len() > 1))
        {
            spelled.push("-");
        }
        spelled.push(argument);
        // In Go the next argument is the value even if it starts with a dash.
        if !has_value
            && long
                .and_then(Arg::get_num_args)
                .is_some_and(|count| count == 1.into())
            && let Some(value) = arguments.next()
        {
            spelled.push("=");
            spelled.push(value);
        }
        respelled.push(spelled);
    }
    respelled.extend(arguments);
    respelled
}

fn find_long<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|arg| {
        arg.get_long() == Some(name)
            || arg
                .get_all_aliases()
                .is_some_and(|aliases| aliases.contains(&name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, Parser)]
    struct Cli {
        #[arg(long, alias = "old-name")]
        name: Option<String>,
        #[arg(long, global = true)]
        fast: bool,
        #[arg(long, default_value_t = true)]
        elect: bool,
        #[command(subcommand)]
        command: Option<Sub>,
    }

    #[derive(Debug, PartialEq, clap::Subcommand)]
    enum Sub {
        Check {
            #[arg(short, long, num_args = 1..)]
            file: Vec<String>,
            #[arg(short, long)]
            quiet: bool,
            rest: Vec<String>,
        },
    }

    fn read(line: &str) -> Result<Cli, clap::Error> {
        try_parse_from(["program"].into_iter().chain(line.split_whitespace()))
    }

    #[test]
    fn go_and_gnu_spellings_mean_the_same() {
        let plain = || Cli {
            elect: true,
            ..Cli::default()
        };
        let named = |name: &str| Cli {
            name: Some(name.into()),
            ..plain()
        };
        let check = |file: &[&str], quiet, rest: &[&str]| {
            let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
            Cli {
                command: Some(Sub::Check {
                    file: owned(file),
                    quiet,
                    rest: owned(rest),
                }),
                ..plain()
            }
        };
        let cases = [
            ("", plain()),
            ("-name a", named("a")),
            ("-name=a=b", named("a=b")),
            ("--name a -old-name b", named("b")),
            ("-name -fast", named("-fast")),
            ("-name check", named("check")),
            (
                "-fast",
                Cli {
                    fast: true,
                    ..plain()
                },
            ),
            (
                "--fast=T",
                Cli {
                    fast: true,
                    ..plain()
                },
            ),
            ("-fast -fast=false", plain()),
            ("-elect", plain()),
            ("-elect=false", Cli::default()),
            ("check -f a - -q", check(&["a", "-"], true, &[])),
            ("check -fa", check(&["a"], false, &[])),
            ("check -qf a", check(&["a"], true, &[])),
            ("check -file a b", check(&["a", "b"], false, &[])),
            ("check -quiet true", check(&[], true, &["true"])),
            ("check -- -quiet", check(&[], false, &["-quiet"])),
            (
                "-fast check",
                Cli {
                    fast: true,
                    ..check(&[], false, &[])
                },
            ),
            (
                "check -fast",
                Cli {
                    fast: true,
                    ..check(&[], false, &[])
                },
            ),
        ];
        for (line, expected) in cases {
            assert_eq!(
                read(line).map_err(|error| error.to_string()),
                Ok(expected),
                "{line}"
            );
        }
    }

    #[test]
    fn a_mistake_names_the_flag() {
        for (line, expected) in [
            ("-nome=a", "'--nome'"),
            ("-fast=maybe", "--fast"),
            ("-name", "--name"),
        ] {
            let message = read(line).unwrap_err().to_string();
            assert!(message.contains(expected), "{line}: {message}");
        }
    }
}
