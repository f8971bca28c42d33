//! Hashes, HMACs and JSON Web Tokens.

use hmac::{
    KeyInit, Mac, SimpleHmac,
    digest::{Digest, block_api::BlockSizeUser},
};
use regorus::Value;

use super::{
    calls::{Arguments, OrUndefined, Outcome, bytes, string},
    encoding::{self, hex},
};
use crate::{
    meter::Stop,
    value::{array, binary},
};

fn mac<D: Digest + BlockSizeUser>(message: &[u8], key: &Value) -> Outcome<SimpleHmac<D>> {
    let mac = SimpleHmac::<D>::new_from_slice(&bytes(key)?);
    Ok(mac.or_undefined()?.chain_update(message))
}

pub fn hash<D: Digest>(arguments: Arguments<'_>) -> Outcome {
    Ok(hex(&D::digest(bytes(arguments[0])?)))
}

pub fn hmac<D: Digest + BlockSizeUser>(arguments: Arguments<'_>) -> Outcome {
    let mac = mac::<D>(&bytes(arguments[0])?, arguments[1])?;
    Ok(hex(&mac.finalize().into_bytes()))
}

/// The header, payload and signature, still encoded.
fn sections(token: &str) -> Outcome<[&str; 3]> {
    token
        .splitn(4, '.')
        .collect::<Vec<_>>()
        .try_into()
        .or_undefined()
}

pub fn jwt_decode(arguments: Arguments<'_>) -> Outcome {
    let decode = |section| Ok(binary::from_bytes(&encoding::base64url_bytes(section)?));
    let object = |text: &Value| match encoding::json_unmarshal(&[text])? {
        object @ Value::Object(_) => Ok(object),
        _ => Err(Stop::Undefined),
    };
    let [header, payload, signature] = sections(string(arguments[0])?)?;
    let (header, payload) = (object(&decode(header)?)?, decode(payload)?);
    if header["enc"] != Value::Undefined {
        return Err(Stop::Undefined);
    }
    if header["cty"] == Value::from("JWT") {
        return jwt_decode(&[&string(&payload)?.trim_matches('"').into()]);
    }
    Ok(array([
        header,
        object(&payload)?,
        hex(&encoding::base64url_bytes(signature)?),
    ]))
}

pub fn jwt_verify<D: Digest + BlockSizeUser>(arguments: Arguments<'_>) -> Outcome {
    let [header, payload, signature] = sections(string(arguments[0])?)?;
    let mac = mac::<D>(format!("{header}.{payload}").as_bytes(), arguments[1])?;
    Ok(mac
        .verify_slice(&encoding::base64url_bytes(signature)?)
        .is_ok()
        .into())
}
