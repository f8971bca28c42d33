//! The `net.cidr_*` builtins.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, metered_array, string};
use crate::{
    meter::{self, NODE, Stop},
    value::{array, elements, entries, set},
};

pub fn network(value: &Value) -> Outcome<IpNet> {
    // Like Go, and unlike ipnet's own parser, the standard library refuses leading zeros.
    let (address, length) = string(value)?.split_once('/').or_undefined()?;
    let length = Some(length)
        .filter(|length| !length.starts_with('+'))
        .or_undefined()?;
    let (address, length): (IpAddr, u8) = (
        address.parse().or_undefined()?,
        length.parse().or_undefined()?,
    );
    // Go takes a network within `::ffff:0:0/96` for one of IPv4.
    let network = match address.to_canonical() {
        short if short != address && length >= 96 => IpNet::new(short, length - 96),
        _ => IpNet::new(address, length),
    };
    Ok(network.or_undefined()?.trunc())
}

fn address(value: &Value) -> Outcome<IpAddr> {
    Ok(string(value)?
        .parse::<IpAddr>()
        .or_undefined()?
        .to_canonical())
}

fn covers(outer: &Value, inner: &Value) -> Outcome<bool> {
    Ok(network(outer)?.contains(
        &address(inner)
            .map(IpNet::from)
            .or_else(|_| network(inner))?,
    ))
}

pub fn contains(arguments: Arguments<'_>) -> Outcome {
    covers(arguments[0], arguments[1]).map(Value::from)
}

pub fn intersects(arguments: Arguments<'_>) -> Outcome {
    let (a, b) = (network(arguments[0])?, network(arguments[1])?);
    Ok((a.contains(&b) || b.contains(&a)).into())
}

pub fn contains_matches(arguments: Arguments<'_>) -> Outcome {
    /// OPA looks at an element only when it comes to it.
    fn candidates(value: &Value) -> Vec<(Value, Outcome<&Value>)> {
        fn first(item: &Value) -> Outcome<&Value> {
            match item {
                Value::Array(parts) => parts.as_slice().first().or_undefined(),
                _ => string(item).map(|_| item),
            }
        }
        match value {
            Value::String(_) => vec![(value.clone(), Ok(value))],
            _ => entries(value)
                .map(|(key, item)| (key, first(item)))
                .collect(),
        }
    }
    let (mut pairs, inners) = (Vec::new(), candidates(arguments[1]));
    let outers = candidates(arguments[0]);
    meter::spend(outers.len(), inners.len() * 32)?;
    for (outer_key, outer) in outers {
        let outer = outer?;
        for (inner_key, inner) in &inners {
            if covers(outer, (*inner)?)? {
                meter::charge(4 * NODE)?;
                pairs.push(array([outer_key.clone(), inner_key.clone()]));
            }
        }
    }
    Ok(set(pairs))
}

pub fn expand(arguments: Arguments<'_>) -> Outcome {
    let network = network(arguments[0])?;
    let host_bits = u32::from(network.max_prefix_len() - network.prefix_len());
    meter::room_for(1_usize.checked_shl(host_bits).ok_or(Stop::Memory)?, NODE)?;
    let addresses: IpAddrRange = match network {
        IpNet::V4(network) => Ipv4AddrRange::new(network.network(), network.broadcast()).into(),
        IpNet::V6(network) => Ipv6AddrRange::new(network.network(), network.broadcast()).into(),
    };
    let addresses = metered_array(addresses.map(|address| address.to_string().into()))?;
    Ok(set(elements(&addresses).cloned()))
}

pub fn merge(arguments: Arguments<'_>) -> Outcome {
    let parse = |item| match address(item) {
        // A bare IPv4 address stands for the network of its class.
        Ok(IpAddr::V4(address)) => {
            let length = match address.octets()[0] {
                ..128 => 8,
                128..192 => 16,
                _ => 24,
            };
            IpNet::new(address.into(), length).or_undefined()
        }
        _ => network(item),
    };
    let networks = elements(arguments[0])
        .map(parse)
        .collect::<Outcome<Vec<_>>>()?;
    // OPA keeps the host bits of an address that it does not merge, and takes IPv4 for a part of IPv6.
    let keeps_host_bits = |net: &IpNet| {
        let overlaps = |other: &&IpNet| net.contains(*other) || other.contains(net);
        *net != net.trunc() && networks.iter().filter(overlaps).count() == 1
    };
    let ipv4 = IpAddr::from(Ipv4Addr::UNSPECIFIED.to_ipv6_mapped());
    let has_ipv4 = networks.iter().any(|net| net.addr().is_ipv4());
    meter::spend(networks.len(), networks.len())?;
    if networks
        .iter()
        .any(|net| keeps_host_bits(net) || (has_ipv4 && net.contains(&ipv4)))
    {
        return Err(Stop::Unsupported("these networks cannot be merged"));
    }
    Ok(set(IpNet::aggregate(&networks)
        .iter()
        .map(|network| network.to_string().into())))
}
