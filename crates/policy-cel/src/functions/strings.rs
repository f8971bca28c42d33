//! CEL's string functions and its strings extension, version 2. Positions count code points.

use go_compat::format::escape_letter;

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind::{self, *};
use crate::overload::{Overload, global, method};
use crate::text::shown;
use crate::value::Value;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("size", &[Str], Int, |_, a| Ok(a[0].str()?.chars().count().into())),
    method("size", &[Str], Int, |_, a| Ok(a[0].str()?.chars().count().into())),
    global("size", &[Bytes], Int, |_, a| Ok(a[0].bytes()?.len().into())),
    method("size", &[Bytes], Int, |_, a| Ok(a[0].bytes()?.len().into())),
    method("contains", &[Str, Str], Bool, |_, a| Ok(a[0].str()?.contains(a[1].str()?).into())),
    method("startsWith", &[Str, Str], Bool, |_, a| Ok(a[0].str()?.starts_with(a[1].str()?).into())),
    method("endsWith", &[Str, Str], Bool, |_, a| Ok(a[0].str()?.ends_with(a[1].str()?).into())),
    method("trim", &[Str], Str, |_, a| Ok(a[0].str()?.trim().into())),
    method("lowerAscii", &[Str], Str, |b, a| b.edited(a[0].str()?, str::make_ascii_lowercase)),
    method("upperAscii", &[Str], Str, |b, a| b.edited(a[0].str()?, str::make_ascii_uppercase)),
    method("charAt", &[Str, Int], Str, char_at),
    method("substring", &[Str, Int], Str, substring),
    method("substring", &[Str, Int, Int], Str, substring),
    method("indexOf", &[Str, Str], Int, |_, a| search(a, false)),
    method("indexOf", &[Str, Str, Int], Int, |_, a| search(a, false)),
    method("lastIndexOf", &[Str, Str], Int, |_, a| search(a, true)),
    method("lastIndexOf", &[Str, Str, Int], Int, |_, a| search(a, true)),
    method("replace", &[Str, Str, Str], Str, replace),
    method("replace", &[Str, Str, Str, Int], Str, replace),
    method("split", &[Str, Str], List, split),
    method("split", &[Str, Str, Int], List, split),
    method("join", &[List], Str, join),
    method("join", &[List, Str], Str, join),
    global("strings.quote", &[Str], Str, quote),
];

/// An optional count, of which a negative one means no limit.
pub(super) fn limit(arg: Option<&Value>) -> usize {
    match arg {
        Some(Value::Int(count)) => usize::try_from(*count).unwrap_or(usize::MAX),
        _ => usize::MAX,
    }
}

fn out_of_range(index: i64) -> Fault {
    Fault::new(format!("index out of range: {index}"))
}

/// Where a code point starts, or the end for the position just after the last.
fn byte_offset(text: &str, index: i64) -> Result<usize> {
    let mut starts = text.char_indices().map(|c| c.0).chain([text.len()]);
    let start = usize::try_from(index).ok().and_then(|n| starts.nth(n));
    start.ok_or_else(|| out_of_range(index))
}

fn char_at<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let text = args[0].str()?;
    let rest = &text[byte_offset(text, args[1].int()?)?..];
    Ok(rest[..rest.chars().next().map_or(0, char::len_utf8)].into())
}

fn substring<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let (text, start) = (args[0].str()?, args[1].int()?);
    let Some(end) = args.get(2).map(|end| end.int()).transpose()? else {
        return Ok(text[byte_offset(text, start)?..].into());
    };
    if start > end {
        let cause = format!("invalid substring range. start: {start}, end: {end}");
        return Err(Fault::new(cause));
    }
    Ok(text[byte_offset(text, start)?..byte_offset(text, end)?].into())
}

fn search<'a>(args: &[Value<'a>], backwards: bool) -> Result<Value<'a>> {
    let (text, needle) = (args[0].str()?, args[1].str()?);
    let from = args.get(2).map(|from| from.int()).transpose()?;
    let start = match from {
        Some(from) if needle.is_empty() => return Ok(Value::Int(from)),
        Some(from @ ..0) => return Err(out_of_range(from)),
        Some(from) => match text.char_indices().nth(from as usize) {
            Some((start, _)) => start,
            None => return Ok(Value::Int(-1)),
        },
        None if backwards => text.len(),
        None => 0,
    };
    let found = if backwards {
        text[..text.floor_char_boundary(start + needle.len())].rfind(needle)
    } else {
        text[start..].find(needle).map(|found| start + found)
    };
    Ok(found.map_or(Value::Int(-1), |found| text[..found].chars().count().into()))
}

fn replace<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let (text, old, new) = (args[0].str()?, args[1].str()?, args[2].str()?);
    let count = text.matches(old).take(limit(args.get(3))).count();
    if count == 0 {
        return Ok(args[0]);
    }
    budget.fits(count.saturating_mul(new.len()))?;
    budget.work(count)?;
    budget.string(&text.replacen(old, new, count))
}

fn split<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let (text, separator, most) = (args[0].str()?, args[1].str()?, limit(args.get(2)));
    // A search for one character needs no preparation.
    if let Ok(separator) = separator.parse::<char>() {
        let parts = text.splitn(most, separator).map(Value::Str);
        return Ok(Value::List(budget.slice(parts.clone().count(), parts)?));
    }
    if !separator.is_empty() {
        let parts = text.splitn(most, separator).map(Value::Str);
        return Ok(Value::List(budget.slice(parts.clone().count(), parts)?));
    }
    let count = text.chars().count().min(most);
    let parts = text.char_indices().enumerate().map(|(index, (start, c))| {
        let last = index + 1 == count;
        Value::Str(
            &text[start..if last {
                text.len()
            } else {
                start + c.len_utf8()
            }],
        )
    });
    Ok(Value::List(budget.slice(count, parts)?))
}

fn join<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let list = args[0].list()?;
    let separator = args.get(1).map_or(Ok(""), |separator| separator.str())?;
    budget.work(list.len())?;
    match list.iter().position(|item| item.kind() != Str) {
        None => {}
        // Kubernetes judges the type of a list by its first element.
        Some(0) => {
            let kinds = Kind::list(args.iter().map(|arg| arg.kind()));
            return Err(Fault::new(format!("no such overload: join({kinds})")));
        }
        Some(index) => {
            let item = shown(list.get(index).unwrap_or(Value::Null));
            return Err(Fault::new(format!("join: invalid input: {item}")));
        }
    }
    let texts = list.iter().filter_map(|item| item.str().ok());
    budget.concat(texts.flat_map(|text| [separator, text]).skip(1))
}

fn quote<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let text = args[0].str()?;
    budget.fits(text.len())?;
    let mut quoted = String::from('"');
    for c in text.chars() {
        match escape_letter(c) {
            Some(letter) => quoted.extend(['\\', letter]),
            None if matches!(c, '\\' | '"') => quoted.extend(['\\', c]),
            None => quoted.push(c),
        }
    }
    quoted.push('"');
    budget.string(&quoted)
}
