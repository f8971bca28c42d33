//! Who can reach the driver.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::Result;
use testbed::{Process, Scratch};

#[tokio::test]
async fn beyond_loopback_the_driver_starts_only_with_a_client_ca() -> Result<()> {
    // The port is taken, so that a driver which goes on to listen fails and is never reachable.
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (port, folder) = (taken.local_addr()?.port(), Scratch::new()?);
    let made = rcgen::generate_simple_self_signed(["driver".to_owned()])?;
    let certificate = folder.write("tls.crt", made.cert.pem())?;
    let key = folder.write("tls.key", made.signing_key.serialize_pem())?;
    let flags = [
        ("--tls-cert", &certificate),
        ("--tls-key", &key),
        ("--tls-client-ca", &certificate),
    ];
    let (refuses, listens) = ("use tls:// with --tls-client-ca", "cannot listen");
    for (host, flags, expected) in [
        ("tcp://0.0.0.0", &flags[..0], refuses),
        ("tls://0.0.0.0", &flags[..2], refuses),
        ("tls://0.0.0.0", &flags[..], listens),
        ("tcp://127.0.0.1", &flags[..0], listens),
    ] {
        let driver = Process::command(testbed::binary("cosi-driver")?)
            .env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .flag("--endpoint", format!("{host}:{port}"));
        let driver = (flags.iter()).fold(driver, |driver, (name, file)| driver.flag(name, file));
        let output = driver.output().await?;
        assert_eq!(output.status.code(), Some(1), "{host}: {output:?}");
        assert!(output.stderr.contains(expected), "{host}: {output:?}");
    }
    Ok(())
}
