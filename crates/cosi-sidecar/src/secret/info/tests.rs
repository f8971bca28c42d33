use serde_json::{from_value, json};

use super::*;

#[test]
fn expiries_are_utc_in_whole_seconds() {
    for (text, is_time) in [
        ("2030-01-02 15:04:05.123 +0000 UTC", true),
        ("2030-01-02 15:04:05 +0000 UTC", true),
        ("2030-01-02 16:04:05.9 +0100 CET m=+0.1", true),
        ("2030-01-02T10:04:05.5-05:00", true),
        ("2030-01-02 15:04:05", false),
        ("2030-13-02 15:04:05 +0000 UTC", false),
        ("   ", false),
    ] {
        assert_eq!(
            parse_expiry(text).as_deref(),
            is_time.then_some("2030-01-02T15:04:05Z"),
            "{text}"
        );
    }
}

#[test]
fn the_entry_for_the_protocol_is_picked_or_else_the_only_one() {
    let (s3, azure) = (
        json!({"accessKeyId": "a", "accessSecretKey": "b"}),
        json!({"accessToken": "t"}),
    );
    let cases = [
        (json!({"s3": s3}), "", "Key", Some("s3")),
        (json!({"s3": s3, "azure": azure}), "S3", "Key", Some("s3")),
        (
            json!({"s3": s3, "azure": azure}),
            "Azure",
            "Key",
            Some("azure"),
        ),
        (json!({"s3": s3, "azure": azure}), "", "Key", None),
        (json!({"gcs": s3}), "GCP", "Key", None),
        (json!({}), "S3", "Key", None),
        (json!({"s3": {"accessKeyID": "a"}}), "S3", "Key", None),
        (json!({"s3": {"endpoint": "e"}}), "S3", "iam", Some("s3")),
    ];
    for (credentials, protocol, authentication, expected) in cases {
        let grant = Grant {
            account: "a".into(),
            credentials: from_value(credentials.clone()).unwrap(),
        };
        let picked = Spec::from_grant(&grant, protocol, authentication).ok();
        let picked = picked.map(|(spec, _)| {
            if spec.secret_s3.is_some() {
                "s3"
            } else {
                "azure"
            }
        });
        assert_eq!(picked, expected, "{credentials} for {protocol}");
    }
}

#[test]
fn the_bucket_name_is_the_id_only_where_that_is_a_name() {
    for (id, imported, chosen, expected) in [
        ("object", false, "", "object"),
        ("tenant-object", false, "", "tenant-object"),
        ("1234567", false, "", "object"),
        ("region/object", false, "", "object"),
        ("legacy", true, "", "legacy"),
        ("region/legacy", true, "", "object"),
        ("region/legacy", true, "legacy", "legacy"),
    ] {
        let bucket = from_value(json!({
            "metadata": {"name": "object", "annotations": {BUCKET_NAME: chosen}},
            "spec": {"existingBucketID": if imported { id } else { "" }},
            "status": {"bucketID": id},
        }));
        assert_eq!(bucket_name(&bucket.unwrap()), expected, "{id}");
    }
}

#[test]
fn a_damaged_expiry_is_dropped_or_becomes_rfc_3339() {
    let samples = [
        "2030-01-02 15:04:05.123 +0000 UTC",
        "9999-12-30T10:04:05.5-05:00",
        "0000-01-01T00:00:00+01:00",
        "-002030-01-02T15:04:05Z[UTC]",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut text: Vec<char> = random.choice(samples).unwrap().chars().collect();
        let at = random.usize(..text.len());
        text.splice(
            at..at + random.usize(..2),
            random.choice(['0', '9', '-', '+', ':', ' ', 'Z', 'é']),
        );
        let text = String::from_iter(text);
        if let Some(expiry) = parse_expiry(&text) {
            let shape = expiry.replace(|c: char| c.is_ascii_digit(), "0");
            assert_eq!(shape, "0000-00-00T00:00:00Z", "{text} became {expiry}");
            accepted += 1;
        }
    }
    assert!(accepted > 100);
}

#[test]
fn any_grant_is_refused_or_gives_the_drivers_own_key_in_a_readable_document() {
    let protocols = ["s3", "S3", "azure", "gcs", ""];
    let names = [
        "accessKeyID",
        "ACCESSKEYID",
        "accessSecretKey",
        "accessToken",
        "expiryTs",
        "endpoint",
        "region",
        "é",
    ];
    let values = ["", "key", "\"}\\", "\0\n", "😀", "2030-01-02T15:04:05Z"];
    let mut random = fastrand::Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut grant = Grant {
            account: "a".into(),
            credentials: Default::default(),
        };
        for _ in 0..random.usize(..20) {
            let [protocol, name, value] = [&protocols[..], &names, &values]
                .map(|all| all[random.usize(..all.len())].to_owned());
            grant
                .credentials
                .entry(protocol)
                .or_default()
                .insert(name, value);
        }
        let Ok((spec, _)) = Spec::from_grant(&grant, random.choice(protocols).unwrap(), "Key")
        else {
            continue;
        };
        let (protocol, name, key) = match (&spec.secret_s3, &spec.secret_azure) {
            (Some(s3), None) => ("s3", "accessSecretKey", &s3.access_secret_key),
            (None, Some(azure)) => ("azure", "accessToken", &azure.access_token),
            _ => panic!("not exactly one protocol: {:?}", grant.credentials),
        };
        let is_from_driver = grant.credentials.iter().any(|(given, secrets)| {
            given.eq_ignore_ascii_case(protocol) && secrets.get(name) == Some(key)
        });
        assert!(is_from_driver && !key.is_empty(), "{:?}", grant.credentials);
        assert!(from_value::<Spec>(json!(spec)).unwrap() == spec);
        accepted += 1;
    }
    assert!(accepted > 100);
}
