use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use testbed::{Launch, Process, Signal, eventually, eventually_within, free_port};

fn shell(script: &str) -> Launch {
    Process::command("sh").args(["-c", script])
}

#[tokio::test]
async fn input_output_and_exit_code_are_carried() -> Result<()> {
    let output = shell("cat; echo $WORD >&2; exit 3")
        .env("WORD", "err")
        .stdin("in")
        .output()
        .await?;
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(3), "in", "err\n")
    );
    Ok(())
}

#[tokio::test]
async fn a_wait_for_a_log_line_counts_lines_and_ends_with_the_process() -> Result<()> {
    let process = shell("echo tick tick 1; echo tock; printf 'tick 2'").spawn()?;
    assert_eq!(process.wait_for_nth_log("tick", 2).await?, "tick 2");
    let error = process
        .wait_for_nth_log("tick", 3)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("with 2 of 3") && error.contains("tock"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn a_process_outlives_the_thread_that_started_it_but_not_its_handle() -> Result<()> {
    let process = std::thread::spawn(|| shell("while :; do :; done").spawn())
        .join()
        .unwrap()?;
    eventually("it has used CPU time", async || {
        ensure!(process.cpu_time()? >= Duration::from_millis(50));
        Ok(())
    })
    .await?;
    assert!(process.peak_rss()? > 100 << 10);
    process.ensure_running()?;

    let entry = format!("/proc/{}", process.id());
    drop(process);
    assert!(!Path::new(&entry).exists());
    Ok(())
}

#[tokio::test]
async fn a_stopped_process_has_not_exited() -> Result<()> {
    let process = Process::command("sleep").arg("1000").spawn()?;
    process.signal(Signal::SIGSTOP)?;
    process.ensure_running()?;
    process.signal(Signal::SIGCONT)?;
    process.signal(Signal::SIGTERM)?;
    assert_eq!(process.wait().await?.signal(), Some(Signal::SIGTERM as i32));
    Ok(())
}

#[tokio::test]
async fn a_wait_that_gives_up_says_for_what_and_why() {
    let never = async || -> Result<()> { bail!("it is low") };
    let error = eventually_within(Duration::from_millis(500), "the tide is in", never).await;
    assert_eq!(
        format!("{:#}", error.unwrap_err()),
        "gave up after 500ms waiting until the tide is in: it is low"
    );
}

#[test]
fn no_port_is_handed_out_twice() -> Result<()> {
    let ports = (0..400)
        .map(|_| free_port())
        .collect::<Result<HashSet<_>>>()?;
    assert_eq!(ports.len(), 400);
    Ok(())
}
