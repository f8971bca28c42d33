//! The keys of a Secret that come from templates.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{
    ObjectStore, Process, Scratch, eventually, parse_yaml, programs, read_manifests, workspace_root,
};

use crate::other_driver::Method::*;
use crate::support::*;

/// Runs rclone with the Secret's files as a pod would mount them, and with no other credentials.
async fn rclone(secret: &Value, args: &[&str]) -> Result<String> {
    let folder = Scratch::new()?;
    for key in ["credentials", "rclone.conf"] {
        folder.write(key, entry(secret, key))?;
    }
    let output = Process::command("env")
        .args(["-i", "HOME=.", "AWS_EC2_METADATA_DISABLED=true"])
        .arg("AWS_SHARED_CREDENTIALS_FILE=credentials")
        .arg(programs::find(programs::RCLONE)?)
        .args([
            "--config=rclone.conf",
            "--retries=1",
            "--low-level-retries=1",
        ])
        .args(args)
        .current_dir(folder.path())
        .stdin("hello")
        .quiet()
        .output()
        .await?;
    ensure!(output.status.success(), "{}", output.stderr);
    Ok(output.stdout)
}

#[tokio::test]
async fn rclone_reads_the_examples_files_before_and_after_a_rotation() -> Result<()> {
    let mut scene = Scene::prepare("files").await?;
    let store = ObjectStore::start().await?;
    let address = format!("unix://{}", scene.folder.path().join("real.sock").display());
    let driver = Process::command(testbed::binary("cosi-driver")?).arg("--name=files");
    let driver = store.admin().configure(driver);
    let _driver = driver.env("COSI_ENDPOINT", &address).spawn()?;
    let sidecar = scene.sidecar_command()?.env("COSI_ENDPOINT", &address);
    scene.sidecar = Some(sidecar.spawn()?);
    let example = read_manifests(workspace_root().join("examples/cosi/templates.yaml"))?;
    let templates = example[0]["metadata"]["annotations"].clone();
    scene
        .annotate("BucketAccessClass", "files", templates)
        .await?;
    scene.provision().await?;
    let has_files = |secret: &Value| secret["data"]["rclone.conf"].is_string();
    let first = scene.until("Secret", "a", has_files).await?;
    let (bucket, s3) = (&info(&first)["bucketName"], &info(&first)["secretS3"]);

    let (object, endpoint) = (
        format!(":s3:{}/greeting", text(bucket)),
        format!("--s3-endpoint={}", text(&s3["endpoint"])),
    );
    let region = format!("--s3-region={}", text(&s3["region"]));
    // The first goes by rclone.conf, and the second by the AWS SDK's reader of `credentials`.
    let reads: [&[&str]; 2] = [
        &["cat", "bucket:greeting"],
        &["cat", &object, &endpoint, &region, "--s3-env-auth"],
    ];
    let works = async |secret: &Value| {
        eventually("rclone writes and reads", async || {
            rclone(secret, &["rcat", "bucket:greeting"]).await?;
            for args in reads {
                let read = rclone(secret, args).await?;
                ensure!(read == "hello", "{args:?} gives {read:?}");
            }
            Ok(())
        })
        .await
    };
    works(&first).await?;
    let thanos = &parse_yaml(&entry(&first, "objstore.yml"))?[0]["config"];
    assert_eq!(
        [
            &thanos["bucket"],
            &thanos["secret_key"],
            &thanos["insecure"]
        ],
        [bucket, &s3["accessSecretKey"], &json!(true)]
    );

    let rotate = json!({"flotilla/rotate": "1", "flotilla/rotate-grace": "0s"});
    scene.annotate("BucketAccess", "a", rotate).await?;
    scene.rotated("a", 1).await?;
    works(&scene.get("Secret", "a").await?).await?;
    eventually("the old files open nothing", async || {
        for args in reads {
            ensure!(rclone(&first, args).await.is_err(), "{args:?} works");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_bad_template_is_reported_and_costs_no_key() -> Result<()> {
    let scene = Scene::start("templates").await?;
    let template = async |kind, name, key: &str, source: Option<&str>| {
        let annotations = json!({format!("flotilla/template.{key}"): source});
        scene.annotate(kind, name, annotations).await
    };
    let (class, access) = ("BucketAccessClass", "BucketAccess");
    let has = async |key: &str, expected: Option<&str>| {
        let holds = |secret: &Value| {
            let value = secret["data"][key].is_string().then(|| entry(secret, key));
            value.as_deref() == expected
        };
        scene.until("Secret", "a", holds).await
    };

    // The class is broken before the first grant.
    template(class, "templates", "a", Some("\n{{ secretKey }}")).await?;
    let (_, granted) = scene.provision().await?;
    let message = scene.event(&granted, "InvalidTemplate").await?;
    let expected = "flotilla/template.a of BucketAccessClass templates: line 2: secretKey is not";
    assert!(message.starts_with(expected), "{message}");
    assert_eq!(scene.only_key("a").await?, "sesame-1");
    template(class, "templates", "a", Some("a={{ accessSecretKey }}")).await?;
    has("a", Some("a=sesame-1")).await?;
    template(access, "a", "b.json", Some("[{{ accessSecretKey }}]")).await?;
    scene.stuck(access, "a", "is not allowed").await?;
    has("b.json", None).await?;
    let allow = json!({"flotilla/access-templates": "true"});
    scene.annotate(class, "templates", allow).await?;
    has("b.json", Some(r#"["sesame-1"]"#)).await?;

    // Both keys follow a rotation, although one's template is broken and the other's class is gone.
    template(access, "a", "b.json", Some("{{ accessSecretKey() }}")).await?;
    let expected = "flotilla/template.b.json of BucketAccess a: line 1";
    scene.stuck(access, "a", expected).await?;
    scene.remove(class, "templates").await?;
    let rotate = json!({"flotilla/rotate": "1", "flotilla/rotate-grace": "0s"});
    scene.annotate(access, "a", rotate).await?;
    scene.rotated("a", 1).await?;
    let secret = scene.get("Secret", "a").await?;
    assert_eq!(
        ["a", "b.json"].map(|key| entry(&secret, key)),
        ["a=sesame-2", r#"["sesame-2"]"#]
    );
    assert_eq!(scene.only_key("a").await?, "sesame-2");

    let plain = json!({"driverName": "templates", "authenticationType": "Key"});
    scene.create(class, "templates", plain).await?;
    template(access, "a", "b.json", None).await?;
    has("a", None).await?;
    has("b.json", None).await?;
    let is_well = |access: &Value| annotation(access, "last-error").is_empty();
    scene.until(access, "a", is_well).await?;
    assert_eq!(scene.driver.history(), [Create, Grant, Grant, Revoke]);
    scene.ensure_no_leak().await
}

#[tokio::test]
async fn a_class_that_moves_to_another_driver_changes_no_file_of_its_old_accesses() -> Result<()> {
    let scene = Scene::start("moved-files").await?;
    let of_store = |store: &str| {
        json!({
            "flotilla/ca-bundle": format!("-----BEGIN CERTIFICATE-----{store}"),
            "flotilla/template.a": format!("{store} {{{{ accessSecretKey }}}}"),
        })
    };
    let class = "BucketAccessClass";
    scene
        .annotate(class, "moved-files", of_store("old"))
        .await?;
    scene.provision().await?;
    let has_file = |secret: &Value| secret["data"]["a"].is_string();
    scene.until("Secret", "a", has_file).await?;

    let mut annotations = of_store("new");
    annotations["flotilla/rotate"] = json!("1");
    let moved = json!({"driverName": "another", "metadata": {"annotations": annotations}});
    scene.patch(class, "moved-files", moved).await?;
    scene.rotated("a", 1).await?;
    let secret = scene.get("Secret", "a").await?;
    assert_eq!(
        ["a", "ca.crt"].map(|key| entry(&secret, key)),
        ["old sesame-2", "-----BEGIN CERTIFICATE-----old"]
    );
    Ok(())
}
