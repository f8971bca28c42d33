//! Whether a token may be written into a target Secret that exists already.
//!
//! Whoever creates a source chooses all of it, so nothing on the source counts. Only the target
//! Secret, the account and the rules do.

use ctrl_common::{Failure, Key};
use jiff::Timestamp;

use crate::{
    account,
    destination::{self, Destination},
    keys,
    request::Names,
    requestor::Requestor,
    secret::{Live, Review},
    token::Claims,
};

#[derive(Debug, PartialEq)]
enum Ownership<'a> {
    Ours,
    /// Its token names the account, but so does the token of a namesake in another cluster.
    Unproven(&'a Claims),
    Foreign,
}

fn ownership<'a>(target: &'a Destination, source: &Key, names: &Names) -> Ownership<'a> {
    let metadata = &target.secret.metadata;
    let opts_in =
        keys::annotation(metadata, keys::ACCEPT_TOKEN_OF) == Some(&names.account.to_string());
    if !target.is_foreign() || opts_in {
        return Ownership::Ours;
    }
    // Our mark alone proves nothing: the Secret's owner may have put another token there since.
    let was_served = destination::owner(metadata).as_ref() == Some(source);
    let Some(token) = &target.content.token else {
        return if was_served {
            Ownership::Ours
        } else {
            Ownership::Foreign
        };
    };
    match token
        .claims
        .as_ref()
        .filter(|claims| claims.subject == names.subject())
    {
        Some(_) if was_served => Ownership::Ours,
        Some(claims) => Ownership::Unproven(claims),
        None => Ownership::Foreign,
    }
}

impl Requestor {
    /// Stalls unless the target Secret is one that this request may write to.
    pub async fn check_ownership(&self, live: &Live<'_>, target: &Key) -> Result<(), Failure> {
        let (source, names) = (&live.source.key, &live.request.names);
        let may_write = self.settings.names_target(source.namespace(), target)
            || match ownership(&live.destination, source, names) {
                Ownership::Ours => true,
                Ownership::Unproven(claims) => self.is_the_accounts(live, claims).await?,
                Ownership::Foreign => false,
            };
        may_write.then_some(()).ok_or_else(|| {
            let problem = format!(
                "the Secret {target} exists and holds no token of the ServiceAccount {account}; \
                 its owner can accept one with the annotation {}={account}",
                keys::ACCEPT_TOKEN_OF,
                account = names.account,
            );
            Failure::stall(keys::TARGET_NAME, problem).because("ForeignTarget")
        })
    }

    async fn is_the_accounts(&self, live: &Live<'_>, claims: &Claims) -> Result<bool, Failure> {
        let account = account::get(&self.target.cluster, &live.request.names.account).await?;
        if account.and_then(|account| account.uid).as_ref() != Some(&claims.account_uid) {
            return Ok(false);
        }
        // No review accepts an expired token, and nobody loses anything when it is replaced.
        if claims.expires <= Timestamp::now() {
            return Ok(true);
        }
        let review = self.try_review(live).await;
        Ok(
            review.map_err(Failure::during("review the target Secret's token"))?
                == Review::Accepted,
        )
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::*};
    use serde_json::json;

    use super::{Ownership::*, *};

    fn token_of(account: &str) -> String {
        let claims = json!({
            "sub": format!("system:serviceaccount:apps:{account}"), "iat": 0, "exp": 600,
            "kubernetes.io": {"serviceaccount": {"uid": "u"}},
        });
        format!("a.{}.b", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
    }

    #[test]
    fn only_the_target_itself_can_show_that_it_is_ours() {
        let (source, names) = (
            Key::new("team", "source"),
            crate::request::tests::parse("", &[]).unwrap().names,
        );
        let (robots, others) = (&*token_of("robot"), &*token_of("other"));
        let claims = crate::token::Token::read(robots).claims.unwrap();
        let served = || json!({keys::SOURCE: "team/source"});
        let cases = [
            (json!({}), "", Foreign),
            (json!({}), "opaque", Foreign),
            (json!({}), others, Foreign),
            (json!({}), robots, Unproven(&claims)),
            (json!({keys::CREATED: "true"}), others, Ours),
            (json!({keys::CREATED: "false"}), others, Foreign),
            (json!({keys::ACCEPT_TOKEN_OF: "apps/robot"}), "opaque", Ours),
            (json!({keys::ACCEPT_TOKEN_OF: "apps/other"}), "", Foreign),
            (json!({keys::ACCEPT_TOKEN_OF: "true"}), "", Foreign),
            (served(), robots, Ours),
            (served(), "", Ours),
            (served(), "opaque", Foreign),
            (served(), others, Foreign),
            (json!({keys::SOURCE: "team/other"}), "", Foreign),
            (
                json!({keys::SOURCE: "team/other"}),
                robots,
                Unproven(&claims),
            ),
        ];
        for (annotations, token, expected) in cases {
            let secret = json!({
                "metadata": {"uid": "1", "annotations": annotations},
                "data": {"token": BASE64_STANDARD.encode(token)},
            });
            let secret = serde_json::from_value(secret).unwrap();
            let target = Destination::new(Some(Key::new("apps", "out")), secret, &source);
            assert_eq!(
                ownership(&target, &source, &names),
                expected,
                "{annotations} {token}"
            );
        }
    }
}
