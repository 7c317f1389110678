//! `object_store`'s errors as one line, with their cause and without secrets.

use std::error::Error;
use std::{env, io, iter};

use object_store::RetryError;

use crate::error::Changed;

/// Variables whose values servers may echo in an error.
const SECRETS: [&str; 4] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN"];

/// Phrases in errors, and their remedies.
const REMEDIES: [(&str, &str); 2] = [
    ("URL scheme is not allowed", "for an endpoint without TLS, set AWS_ALLOW_HTTP=true"),
    ("incorrectly configured region", "set AWS_REGION to the bucket's region"),
];

pub(super) fn not_found() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "no such object or bucket")
}

/// True if the server has refused the request, so that a retry is of no use.
pub(super) fn is_refusal(error: &object_store::Error) -> bool {
    let status = last_response(error).and_then(RetryError::status).map(|status| status.as_u16());
    matches!(status, Some(400..=403))
}

pub(super) fn explain(error: object_store::Error) -> io::Error {
    match error {
        object_store::Error::NotFound { .. } => not_found(),
        object_store::Error::Precondition { .. } => Changed("changed").into(),
        _ => {
            let mut text = describe(&error);
            for secret in SECRETS.iter().filter_map(|name| env::var(name).ok()) {
                if !secret.is_empty() {
                    text = text.replace(&secret, "[hidden]");
                }
            }
            if let Some((_, remedy)) = REMEDIES.iter().find(|(words, _)| text.contains(words)) {
                text += &format!("; {remedy}");
            }
            io::Error::other(text)
        }
    }
}

fn describe(error: &object_store::Error) -> String {
    // The rest of a response's body may quote the request, with its token.
    if let Some(response) = last_response(error)
        && let Some(status) = response.status()
    {
        let body = response.body().unwrap_or_default();
        let reasons = ["Code", "Message"].iter().filter_map(|name| element(body, name));
        let reasons: String = reasons.map(|reason| format!(": {reason}")).collect();
        return format!("the server answered {status}{}", reasons.trim_end_matches('.'));
    }
    causes(error).map(ToString::to_string).fold(String::new(), |text, cause| match &*text {
        "" => cause,
        _ if text.contains(&cause) => text,
        _ => format!("{text}: {cause}"),
    })
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &dyn Error), |&error| error.source())
}

fn last_response(error: &object_store::Error) -> Option<&RetryError> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn element<'x>(xml: &'x str, name: &str) -> Option<&'x str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
