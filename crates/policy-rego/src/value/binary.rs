//! Strings that are not UTF-8, which Go allows and `base64.decode` can give.
//!
//! Such a string is held as one character for each byte and then a mark. The mark is random, so no
//! input can pass for one. Two of them are equal exactly if their bytes are.

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use regorus::Value;

static MARK: LazyLock<String> =
    LazyLock::new(|| format!("\0{:x}\0", RandomState::new().hash_one(0)));

/// The string that has these bytes.
pub fn from_bytes(bytes: &[u8]) -> Value {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => (String::from_iter(bytes.iter().copied().map(char::from)) + &MARK).into(),
    }
}

#[inline]
pub fn is_binary(text: &str) -> bool {
    text.ends_with('\0') && text.ends_with(&*MARK)
}

#[inline]
pub fn bytes(text: &str) -> Cow<'_, [u8]> {
    match is_binary(text) {
        true => (text[..text.len() - MARK.len()].chars())
            .map(|byte| byte as u8)
            .collect(),
        false => text.as_bytes().into(),
    }
}

/// The characters that Go reads in a string, with U+FFFD for each byte that is not UTF-8.
#[inline]
pub fn lossy(text: &str) -> Cow<'_, str> {
    match is_binary(text) {
        true => go_compat::format::lossy(&bytes(text)).into(),
        false => text.into(),
    }
}
