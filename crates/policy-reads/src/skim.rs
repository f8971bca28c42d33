//! Finds where JSON values end without parsing them.
//!
//! Most of a list is `managedFields` and `status`, which policies rarely read. serde_json checks
//! each token that it steps over, and this only counts brackets, 64 bytes at a time.

use std::borrow::Cow;

use wide::{i8x16, u8x16};

/// A list's `items`, and the list with those left out. `None` if the text is cut off or no object.
pub fn split_list(json: &[u8]) -> Option<(Vec<&[u8]>, Vec<u8>)> {
    let (mut cursor, mut items, mut rest, mut copied) = (Cursor(json), Vec::new(), Vec::new(), 0);
    cursor.fields(|key, cursor| {
        if key != b"items" || cursor.peek()? != b'[' {
            return cursor.value().map(drop);
        }
        rest.extend_from_slice(&json[copied..json.len() - cursor.0.len()]);
        rest.extend_from_slice(b"[]");
        cursor.items(|cursor| cursor.value().map(|item| items.push(item)))?;
        copied = json.len() - cursor.0.len();
        Some(())
    })?;
    rest.extend_from_slice(&json[copied..]);
    cursor.peek().is_none().then_some((items, rest))
}

/// The text that has not been read yet. Each method gives `None` where that is not as it expects.
pub(crate) struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    pub fn new(json: &'a [u8]) -> Self {
        Self(json)
    }

    /// Steps over white space, and gives the byte after it.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.0.split_first()? {
                (b' ' | b'\t' | b'\r' | b'\n', rest) => self.0 = rest,
                (first, _) => return Some(*first),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.0 = &self.0[1..])
    }

    /// Has `read` take each item of an array.
    #[inline]
    pub fn items(&mut self, read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.members(*b"[]", read)
    }

    /// Has `read` take the value of each key of an object.
    #[inline]
    pub fn fields(&mut self, mut read: impl FnMut(&[u8], &mut Self) -> Option<()>) -> Option<()> {
        self.members(*b"{}", |cursor| {
            let key = cursor.string()?;
            cursor.eat(b':')?;
            read(&key, cursor)
        })
    }

    #[inline]
    fn members(
        &mut self,
        [open, close]: [u8; 2],
        mut read: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.eat(open)?;
        let mut has_more = self.peek()? != close;
        while has_more {
            read(self)?;
            has_more = self.eat(b',').is_some();
        }
        self.eat(close)
    }

    /// The text that `read` takes.
    #[inline]
    pub fn text_of(&mut self, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a [u8]> {
        self.peek()?;
        let start = self.0;
        read(self).map(|()| &start[..start.len() - self.0.len()])
    }

    /// The contents of a string, in valid UTF-8.
    #[inline]
    pub fn string(&mut self) -> Option<Cow<'a, [u8]>> {
        let contents = (self.peek()? == b'"').then(|| &self.0[1..])?;
        let Some(length) = plain_length(contents) else {
            return self.unusual_string().map(Cow::Owned);
        };
        self.0 = &contents[length + 1..];
        Some(contents[..length].into())
    }

    #[cold]
    fn unusual_string(&mut self) -> Option<Vec<u8>> {
        let text = serde_json::from_slice::<String>(self.value()?);
        text.ok().map(String::into_bytes)
    }

    /// The text of a value, which is not checked.
    pub fn value(&mut self) -> Option<&'a [u8]> {
        let (first, rest) = (self.peek()?, &self.0[1..]);
        let length = match first {
            b'{' | b'[' => closing_bracket(rest)? + 2,
            b'"' => plain_length(rest).or_else(|| closing_quote(rest))? + 2,
            _ => (self.0.iter()).position(|byte| matches!(byte, b',' | b']' | b'}' | ..=b' '))?,
        };
        self.0.split_off(..length).filter(|value| !value.is_empty())
    }
}

/// Where a string ends, if it is ASCII without escapes, and 16 bytes can be read up to there.
#[inline]
fn plain_length(text: &[u8]) -> Option<usize> {
    for (index, block) in text.as_chunks::<16>().0.iter().enumerate() {
        let bytes = i8x16::from_array(block.map(u8::cast_signed));
        let [quote, backslash, space] = b"\"\\ ".map(|byte| i8x16::splat(byte.cast_signed()));
        // With a sign, the bytes beyond ASCII are below the space too.
        let stops = bytes.simd_eq(quote) | bytes.simd_eq(backslash) | bytes.simd_lt(space);
        let stops = stops.to_bitmask();
        if stops != 0 {
            let at = stops.trailing_zeros() as usize;
            return (block[at] == b'"').then_some(index * 16 + at);
        }
    }
    None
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
}
