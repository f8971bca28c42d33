//! Finds where JSON values end without parsing them.
//!
//! Most of a list is `managedFields` and `status`, which policies rarely read. serde_json checks
//! each token that it steps over, and this only counts brackets, 64 bytes at a time. Whatever is
//! kept still goes through serde_json.

use wide::u8x16;

/// A list's `items`, and the list with those left out. `None` if the text is cut off or no object.
pub fn split_list(json: &[u8]) -> Option<(Vec<&[u8]>, Vec<u8>)> {
    let (mut items, mut rest) = (Vec::new(), Vec::new());
    let mut cursor = Cursor(json);
    cursor.copy_object(&mut rest, |key, cursor, out| {
        if key != "items" || !cursor.eat(b'[') {
            return cursor.copy_value(out);
        }
        out.extend_from_slice(b"[]");
        cursor.until(b']', |cursor| cursor.value().map(|item| items.push(item)))
    })?;
    cursor.0.trim_ascii().is_empty().then_some((items, rest))
}

/// An object with `null` for each field, and each field of its `metadata`, whose path is not read.
pub fn prune(json: &[u8], is_read: impl Fn(&[&str]) -> bool) -> Option<Vec<u8>> {
    let copy = |path: &[&str], cursor: &mut Cursor, out: &mut Vec<u8>| {
        let is_kept = is_read(path) || path.iter().any(|key| key.contains('\\'));
        let value = cursor.value()?;
        out.extend_from_slice(if is_kept { value } else { b"null" });
        Some(())
    };
    let (mut cursor, mut pruned) = (Cursor(json), Vec::with_capacity(json.len().min(16 << 10)));
    cursor.copy_object(&mut pruned, |key, cursor, out| {
        if key == "metadata" && cursor.0.starts_with(b"{") {
            return cursor.copy_object(out, |inner, cursor, out| copy(&[key, inner], cursor, out));
        }
        copy(&[key], cursor, out)
    })?;
    cursor.0.trim_ascii().is_empty().then_some(pruned)
}

/// The text that has not been read yet.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn eat(&mut self, byte: u8) -> bool {
        let rest = self.0.trim_ascii_start().strip_prefix(&[byte]);
        rest.map(|rest| self.0 = rest.trim_ascii_start()).is_some()
    }

    /// Has `read` take each member of an array or object, up to its closing bracket.
    fn until(&mut self, close: u8, mut read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        let mut is_first = true;
        while !self.eat(close) {
            (std::mem::take(&mut is_first) || self.eat(b',')).then(|| read(self))??;
        }
        Some(())
    }

    /// Copies an object's keys, and leaves each value to `copy`, which gets the key as it is written.
    fn copy_object(
        &mut self,
        out: &mut Vec<u8>,
        mut copy: impl FnMut(&str, &mut Self, &mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        self.eat(b'{').then(|| out.push(b'{'))?;
        self.until(b'}', |cursor| {
            let quoted = cursor.value()?;
            let key = quoted.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
            out.extend_from_slice(quoted);
            cursor.eat(b':').then(|| out.push(b':'))?;
            copy(str::from_utf8(key).ok()?, cursor, out).map(|()| out.push(b','))
        })?;
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        Some(())
    }

    fn copy_value(&mut self, out: &mut Vec<u8>) -> Option<()> {
        self.value().map(|value| out.extend_from_slice(value))
    }

    fn value(&mut self) -> Option<&'a [u8]> {
        let (first, rest) = self.0.split_first()?;
        let length = match first {
            b'{' | b'[' => closing_bracket(rest)? + 2,
            b'"' => closing_quote(rest)? + 2,
            _ => (self.0.iter()).position(|byte| b",]} \t\r\n".contains(byte))?,
        };
        self.0.split_off(..length).filter(|value| !value.is_empty())
    }
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// Each mask has one bit for each byte of a block.
fn closing_bracket(text: &[u8]) -> Option<usize> {
    let (blocks, tail) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..tail.len()].copy_from_slice(tail);
    let (mut depth, mut starts_in_string, mut starts_escaped) = (1_i64, 0_u64, 0_u64);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let [mut quotes, mut backslashes, mut opening, mut closing] = masks(block);
        let mut escaped = std::mem::take(&mut starts_escaped);
        backslashes &= !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            (escaped, starts_escaped) = (escaped | first << 1, first >> 63);
            backslashes &= !(first | first << 1);
        }
        quotes &= !escaped;
        // A byte is in a string if an odd number of quotes stands before it.
        let parity = |mask: u64, shift| mask ^ mask << shift;
        let strings = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, parity) ^ starts_in_string;
        starts_in_string = (strings.cast_signed() >> 63).cast_unsigned();
        // `managedFields` is full of `{}`, which leaves the depth as it is.
        let empty = opening & closing >> 1;
        opening &= !(strings | empty);
        closing &= !(strings | empty << 1);
        let mut brackets = opening | closing;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            depth += (opening >> at & 1).cast_signed() * 2 - 1;
            if depth == 0 {
                return Some(index * 64 + at as usize);
            }
            brackets &= brackets - 1;
        }
    }
    None
}

/// Quotes, backslashes, opening brackets and closing brackets.
#[inline(always)]
fn masks(block: &[u8; 64]) -> [u64; 4] {
    let mut masks = [0; 4];
    for (index, part) in block.as_chunks::<16>().0.iter().enumerate() {
        let bytes = u8x16::from_array(*part);
        // Square and curly brackets differ in this one bit.
        let curly = bytes | u8x16::splat(0x20);
        let wanted = [(bytes, b'"'), (bytes, b'\\'), (curly, b'{'), (curly, b'}')];
        for (mask, (bytes, byte)) in masks.iter_mut().zip(wanted) {
            *mask |= u64::from(bytes.simd_eq(u8x16::splat(byte)).to_bitmask()) << (index * 16);
        }
    }
    masks
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;

    fn text(rng: &mut Rng) -> String {
        let letters = [
            '"', '\\', '\\', '{', '}', '[', ']', ',', ':', 'a', 'é', '\n',
        ];
        String::from_iter((0..rng.usize(..40)).filter_map(|_| rng.choice(letters)))
    }

    fn random(rng: &mut Rng, depth: u32) -> Value {
        let length = rng.usize(..4);
        match rng.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => [json!(null), json!(true), json!(-1.5e3)][length % 3].clone(),
            1 | 2 => text(rng).into(),
            3 | 4 => (0..length).map(|_| random(rng, depth - 1)).collect(),
            _ => (0..length)
                .map(|_| (text(rng), random(rng, depth - 1)))
                .collect(),
        }
    }

    fn parse(json: &[u8]) -> Value {
        serde_json::from_slice(json).unwrap()
    }

    #[test]
    fn a_list_splits_as_serde_json_reads_it_and_never_when_cut_off() {
        for seed in 0..2000 {
            let rng = &mut Rng::with_seed(seed);
            let items = Vec::from_iter((0..rng.usize(..4)).map(|_| random(rng, 4)));
            let mut list = json!({"a": random(rng, 3), "items": items, "z": random(rng, 3)});
            let json = [format!("{list}"), format!("{list:#}")][rng.usize(..2)].clone();
            let (found, rest) = split_list(json.as_bytes()).unwrap();
            assert_eq!(
                Vec::from_iter(found.into_iter().map(parse)),
                items,
                "{seed}"
            );
            list["items"] = json!([]);
            assert_eq!(parse(&rest), list, "{seed}");
            let cut = &json.as_bytes()[..rng.usize(..json.len())];
            assert_eq!(split_list(cut), None, "{seed}");
        }
        for text in [
            "[]",
            "{} {}",
            r#"{"items":[1 2]}"#,
            r#"{"items":[,]}"#,
            "{1:2}",
        ] {
            assert_eq!(split_list(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn pruning_keeps_what_is_read_however_its_key_is_written() {
        let object =
            br#"{"metadata": {"name": "a", "managedFields": [{"f:{": {}}], "n\u0061me": "b"},
            "sp\u0065c": {"managedFields": 1}, "status": {"phase": "}"}}"#;
        let pruned = prune(object, |path| {
            matches!(path, ["metadata", "name"] | ["spec"])
        });
        let metadata = json!({"name": "b", "managedFields": null});
        let expected = json!({"metadata": metadata, "spec": {"managedFields": 1}, "status": null});
        assert_eq!(parse(&pruned.unwrap()), expected);
    }
}
