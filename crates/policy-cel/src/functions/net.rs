//! Kubernetes' IP address and CIDR libraries.

use std::net::{IpAddr, Ipv4Addr};

use go_compat::format::quote;
use ipnet::IpNet;

use crate::fault::{Fault, Result};
use crate::kind::Kind::{self, Bool, Int, Ip, Str};
use crate::overload::{Overload, global, method};
use crate::value::Value;

const CIDR: Kind = Kind::Cidr;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("ip", &[Str], Ip, |b, a| Ok(Value::Ip(b.keep(parse_ip(a[0].str()?)?)?))),
    global("isIP", &[Str], Bool, |_, a| Ok(parse_ip(a[0].str()?).is_ok().into())),
    global("ip.isCanonical", &[Str], Bool, |_, a| {
        Ok((parse_ip(a[0].str()?)?.to_string() == a[0].str()?).into())
    }),
    global("string", &[Ip], Str, |b, a| b.string(&a[0].ip()?.to_string())),
    method("family", &[Ip], Int, |_, a| Ok(Value::Int(if a[0].ip()?.is_ipv4() { 4 } else { 6 }))),
    method("isUnspecified", &[Ip], Bool, |_, a| Ok(a[0].ip()?.is_unspecified().into())),
    method("isLoopback", &[Ip], Bool, |_, a| Ok(a[0].ip()?.is_loopback().into())),
    method("isLinkLocalUnicast", &[Ip], Bool, |_, a| Ok(is_link_local(a[0].ip()?).into())),
    method("isLinkLocalMulticast", &[Ip], Bool, |_, a| Ok(Value::Bool(match a[0].ip()? {
        IpAddr::V4(v4) => v4.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(v6) => v6.segments()[0] & 0xff0f == 0xff02,
    }))),
    method("isGlobalUnicast", &[Ip], Bool, |_, a| {
        let ip = a[0].ip()?;
        let local = ip.is_unspecified() || ip.is_loopback() || is_link_local(ip);
        Ok((!local && !ip.is_multicast() && *ip != Ipv4Addr::BROADCAST).into())
    }),

    global("cidr", &[Str], CIDR, |b, a| Ok(Value::Cidr(b.keep(parse_cidr(a[0].str()?)?)?))),
    global("isCIDR", &[Str], Bool, |_, a| Ok(parse_cidr(a[0].str()?).is_ok().into())),
    global("string", &[CIDR], Str, |b, a| b.string(&a[0].cidr()?.to_string())),
    method("ip", &[CIDR], Ip, |b, a| Ok(Value::Ip(b.keep(a[0].cidr()?.addr())?))),
    method("prefixLength", &[CIDR], Int, |_, a| Ok(Value::Int(a[0].cidr()?.prefix_len().into()))),
    method("masked", &[CIDR], CIDR, |b, a| Ok(Value::Cidr(b.keep(a[0].cidr()?.trunc())?))),
    method("containsIP", &[CIDR, Ip], Bool, |_, a| Ok(a[0].cidr()?.contains(a[1].ip()?).into())),
    method("containsIP", &[CIDR, Str], Bool, |_, a| {
        Ok(a[0].cidr()?.contains(&parse_ip(a[1].str()?)?).into())
    }),
    method("containsCIDR", &[CIDR, CIDR], Bool, |_, a| Ok(a[0].cidr()?.contains(a[1].cidr()?).into())),
    method("containsCIDR", &[CIDR, Str], Bool, |_, a| {
        Ok(a[0].cidr()?.contains(&parse_cidr(a[1].str()?)?).into())
    }),
];

fn is_link_local(ip: &IpAddr) -> bool {
    match ip {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    }
}

fn parse_ip(text: &str) -> Result<IpAddr> {
    match text.parse() {
        Ok(IpAddr::V6(v6)) if v6.to_ipv4_mapped().is_some() => {
            let text = quote(text);
            Err(Fault::new(format!(
                "IPv4-mapped IPv6 address {text} is not allowed"
            )))
        }
        Ok(ip) => Ok(ip),
        Err(cause) => Err(Fault::new(format!(
            "IP Address {} parse error during conversion from string: {cause}",
            quote(text)
        ))),
    }
}

/// The bits after the prefix are kept.
fn parse_cidr(text: &str) -> Result<IpNet> {
    let parsed = text.rsplit_once('/').and_then(|(address, length)| {
        let plain = length == "0" || !length.starts_with(['0', '+']);
        let network = IpNet::new(parse_ip(address).ok()?, length.parse().ok()?);
        network.ok().filter(|_| plain)
    });
    parsed.ok_or_else(|| {
        Fault::new(format!(
            "network address parse error during conversion from string: {} is not a CIDR",
            quote(text)
        ))
    })
}
