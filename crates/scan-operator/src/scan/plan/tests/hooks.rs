//! Choosing and running hooks.

use super::*;

/// `groups` is like `a=Completed b=Pending+c=Pending`. A hook named `pager` follows a failure.
pub fn hooks(state: &str, groups: &str) -> Case {
    let hook = |text: &str| {
        let (name, state) = text.split_once('=').unwrap();
        let kind = match name {
            "pager" => "OnFailure",
            "writer" => "ReadAndWrite",
            _ => "ReadOnly",
        };
        let job = (state != "Pending").then_some(name);
        json!({"hookName": name, "state": state, "priority": 0, "type": kind, "jobName": job})
    };
    let groups = groups
        .split(' ')
        .map(|group| Vec::from_iter(group.split('+').map(hook)));
    Case::in_state(state).scan(json!({"status": {"orderedHookStatuses": Vec::from_iter(groups)}}))
}

fn defined(case: &Case, name: &'static str, account: Option<&'static str>) -> Case {
    let spec = json!({"type": "ReadOnly", "serviceAccountName": account});
    case.with(move |seen| {
        _ = seen
            .answers
            .hook
            .insert(name.into(), Ok(Ok(named(name, spec.clone()))))
    })
}

#[test]
fn the_hooks_are_chosen_once() {
    let listed = |state| {
        let kinds = [
            ("a", "ReadOnly"),
            ("odd", "Other"),
            ("writer", "ReadAndWrite"),
        ];
        let hooks = kinds.map(|(name, kind)| named(name, json!({"type": kind})));
        Case::in_state(state).with(move |seen| seen.answers.hooks = Some(Ok(Ok(hooks.to_vec()))))
    };
    let parsed = Case::in_state("ParseCompleted");
    let unreadable = parsed.with(|seen| seen.answers.hooks = Some(Ok(Err("no".into()))));
    let unreadable = unreadable.waiting(Wait::Definition("no".into()));
    check([
        ("parsed", parsed.clone(), "read Hooks"),
        ("none", parsed.no_hooks(), "store HookProcessing"),
        (
            "some",
            listed("ParseCompleted"),
            "warn InvalidHook, store HookProcessing writer=Pending a=Pending",
        ),
        (
            "left by an old release",
            listed("ReadOnlyHookProcessing"),
            "warn InvalidHook, store HookProcessing a=InProgress",
        ),
        ("unreadable", unreadable.at(9), "wait 1s; warn Waiting"),
        (
            "unreadable too long",
            unreadable.at(10),
            "store Errored (no), report",
        ),
        (
            "none to run",
            Case::in_state("HookProcessing"),
            "store Done, report",
        ),
    ]);
}

#[test]
fn a_group_runs_at_once_and_is_stored_before_the_next_starts() {
    let at = |groups| hooks("HookProcessing", groups);
    let (both, running) = (
        at("a=Pending+b=Pending c=Pending"),
        json!({"status": {"ready": 1}}),
    );
    let started = both.job("a", running.clone());
    let stopped = both.block(Some(Step::Hook("a".into())), || Block::Paused);
    let rejected = both.block(Some(Step::Hook("a".into())), || {
        Block::JobRejected(422, "bad".into())
    });
    check([
        ("first hook", both.clone(), "read Hook(a)"),
        (
            "defined",
            defined(&both, "a", None),
            "for hook a: account scan-completion-hook, check the store, create #1 Get:out.xml Get:findings.json",
        ),
        (
            "writer with an account",
            defined(&at("writer=Pending"), "writer", Some("own"))
                .object(&BACKUP, Ok(Presence::Present)),
            "for hook writer: create #1 Get:out.xml Get:findings.json Put:out.xml Put:findings.json",
        ),
        ("its sibling", started.clone(), "read Hook(b)"),
        (
            "both started",
            started.job("b", running.clone()),
            "store a=InProgress b=InProgress c=Pending",
        ),
        (
            "a block spares the sibling",
            stopped.job("b", running.clone()),
            "store a=Pending b=InProgress c=Pending",
        ),
        (
            "so does a failure",
            rejected.job("b", running.clone()),
            "warn HookFailed, store a=Failed b=InProgress c=Pending (the server rejected the Job of hook a: bad)",
        ),
        (
            "running",
            at("a=InProgress").job("a", running.clone()),
            "wait",
        ),
        (
            "ended",
            at("a=InProgress c=Pending").ended("a", "Complete"),
            "store a=Completed c=Pending",
        ),
        (
            "status set back by the hook",
            at("a=Pending").ended("a", "Complete"),
            "store a=Completed",
        ),
        ("next group", at("a=Completed c=Pending"), "read Hook(c)"),
        (
            "all ended",
            at("a=Completed c=Completed"),
            "store Done, report",
        ),
        (
            "a sibling may finish",
            at("a=Failed+b=InProgress").job("b", running),
            "wait",
        ),
        (
            "but not start",
            at("a=Failed+b=Pending"),
            "store a=Failed b=Cancelled",
        ),
        (
            "failed group",
            at("a=Failed c=Pending").no_hooks(),
            "store Errored a=Failed c=Cancelled (hook a failed), report",
        ),
    ]);
}

#[test]
fn a_hook_that_follows_a_failure_gets_placeholders_for_what_is_missing() {
    let pager = json!({"metadata": {"name": "pager", "labels": {"flotilla/run-on": "failure"}}});
    let pager = move || changed(pager.clone(), json!({"spec": {"type": "ReadOnly"}}));
    let failing = hooks("HookProcessing", "a=Failed");
    let errored = hooks("Errored", "a=Failed pager=Pending");
    let found = defined(&errored, "pager", Some("own")).object(RAW, Ok(Presence::Present));
    check([
        (
            "listed with the failure",
            failing.with(move |seen| seen.answers.hooks = Some(Ok(Ok(vec![pager()])))),
            "store Errored a=Failed pager=Pending (hook a failed), report",
        ),
        (
            "hooks unreadable for now",
            failing.with(|seen| seen.answers.hooks = Some(Err(outage()))),
            "wait",
        ),
        (
            "even if suspended",
            errored.scan(json!({"spec": {"suspend": true}})),
            "read Hook(pager)",
        ),
        (
            "findings unknown",
            found.clone(),
            &format!("read Object({FINDINGS})"),
        ),
        (
            "findings absent",
            found.object(FINDINGS, Ok(Presence::Absent)),
            "for hook pager: put findings.json.placeholder '[]', create #1 Get:out.xml Get:findings.json.placeholder",
        ),
        (
            "its failure changes nothing",
            hooks("Errored", "a=Failed pager=Failed"),
            "wait",
        ),
    ]);
}

#[test]
fn a_hook_that_writes_gets_a_backup_and_leaves_right_counts() {
    let pending = defined(
        &hooks("HookProcessing", "writer=Pending"),
        "writer",
        Some("own"),
    );
    let first = pending.object(&BACKUP, Ok(Presence::Absent));
    let running = hooks("HookProcessing", "writer=InProgress");
    let left = |categories| {
        let findings = json!({"count": 1, "categories": categories});
        running
            .scan(json!({"status": {"findings": findings}}))
            .ended("writer", "Complete")
    };
    let renamed = left(json!({"old": 1, "new": 1}));
    let failed = running
        .ended("writer", "Failed")
        .object(RAW, Ok(Presence::Present));
    let failed = failed.with(|seen| _ = seen.answers.pods.insert("writer".into(), Vec::new()));
    check([
        (
            "first start",
            first.object(FINDINGS, Ok(Presence::Present)),
            "for hook writer: confirm, copy findings.json backup, create #1 Get:out.xml Get:findings.json Put:out.xml Put:findings.json",
        ),
        (
            "counts add up",
            left(json!({"old": 1})),
            "remove backup, store writer=Completed",
        ),
        ("category renamed", renamed.clone(), "read Counts"),
        (
            "counted",
            renamed.counted("new"),
            "remove backup, store writer=Completed {new:1,old:null}",
        ),
        (
            "not to be counted",
            renamed.with(|seen| seen.answers.counts = Some(Ok(Err("no JSON".into())))),
            "warn FindingsUnreadable, remove backup, store writer=Completed",
        ),
        (
            "failed",
            failed.counted("new"),
            "warn HookFailed, store writer=Failed (Job writer of hook writer failed: Why) {new:1}",
        ),
    ]);
}
