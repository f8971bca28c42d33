//! Compares keys, which an audit does for every field that a policy reads.

/// `one == other`. That calls the C library, which takes longer than comparing a short key does.
#[inline(always)]
pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> Option<([u8; N], [u8; N])> {
        Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
    }
    one.len() == other.len()
        && match one.len() {
            4..8 => ends::<4>(one) == ends::<4>(other),
            8..=16 => ends::<8>(one) == ends::<8>(other),
            _ => one == other,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_tells_two_keys_apart() {
        for length in 0..20 {
            let key = vec![b'a'; length];
            assert!(is_same(&key, &key) && !is_same(&key, &vec![b'a'; length + 1]));
            for at in 0..length {
                let mut other = key.clone();
                other[at] = b'b';
                assert!(!is_same(&key, &other), "{at} of {length}");
            }
        }
    }
}
