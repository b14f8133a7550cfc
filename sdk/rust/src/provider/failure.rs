//! Tells from a service's error what the kernel should do about it.

use std::time::SystemTime;

use papr_protocol::{Error, ErrorKind, Failure, FailureKind};
use serde_json::Value;

/// Services share no code for a full window, so it is known by its wording. All of an entry's phrases must appear.
const OVERFLOW: &[&[&str]] = &[
    &["prompt too long"],
    &["prompt is too long"],
    &["input is too long"],
    &["exceed", "context window"],
    &["exceed", "context length"],
    &["exceed", "context limit"],
    &["exceed", "context size"],
    &["maximum context length"],
    &["maximum prompt length"],
    &["maximum model length"],
    &["model token limit"],
    &["more than", "max tokens"],
    &["input token count", "exceed"],
    &["prompt exceeds max length"],
    &["range of input length"],
];
const RATE: &[&str] = &["per min", "rate limit"];
const SPENT: &[&str] = &["insufficient quota", "insufficient balance", "credit balance"];
/// Types of error that, arriving inside a stream, stand for a 4xx status.
const REFUSED: &[&str] =
    &["invalid", "authentication", "permission", "not found", "billing", "policy"];

/// A request that never got an answer, or whose answer broke off.
pub(super) fn transport_error(error: Error) -> Failure {
    let may_pass = matches!(error.kind, ErrorKind::Failed | ErrorKind::Timeout);
    Failure::new(if may_pass { FailureKind::Transient } else { FailureKind::Fatal }, error)
}

/// An error that came after HTTP 200. It is judged like the status that it stands for.
pub fn stream_error(error: &Value) -> Failure {
    let report = Report::of(error);
    let status = report.status.unwrap_or(if any(&report.codes, REFUSED) { 400 } else { 500 });
    Failure::new(report.kind(status), format!("the service reported: {}", report.message))
}

pub(super) fn http_error<'a>(
    status: u16,
    header: impl Fn(&str) -> Option<&'a str>,
    body: &str,
) -> Failure {
    let report = Report::of(&serde_json::from_str(body).unwrap_or_else(|_| body.into()));
    let kind = match (report.kind(status), header("x-should-retry")) {
        (FailureKind::Fatal, Some("true")) => FailureKind::Transient,
        (FailureKind::Transient, Some("false")) => FailureKind::Fatal,
        (kind, _) => kind,
    };
    let advice = match status {
        401 => "\nCheck the key: `papr connect` stores a new one.",
        404 => "\nCheck the model's name, and the base URL, which usually ends in /v1.",
        _ => "",
    };
    let colon = if report.message.is_empty() { "" } else { ": " };
    let message = format!("HTTP {status}{colon}{}{advice}", report.message);
    Failure { kind, message, retry_after_ms: retry_after_ms(header) }
}

fn retry_after_ms<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<u64> {
    let number = |name| header(name)?.trim().parse::<f64>().ok();
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    let until_date = || {
        // The server's own clock, so that ours may be wrong.
        let (then, now) = (date("retry-after")?, date("date").unwrap_or_else(SystemTime::now));
        Some(then.duration_since(now).unwrap_or_default().as_millis() as f64)
    };
    let seconds = number("retry-after").map(|seconds| seconds * 1000.0);
    number("retry-after-ms").or(seconds).or_else(until_date).map(|ms| ms as u64)
}

/// What an error's body says, whichever of the usual shapes it has.
struct Report {
    message: String,
    /// Its `type`, `code` and `status`, as lower-case words.
    codes: String,
    status: Option<u16>,
}

impl Report {
    fn of(body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let said = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
        let mut message = said.map_or_else(|| error.to_string(), String::from);
        // A router's own message says little, and the cause is in what it got from upstream.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {upstream}");
        }
        let codes = ["type", "code", "status"].map(|key| error[key].as_str().unwrap_or_default());
        let status = error["code"].as_u64().filter(|code| (400..600).contains(code));
        Self {
            message: excerpt(&message),
            codes: words(&codes.join(" ")),
            status: status.map(|code| code as u16),
        }
    }

    fn kind(&self, status: u16) -> FailureKind {
        let text = format!("{} {}", self.codes, words(&self.message));
        let says_full = OVERFLOW.iter().any(|all| all.iter().all(|phrase| text.contains(phrase)));
        match status {
            _ if any(&text, SPENT) => FailureKind::Fatal,
            429 => FailureKind::Transient,
            _ if (says_full || status == 413) && !any(&text, RATE) => FailureKind::Overflow,
            400 | 415 | 422 | 500 if text.contains("image") => FailureKind::Image,
            408 | 409 | 500 | 502.. => FailureKind::Transient,
            _ => FailureKind::Fatal,
        }
    }
}

fn words(text: &str) -> String {
    text.to_ascii_lowercase().replace('_', " ")
}

fn any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// The start of what a server sent, as one line that is safe to print.
pub(super) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(600);
    let words = text[..end].split(|c: char| c.is_control() || c == ' ');
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if end < text.len() { line + "…" } else { line }
}

#[cfg(test)]
mod tests {
    use FailureKind::*;
    use serde_json::json;

    use super::*;

    fn failure(status: u16, headers: &[(&str, &'static str)], body: &str) -> Failure {
        let header = |name: &str| headers.iter().find(|pair| pair.0 == name).map(|pair| pair.1);
        http_error(status, header, body)
    }

    #[test]
    fn errors_are_told_apart_by_status_and_wording() {
        for (status, message, kind) in [
            (400, "prompt is too long: 210000 tokens > 200000 maximum", Overflow),
            (400, "Prompt too long", Overflow),
            (400, "Your input exceeds the context window of this model", Overflow),
            (400, "This model's maximum context length is 8192 tokens", Overflow),
            (400, "request (9000 tokens) exceeds the available context size", Overflow),
            (400, "Your request exceeded model token limit: 262144", Overflow),
            (400, "tokens in request more than max tokens allowed", Overflow),
            (400, "The input token count (9) exceeds the maximum number allowed", Overflow),
            (500, "Context size has been exceeded.", Overflow),
            (413, "", Overflow),
            (413, "Request too large on tokens per minute (TPM)", Fatal),
            (429, "Request exceeds the context window of tokens per min", Transient),
            (429, "insufficient_quota", Fatal),
            (400, "Could not process image", Image),
            (404, "no model named gpt-image", Fatal),
            (400, "max_tokens must be positive", Fatal),
            (401, "bad key", Fatal),
            (408, "", Transient),
            (409, "", Transient),
            (501, "", Fatal),
            (503, "", Transient),
            (529, "Overloaded", Transient),
        ] {
            let body = json!({"error": {"message": message}}).to_string();
            assert_eq!(failure(status, &[], &body).kind, kind, "{status} {message}");
        }
    }

    #[test]
    fn the_cause_is_found_in_any_shape_of_body() {
        for body in [
            r#"{"error":{"message":"no good"}}"#,
            r#"[{"error":{"message":"no good","code":400}}]"#,
            r#"{"error":"no good"}"#,
            r#"{"error":null,"message":"no good"}"#,
            r#"{"detail":"no good"}"#,
            "no\u{1b}\r\n  good\n",
        ] {
            assert_eq!(failure(400, &[], body).message, "HTTP 400: no good");
        }
    }

    #[test]
    fn the_wait_is_read_in_milliseconds_seconds_or_as_a_date() {
        let wait = |headers: &[_]| failure(429, headers, "").retry_after_ms;
        assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "20")]), Some(20));
        assert_eq!(wait(&[("retry-after", "1.5")]), Some(1500));
        let now = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");
        assert_eq!(wait(&[("retry-after", "Sun, 06 Nov 1994 08:49:40 GMT"), now]), Some(3000));
        assert_eq!(wait(&[("retry-after", "soon")]), None);
    }

    #[test]
    fn an_error_in_the_stream_counts_as_its_status() {
        for (error, kind) in [
            (json!({"type": "overloaded_error", "message": "Overloaded"}), Transient),
            (json!({"code": 402, "message": "Pay"}), Fatal),
            (json!({"type": "invalid_request_error", "message": "No"}), Fatal),
            (json!({"code": "context_length_exceeded", "message": "No"}), Overflow),
            (json!("it broke"), Transient),
        ] {
            assert_eq!(stream_error(&error).kind, kind, "{error}");
        }
    }
}
