//! Our driver on a real store.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{
    Launch, ObjectStore, Process, Relay, S3Key, Scratch, StoreKind, eventually, free_port,
};

use crate::connection::check_driver;
use crate::support::*;

fn driver(key: &S3Key, address: &str) -> Result<Launch> {
    Ok(key
        .configure(Process::command(testbed::binary("cosi-driver")?))
        .env("COSI_ENDPOINT", address))
}

async fn status(key: &S3Key, method: &str, path: &str) -> Result<u16> {
    Ok(key
        .request(method, path, if method == "PUT" { "hello" } else { "" })
        .await?
        .0)
}

/// Waits, as the store applies a change to its users in the background too.
async fn expect(key: &S3Key, method: &str, path: &str, expected: u16) -> Result<()> {
    eventually(&format!("{method} {path} answers {expected}"), async || {
        let found = status(key, method, path).await?;
        ensure!(found == expected, "it answers {found}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_key_works_on_its_own_bucket_until_its_access_is_deleted() -> Result<()> {
    let mut scene = Scene::prepare("real").await?;
    let store = ObjectStore::start().await?;
    let (admin, address) = (
        store.admin(),
        format!("unix://{}", scene.folder.path().join("real.sock").display()),
    );
    let start_driver = || driver(admin, &address)?.arg("--name=real").spawn();
    let mut running = start_driver()?;
    scene.sidecar = Some(
        scene
            .sidecar_command()?
            .env("COSI_ENDPOINT", &address)
            .spawn()?,
    );
    let annotations = json!({"flotilla/secret-format": "env", "flotilla/rotate-grace": "0s"});
    scene
        .annotate("BucketAccessClass", "real", annotations.clone())
        .await?;
    let key_of = async |name: &str| {
        S3Key::from_secret(
            &scene
                .until("Secret", name, |secret| {
                    secret["data"]["BUCKET_NAME"].is_string()
                })
                .await?,
        )
    };

    let other = scene.ready_claim("other").await?;
    scene.provision().await?;
    let (writer, bucket) = key_of("a").await?;
    let object = format!("/{bucket}/greeting");
    expect(&writer, "PUT", &object, 200).await?;
    eventually("the object is read back", async || {
        let answer = writer.send("GET", &object, "").await?;
        ensure!(answer == (200, "hello".into()), "it answers {answer:?}");
        Ok(())
    })
    .await?;
    for (method, path) in [
        ("PUT", format!("/{other}/greeting")),
        ("GET", format!("/{other}")),
        ("DELETE", format!("/{bucket}")),
    ] {
        assert_eq!(
            status(&writer, method, &path).await?,
            403,
            "{method} {path}"
        );
    }

    let read_only = json!({"metadata": {"annotations": annotations}, "driverName": "real", "authenticationType": "Key", "parameters": {"accessPolicy": "read"}});
    scene
        .create("BucketAccessClass", "real-read", read_only)
        .await?;
    let mut access = scene.access_spec("reader", "c");
    access["spec"]["bucketAccessClassName"] = json!("real-read");
    scene.create("BucketAccess", "reader", access).await?;
    scene
        .stuck("BucketAccess", "reader", "neither readonly nor readwrite")
        .await?;
    scene
        .patch(
            "BucketAccessClass",
            "real-read",
            json!({"parameters": {"accessPolicy": "readonly"}}),
        )
        .await?;
    let (reader, _) = key_of("reader").await?;
    expect(&reader, "GET", &object, 200).await?;
    assert_eq!(
        [
            status(&reader, "PUT", &object).await?,
            status(&reader, "DELETE", &object).await?
        ],
        [403, 403]
    );

    // A killed driver leaves its socket behind.
    let mut logs = running.logs();
    drop(running);
    running = start_driver()?;
    scene
        .annotate("BucketAccess", "a", json!({"flotilla/rotate": "1"}))
        .await?;
    expect(&writer, "GET", &object, 403).await?;
    // Without a grace, the old key may end before the Secret holds the new one.
    scene.rotated("a", 1).await?;
    let (rotated, _) = key_of("a").await?;
    expect(&rotated, "GET", &object, 200).await?;
    scene.remove("BucketAccess", "a").await?;
    expect(&rotated, "GET", &object, 403).await?;

    scene.delete("BucketClaim", "c").await?;
    scene.stuck("BucketClaim", "c", "BucketNotEmpty").await?;
    expect(&reader, "GET", &object, 403).await?;
    assert_eq!(status(admin, "DELETE", &object).await?, 204);
    scene.gone("Bucket", &bucket).await?;
    expect(admin, "HEAD", &format!("/{bucket}"), 404).await?;

    // A bucket that someone else made is not taken for ours.
    assert_eq!(admin.request("PUT", "/real-taken", "").await?.0, 200);
    scene
        .import("real-taken", "", json!({"deletionPolicy": "Delete"}))
        .await?;
    scene
        .stuck("Bucket", "real-taken", "its name is taken")
        .await?;
    scene.remove("Bucket", "real-taken").await?;
    assert_eq!(status(admin, "HEAD", "/real-taken").await?, 200);

    logs += &(running.logs()
        + &scene.sidecar.as_ref().unwrap().logs()
        + &scene.get("Event", "").await?.to_string());
    for key in [admin, &writer, &reader, &rotated] {
        assert!(!logs.contains(&key.secret));
    }
    Ok(())
}

#[tokio::test]
async fn on_minio_nothing_holds_up_a_deletion_and_an_import_is_never_emptied() -> Result<()> {
    let mut scene = Scene::prepare("minio").await?;
    let store = ObjectStore::of(StoreKind::Minio).await?;
    let admin = store.admin();
    let relay = Relay::start(std::net::Ipv4Addr::LOCALHOST, admin.port()).await?;
    relay.set_up(false);
    let address = format!("unix://{}/minio.sock", scene.folder.path().display());
    let _driver = driver(&admin.via(relay.address().port()), &address)?
        .arg("--name=minio")
        .env("AWS_MAX_ATTEMPTS", "1")
        .env("FLOTILLA_TRUSTED_TENANTS", "true")
        .spawn()?;
    let sidecar = |scene: &Scene| {
        let command = scene.sidecar_command()?;
        command.env("COSI_ENDPOINT", &address).spawn()
    };
    scene.sidecar = Some(sidecar(&scene)?);
    let emptying = json!({"parameters": {"emptyOnDelete": "true"}});
    scene.patch("BucketClass", "minio", emptying).await?;

    // A claim and an access whose requests never reached the store go without it.
    scene.claim("early").await?;
    scene.stuck("BucketClaim", "early", "HeadBucket").await?;
    scene.remove("BucketClaim", "early").await?;
    relay.set_up(true);
    let full = scene.ready_claim("c").await?;
    let retained = scene.ready_claim("retained").await?;
    relay.set_up(false);
    scene.access("early", "c").await?;
    scene.stuck("BucketAccess", "early", "HeadBucket").await?;
    scene.remove("BucketAccess", "early").await?;
    relay.set_up(true);

    // So does a claim whose parameters are refused, after a create whose outcome is unknown.
    let class = json!({"driverName": "minio", "deletionPolicy": "Delete", "parameters": {"maxObjects": "1"}});
    scene.create("BucketClass", "minio-quota", class).await?;
    let claim = json!({"spec": {"bucketClassName": "minio-quota", "protocols": ["S3"]}});
    let claim = scene.create("BucketClaim", "refused", claim).await?;
    let refused = format!("bucket-{}", uid(&claim));
    scene.stuck("BucketClaim", "refused", "only Garage").await?;
    // A retry that is under way would write its refusal over the annotation.
    scene.sidecar = None;
    admin.make_bucket(&refused).await?;
    // A value that the sidecar never writes makes a write that it has already sent conflict.
    let unknown = json!({"flotilla/create-attempted": "unknown"});
    scene.annotate("Bucket", &refused, unknown).await?;
    scene.sidecar = Some(sidecar(&scene)?);
    scene.remove("BucketClaim", "refused").await?;
    assert_eq!(status(admin, "HEAD", &format!("/{refused}")).await?, 404);

    // A key still rotates after its class has moved to another driver.
    scene.access("a", "c").await?;
    scene.granted("a").await?;
    let moved =
        json!({"driverName": "elsewhere", "metadata": {"annotations": {"flotilla/rotate": "1"}}});
    scene.patch("BucketAccessClass", "minio", moved).await?;
    scene.rotated("a", 1).await?;

    for bucket in [&full, &retained] {
        expect(admin, "PUT", &format!("/{bucket}/cat"), 200).await?;
    }
    scene.remove("BucketClaim", "c").await?;
    assert_eq!(status(admin, "HEAD", &format!("/{full}")).await?, 404);

    // This bucket has the driver's tags, and its import inherits the class's parameter.
    let retain = json!({"spec": {"deletionPolicy": "Retain"}});
    scene.patch("Bucket", &retained, retain).await?;
    scene.remove("BucketClaim", "retained").await?;
    scene.gone("Bucket", &retained).await?;
    let spec = json!({"bucketClassName": "minio", "deletionPolicy": "Delete"});
    scene.import("minio-import", &retained, spec).await?;
    let inherits = |bucket: &serde_json::Value| bucket["spec"]["parameters"].is_object();
    scene.until("Bucket", "minio-import", inherits).await?;
    scene.claim_existing("import", "minio-import").await?;
    scene.ready("import").await?;
    scene.delete("BucketClaim", "import").await?;
    scene
        .stuck("Bucket", "minio-import", "BucketNotEmpty")
        .await?;
    assert_eq!(
        status(admin, "GET", &format!("/{retained}/cat")).await?,
        200
    );
    Ok(())
}

#[tokio::test]
async fn our_driver_passes_check_driver_over_tcp_and_mutual_tls() -> Result<()> {
    testbed::binary("cosi-driver")?;
    let (store, folder) = (ObjectStore::start().await?, Scratch::new()?);
    let mut files = Vec::new();
    for name in ["server", "client"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        for (extension, pem) in [
            ("crt", made.cert.pem()),
            ("key", made.signing_key.serialize_pem()),
        ] {
            files.push(
                folder
                    .write(format!("{name}.{extension}"), pem)?
                    .display()
                    .to_string(),
            );
        }
    }
    let [server_cert, server_key, client_cert, client_key] =
        [0, 1, 2, 3].map(|place| files[place].as_str());
    let [tcp, tls] = [("tcp", free_port()?), ("tls", free_port()?)]
        .map(|(scheme, port)| format!("{scheme}://127.0.0.1:{port}"));
    let drivers = [
        driver(store.admin(), &tcp)?.spawn()?,
        driver(store.admin(), &tls)?
            .args([
                "--tls-cert",
                server_cert,
                "--tls-key",
                server_key,
                "--tls-client-ca",
                client_cert,
            ])
            .spawn()?,
    ];
    for driver in &drivers {
        driver.wait_for_log("listening").await?;
    }
    let identity = ["--driver-cert", client_cert, "--driver-key", client_key];
    let cases = [
        (vec!["-d", &tcp], 0, "a valid name: s3.flotilla"),
        (
            [&["-d", &tls, "--driver-ca", server_cert], &identity[..]].concat(),
            0,
            " 0 failed",
        ),
        (vec!["-d", &tls, "--driver-ca", server_cert], 2, ""),
        (
            [&["-d", &tls, "--driver-ca", client_cert], &identity[..]].concat(),
            2,
            "certificate",
        ),
        (
            vec!["-d", &tcp, "--driver-ca", server_cert],
            2,
            "need a tls:// address",
        ),
        (
            vec!["-d", &tcp, "--bucket-parameter=tier=cold"],
            1,
            "\"tier\" is unknown",
        ),
        (
            vec!["-d", &tcp, "--authentication-type=IAM"],
            1,
            "supports only Key",
        ),
    ];
    for (args, code, expected) in cases {
        let output = check_driver(&args).await?;
        assert_eq!(output.status.code(), Some(code), "{args:?}: {output:?}");
        assert!(
            (output.stdout.clone() + &output.stderr).contains(expected),
            "{args:?}: {output:?}"
        );
    }
    assert!(
        !store
            .admin()
            .request("GET", "/", "")
            .await?
            .1
            .contains("bucket-check")
    );
    Ok(())
}
