//! Each row changes one thing about a healthy request.

use super::{Cause::*, Plan::*, *};
use crate::{content::Form, token::Claims};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

struct Case {
    request: Request,
    record: Record,
    content: Content,
    claimed: bool,
    account: Account<'static>,
    ca: Option<Digest>,
    review: super::Review,
    issued_here: Option<Timestamp>,
    now: i64,
}

impl Case {
    /// A token that lasts from 0 to 1000, with its renewal at 800, seen at 100.
    fn healthy() -> Self {
        let request = crate::request::tests::parse("--audience=a", &[]).unwrap();
        let claims = Claims {
            subject: "system:serviceaccount:apps:robot".into(),
            account_uid: "uid".into(),
            audiences: vec!["a".into()],
            issued: at(0),
            expires: at(1000),
        };
        Self {
            record: Record {
                renew_at: Some(at(800)),
                expires_at: Some(at(1000)),
                request_hash: Some(request.hash.to_string()),
                ..Record::default()
            },
            content: Content {
                token: Some(Token {
                    digest: Digest::of(""),
                    claims: Some(claims),
                }),
                ..Content::default()
            },
            request,
            claimed: true,
            account: Account::Present {
                uid: "uid",
                labelled: true,
            },
            ca: Some(Digest::of("ca")),
            review: super::Review::Accepted,
            issued_here: None,
            now: 100,
        }
    }

    fn claims(&mut self) -> &mut Option<Claims> {
        &mut self.content.token.as_mut().unwrap().claims
    }
}

#[test]
fn a_token_is_issued_only_when_needed() {
    use super::Review::{Due as Unreviewed, Inconclusive, Rejected as Refused};
    type Change = fn(&mut Case);
    let keep = |until| Keep {
        until: at(until),
        repairs: Repairs::default(),
    };
    let repair = |label_account, claim_target, record| Keep {
        until: at(800),
        repairs: Repairs {
            label_account,
            claim_target,
            record,
        },
    };
    let cases: &[(&str, Change, Plan)] = &[
        ("just before renewal", |c| c.now = 799, keep(800)),
        ("at renewal", |c| c.now = 800, Issue(Due)),
        (
            "no readable timestamp",
            |c| c.record.renew_at = None,
            Issue(Due),
        ),
        (
            "timestamp past the expiry",
            |c| c.record.renew_at = Some(at(9999)),
            keep(840),
        ),
        (
            "the same, at 84%",
            |c| (c.record.renew_at, c.now) = (Some(at(9999)), 840),
            Issue(Due),
        ),
        (
            "our clock is ahead",
            |c| (c.issued_here, c.record.renew_at, c.now) = (Some(at(5000)), Some(at(5800)), 5001),
            keep(5800),
        ),
        ("token removed", |c| c.content.token = None, Issue(NoToken)),
        (
            "kubeconfig to generate",
            |c| c.request.generate_kubeconfig = true,
            Issue(NoToken),
        ),
        (
            "other hash",
            |c| c.record.request_hash = Some("x".into()),
            Issue(RequestChanged),
        ),
        (
            "other subject",
            |c| c.claims().as_mut().unwrap().subject += "2",
            Issue(RequestChanged),
        ),
        (
            "other audience",
            |c| c.claims().as_mut().unwrap().audiences.clear(),
            Issue(RequestChanged),
        ),
        (
            "adoption",
            |c| c.record.request_hash = None,
            repair(false, false, true),
        ),
        (
            "as long as the cap",
            |c| c.request.max_lifetime = Duration::from_secs(1000),
            keep(800),
        ),
        (
            "no adoption beyond the cap",
            |c| (c.record.request_hash, c.request.max_lifetime) = (None, Duration::from_secs(999)),
            Issue(RequestChanged),
        ),
        (
            "the target's problem is over",
            |c| c.record.target_problem = Some("x".into()),
            repair(false, false, true),
        ),
        (
            "adoption needs a review",
            |c| (c.record.request_hash, c.review) = (None, Unreviewed),
            Plan::Review,
        ),
        (
            "no adoption without claims",
            |c| (c.record.request_hash, *c.claims()) = (None, None),
            Issue(RequestChanged),
        ),
        ("opaque but accepted", |c| *c.claims() = None, keep(800)),
        (
            "opaque and unproven",
            |c| (*c.claims(), c.review) = (None, Inconclusive),
            Issue(Rejected),
        ),
        (
            "account unknown",
            |c| c.account = Account::NotLookedUp,
            LookUpAccount,
        ),
        (
            "account gone",
            |c| c.account = Account::Missing,
            Issue(AccountChanged),
        ),
        (
            "account recreated",
            |c| {
                c.account = Account::Present {
                    uid: "new",
                    labelled: true,
                }
            },
            Issue(AccountChanged),
        ),
        (
            "labels differ",
            |c| {
                c.account = Account::Present {
                    uid: "uid",
                    labelled: false,
                }
            },
            repair(true, false, false),
        ),
        (
            "target unclaimed",
            |c| c.claimed = false,
            repair(false, true, false),
        ),
        ("review refuses", |c| c.review = Refused, Issue(Rejected)),
        ("review fails", |c| c.review = Inconclusive, keep(800)),
        (
            "no call before a renewal",
            |c| (c.review, c.account, c.now) = (Unreviewed, Account::NotLookedUp, 800),
            Issue(Due),
        ),
        (
            "CA to inject",
            |c| c.request.inject_ca = true,
            Issue(CaChanged),
        ),
        (
            "CA injected",
            |c| (c.request.inject_ca, c.content.ca) = (true, c.ca),
            keep(800),
        ),
        (
            "no CA to inject",
            |c| (c.request.inject_ca, c.content.ca, c.ca) = (true, c.ca, None),
            keep(800),
        ),
        (
            "a generated kubeconfig follows the CA",
            |c| {
                (c.request.generate_kubeconfig, c.content.form) = (
                    true,
                    Form::Kubeconfig {
                        flaws: Default::default(),
                        generated: true,
                    },
                )
            },
            Issue(CaChanged),
        ),
        (
            "the user's own keeps its CA",
            |c| {
                (c.request.generate_kubeconfig, c.content.form) = (
                    true,
                    Form::Kubeconfig {
                        flaws: Default::default(),
                        generated: false,
                    },
                )
            },
            keep(800),
        ),
    ];
    for (name, change, expected) in cases {
        let mut case = Case::healthy();
        change(&mut case);
        let Case {
            ref request,
            ref record,
            ref content,
            claimed,
            account,
            ca,
            review,
            issued_here,
            now,
        } = case;
        let seen = Observed {
            request,
            record,
            content,
            claimed,
            account,
            ca,
            review,
            issued_here,
        };
        assert_eq!(plan(&seen, at(now)), *expected, "{name}");
    }
}

#[test]
fn clock_skew_does_not_change_a_lifetime_that_the_token_states() {
    let stated = Case::healthy().content.token.unwrap();
    for (now, opaque) in [(-500, 1500), (0, 1000), (5000, 0)] {
        let seconds = |token: &Token| granted_lifetime(token, at(1000), at(now)).as_secs();
        assert_eq!(
            (seconds(&stated), seconds(&Token::read("opaque"))),
            (1000, opaque)
        );
    }
}

#[test]
fn renewal_comes_at_80_to_84_percent_of_at_most_a_day_and_never_at_once() {
    let cases = [
        (600, 480, 503),
        (43_200, 34_560, 36_287),
        (86_400, 69_120, 72_575),
        (1 << 32, 69_120, 72_575),
        (0, 31, 31),
    ];
    for (lifetime, earliest, latest) in cases {
        let delay = |jitter| renewal(at(0), Duration::from_secs(lifetime), jitter).as_second();
        assert_eq!(
            (delay(0.0), delay(0.999_999)),
            (earliest, latest),
            "{lifetime}"
        );
    }
}
