//! A COSI driver's replies, as `cosi-sidecar check-driver` takes them.

use anyhow::{Result, ensure};
use testbed::{Output, Scratch};

use crate::cap::{all_pass, capped, survive};
use crate::other_driver::Method::{self, Create, Grant, Info};
use crate::other_driver::{OtherDriver, Reply, SECRET_PREFIX, entry, field};

const MEBIBYTES: usize = 128;
const LARGEST_REPLY: usize = 4 << 20;
const GRANTED: &str = "ok    grant access";

async fn check_driver(method: Method, reply: Vec<u8>) -> Result<String> {
    let (folder, mut driver) = (Scratch::new()?, OtherDriver::new("hostile"));
    let socket = folder.path().join("cosi.sock");
    driver.listen(&socket)?;
    driver.always(method, Reply::Raw(reply));
    let command = capped("cosi-sidecar", MEBIBYTES)?
        .arg("check-driver")
        .flag("--driver-addr", format!("unix://{}", socket.display()));
    let Output { stdout, stderr, .. } = survive(command).await?;
    let printed = stdout + &stderr;
    ensure!(
        !printed.contains(SECRET_PREFIX),
        "it printed a key: {printed:.600}"
    );
    ensure!(
        printed.len() < 64 << 10,
        "it printed {} bytes",
        printed.len()
    );
    ensure!(
        !printed.contains(|c: char| c.is_control() && c != '\n'),
        "it printed {printed:?}"
    );
    Ok(printed)
}

/// A grant whose credentials have this many bytes.
fn grant(account: &str, bytes: usize) -> Vec<u8> {
    let key = SECRET_PREFIX.to_owned() + &"k".repeat(bytes - SECRET_PREFIX.len() - "id".len());
    let secrets = [
        entry(1, "accessKeyID", "id"),
        entry(1, "accessSecretKey", key),
    ];
    [field(1, account), entry(2, "s3", secrets.concat())].concat()
}

#[tokio::test]
async fn a_reply_has_limits_of_size_and_nesting() -> Result<()> {
    let sound = grant("a", 40);
    // An unknown field takes a byte for its number, and four for a length of this size.
    let padded =
        |bytes: usize| [sound.clone(), field(15, vec![0; bytes - sound.len() - 5])].concat();
    // The start and the end of an unknown group.
    let groups = |levels| {
        [
            sound.clone(),
            vec![15 << 3 | 3; levels],
            vec![15 << 3 | 4; levels],
        ]
        .concat()
    };
    let protocols =
        (0..100_000).flat_map(|number| entry(2, &number.to_string(), entry(1, "a", "b")));
    let id = |bytes| "i".repeat(bytes);
    let cases = [
        ("4 MiB", Grant, padded(LARGEST_REPLY), GRANTED),
        ("a byte more", Grant, padded(LARGEST_REPLY + 1), "too large"),
        ("90 levels", Grant, groups(90), GRANTED),
        ("endless levels", Grant, groups(1 << 20), "recursion limit"),
        (
            "many protocols",
            Grant,
            sound.iter().copied().chain(protocols).collect(),
            GRANTED,
        ),
        (
            "a length that lies",
            Grant,
            b"\x0a\xff\xff\xff\xff\xff\xff\xff\x7f".to_vec(),
            "FAIL  grant access",
        ),
        ("the largest key", Grant, grant("a", 128 << 10), GRANTED),
        (
            "too large a key",
            Grant,
            grant("a", (128 << 10) + 1),
            "credentials are over 128 KiB",
        ),
        ("the longest account", Grant, grant(&id(2048), 40), GRANTED),
        (
            "too long an account",
            Grant,
            grant(&id(2049), 40),
            "account_id is over 2048 bytes",
        ),
        (
            "the longest bucket",
            Create,
            field(1, id(2048)),
            "ok    create a bucket",
        ),
        (
            "too long a bucket",
            Create,
            field(1, id(2049)),
            "bucket_id is over 2048 bytes",
        ),
        (
            "the longest name",
            Info,
            field(1, id(63)),
            "ok    the driver has a valid name",
        ),
        (
            "too long a name",
            Info,
            field(1, id(64)),
            "is not a valid name",
        ),
        (
            "a vast name",
            Info,
            field(1, "\u{1b}".repeat(1 << 20)),
            "is not a valid name",
        ),
    ];
    let mut outcomes = Vec::new();
    for (name, method, reply, expected) in cases {
        let outcome = check_driver(method, reply).await.and_then(|printed| {
            ensure!(printed.contains(expected), "it printed {printed:.600}");
            Ok(())
        });
        outcomes.push((name, outcome));
    }
    all_pass(outcomes)
}

#[tokio::test]
async fn a_damaged_grant_passes_or_fails_that_check_and_shows_no_key() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut passed = 0;
    for _ in 0..30 {
        let mut reply = grant("account", 40);
        let at = random.usize(..reply.len());
        reply.splice(
            at..=at,
            (0..random.choice([0, 1, 1, 1, 2]).unwrap()).map(|_| random.u8(..)),
        );
        let printed = check_driver(Grant, reply.clone()).await?;
        let is_granted = printed.contains(GRANTED);
        assert!(
            is_granted != printed.contains("FAIL  grant access"),
            "{reply:?}: {printed}"
        );
        assert!(
            printed.contains("ok    delete the bucket"),
            "{reply:?}: {printed}"
        );
        passed += usize::from(is_granted);
    }
    assert!((1..30).contains(&passed), "{passed}");
    Ok(())
}
