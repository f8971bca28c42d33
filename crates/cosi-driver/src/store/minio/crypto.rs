//! New keys, and the encryption that MinIO's admin API demands for them.

use std::num::NonZeroU32;

use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    error::Unspecified,
    pbkdf2::{self, PBKDF2_HMAC_SHA256},
    rand::{SecureRandom, SystemRandom},
};
use tonic::Status;

/// Of MinIO's three schemes, this is the one without Argon2: PBKDF2 and AES-GCM.
const SCHEME: u8 = 2;
const ROUNDS: NonZeroU32 = NonZeroU32::new(8192).unwrap();
const LAST_FRAGMENT: u8 = 0x80;

fn broken(_: Unspecified) -> Status {
    Status::internal("cannot get random bytes, or encrypt with them")
}

/// Five random bits for each character.
pub fn random_text(length: usize) -> Result<String, Status> {
    const ALPHABET: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    let mut bytes = vec![0; length];
    SystemRandom::new().fill(&mut bytes).map_err(broken)?;
    let character = |byte: &u8| char::from(ALPHABET[usize::from(byte % 32)]);
    Ok(bytes.iter().map(character).collect())
}

/// Returns the salt, the scheme, the nonce and the sealed message. MinIO reads a stream in
/// fragments of 16 KiB, and our messages fit into one.
pub fn encrypt(password: &str, mut message: Vec<u8>) -> Result<Vec<u8>, Status> {
    let (mut salt, mut nonce, mut key) = ([0; 32], [0; 8], [0; 32]);
    SystemRandom::new().fill(&mut salt).map_err(broken)?;
    SystemRandom::new().fill(&mut nonce).map_err(broken)?;
    let password = password.as_bytes();
    pbkdf2::derive(PBKDF2_HMAC_SHA256, ROUNDS, &salt, password, &mut key);
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).map_err(broken)?);
    let seal = |fragment: u32, associated: &[u8], text: &mut Vec<u8>| {
        let nonce = [&nonce[..], &fragment.to_le_bytes()].concat();
        let nonce = Nonce::try_assume_unique_for_key(&nonce)?;
        key.seal_in_place_append_tag(nonce, Aad::from(associated), text)
    };
    // Fragment 0 is empty and is not sent. Its tag is associated data of the others.
    let mut tag = Vec::new();
    seal(0, &[], &mut tag).map_err(broken)?;
    seal(1, &[&[LAST_FRAGMENT], &tag[..]].concat(), &mut message).map_err(broken)?;
    Ok([&salt[..], &[SCHEME], &nonce, &message].concat())
}
