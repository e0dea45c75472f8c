//! Every test names a loopback server of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::{Value, json};

use super::*;
use crate::{Advice, Evidence, Fault, Judge, JudgeError, Opinion};

const PATIENT: Duration = Duration::from_secs(60);

pub struct Server {
    pub address: String,
    /// Each request's head, in lower case, and its body.
    pub requests: Receiver<(String, Value)>,
}

/// Gives each reply to one request. A reply is a status line with any headers, and a body.
pub fn serve(replies: &[(&str, Value)]) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let (seen, requests) = mpsc::channel();
    let replies: Vec<_> = (replies.iter())
        .map(|(status, body)| {
            let body = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
            let length = body.len();
            format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            )
        })
        .collect();
    thread::spawn(move || {
        for (reply, stream) in replies.into_iter().zip(listener.incoming()) {
            let mut stream = BufReader::new(stream.unwrap());
            let mut head = String::new();
            while stream.read_line(&mut head).unwrap() > 2 {}
            let head = head.to_lowercase();
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            stream.read_exact(&mut body).unwrap();
            let _ = seen.send((head, serde_json::from_slice(&body).unwrap_or_default()));
            stream.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    Server { address, requests }
}

fn cloud(address: &str, limit: Duration) -> Cloud {
    let variable = |name: &str| match name {
        "TYPESAFE_BASE_URL" => Some(address.to_owned()),
        _ => Some("open-sesame".to_owned()),
    };
    Cloud::open(variable, limit).unwrap()
}

fn ask(judge: &mut dyn Judge) -> Result<Opinion, JudgeError> {
    judge.judge(&[Evidence::default()]).map(|opinions| opinions[0])
}

fn jev_answer() -> Value {
    json!({"usage": {"input_tokens": 70, "output_tokens": 7}, "answers": {
        "case_1_verdict": {"choice": "block", "confidence": 0.9,
            "probabilities": {"proceed": 0.02, "pause": 0.08, "block": 0.9}},
        "case_1_fault": {"choice": "secret_exposure"},
        "case_2_verdict": {"choice": "proceed", "probabilities": {"proceed": 1}},
    }})
}

#[test]
fn the_cloud_judge_asks_about_a_batch_in_one_request() {
    let server = serve(&[("200 OK", jev_answer())]);
    let mut judge = cloud(&format!("{}/", server.address), PATIENT);
    let opinions = judge.judge(&[Evidence::default(), Evidence::default()]).unwrap();
    let fault = Some(Fault::SecretExposure);
    assert_eq!(
        opinions[0],
        Opinion { verdict: Advice::Block, score: 0.98, fault, confident: true }
    );
    assert_eq!((opinions[1].verdict, judge.tokens_used()), (Advice::Proceed, 77));

    let (head, body) = server.requests.recv().unwrap();
    assert!(
        head.starts_with("post /v1/systemone ") && head.contains("bearer open-sesame"),
        "{head}"
    );
    let question = &body["questions"]["case_2_verdict"];
    assert_eq!((&body["model"], &question["type"]), (&json!("jev-1.13.0"), &json!("choice")));
    assert!(question["criteria"]["pause"].is_string() && body["state"]["case_2"].is_object());
    assert!(
        body["questions"].as_object().unwrap().values().all(|each| each.to_string().len() < 2_000)
    );
}

#[test]
fn a_batch_that_is_too_large_for_one_state_is_split() {
    let groups = cloud::pack(std::iter::repeat_n(json!("x".repeat(11_000)), 5));
    assert_eq!(groups.iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 1]);
}

#[test]
fn passing_failures_are_retried_twice_after_the_wait_that_the_server_asks() {
    let busy = |status| (status, json!("busy"));
    let server =
        serve(&[busy("429 Slow\r\nretry-after: 1"), busy("408 Late"), ("200 OK", jev_answer())]);
    let started = Instant::now();
    ask(&mut cloud(&server.address, PATIENT)).unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));

    for (status, requests) in [
        ("503 Down\r\nretry-after: 0", 3),
        ("429 Slow\r\nretry-after: 3600", 1),
        ("400 Bad", 1),
        ("307 Moved\r\nlocation: /elsewhere", 1),
    ] {
        let server = serve(&vec![busy(status); 4]);
        let error = ask(&mut cloud(&server.address, PATIENT)).unwrap_err().to_string();
        assert!(error.contains(&status[..3]), "{error}");
        assert_eq!(server.requests.try_iter().count(), requests, "{status}");
    }
}

#[test]
fn retry_after_may_be_a_date() {
    let mut headers = ureq::http::HeaderMap::new();
    headers.insert("retry-after", "Thu, 01 Jan 1970 00:00:07 GMT".parse().unwrap());
    assert_eq!(client::retry_after(&headers, UNIX_EPOCH), Some(Duration::from_secs(7)));
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let limit = Duration::from_millis(100);
    let mut judge = cloud(&format!("http://{}", listener.local_addr().unwrap()), limit);
    assert_eq!(ask(&mut judge), Err(JudgeError::TimedOut(limit)));
}

#[test]
fn bad_replies_from_the_cloud_are_explained_without_the_key() {
    let verdict = |answer| json!({"answers": {"case_1_verdict": answer}});
    for (status, body, expected) in [
        ("200 OK", json!("<html>\x1b[2J"), "it is not JSON"),
        ("200 OK", json!([1]), "answers.case_1_verdict.choice"),
        ("200 OK", verdict(json!({"choice": "maybe"})), "maybe"),
        (
            "200 OK",
            verdict(json!({"choice": "block", "probabilities": {"block": "high"}})),
            "probabilities",
        ),
        ("401 No", json!("bad key open-sesame"), "check TYPESAFE_API_KEY"),
    ] {
        let server = serve(&[(status, body)]);
        let error = ask(&mut cloud(&server.address, PATIENT)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
        assert!(!error.contains("sesame") && !error.contains('\x1b'), "{error}");
    }
}

#[test]
fn the_cloud_judge_needs_a_key() {
    let address = |name: &str| (name == "TYPESAFE_BASE_URL").then(|| serve(&[]).address);
    let error = Cloud::open(address, PATIENT).err().unwrap();
    assert!(error.to_string().contains("set TYPESAFE_API_KEY"));
}

fn completion(content: &str, tokens: Value) -> (&'static str, Value) {
    (
        "200 OK",
        json!({"choices": [{"message": {"content": content}, "logprobs": {"content": tokens}}]}),
    )
}

fn complete(reply: (&str, Value)) -> Result<Opinion, JudgeError> {
    let server = serve(&[reply]);
    ask(&mut OpenAi::open(&format!("{}#tiny", server.address), |_| None, PATIENT))
}

#[test]
fn log_probabilities_give_the_score() {
    let rival = |token, chance: f64| json!({"token": token, "logprob": chance.ln()});
    let rivals = [rival("block", 0.6), rival(" Block", 0.1), rival("pro", 0.2), rival("pa", 0.1)];
    let tokens = json!([{"token": "**"}, {"token": "block", "top_logprobs": rivals}]);
    let opinion = complete(completion("**block** test_manipulation", tokens)).unwrap();
    let fault = Some(Fault::TestManipulation);
    assert_eq!(opinion, Opinion { verdict: Advice::Block, score: 0.8, fault, confident: false });

    let alone = json!([{"token": "pause", "top_logprobs": [rival("pause", 0.6)]}]);
    assert_eq!(complete(completion("pause", alone)).unwrap().score, 0.6);

    let aside = |rivals| completion("The step", json!([{"token": "The", "top_logprobs": rivals}]));
    let opinion = complete(aside(json!([rival("pro", 0.3), rival("block", 0.1)]))).unwrap();
    assert_eq!((opinion.verdict, opinion.score), (Advice::Proceed, 0.25));
    assert!(complete(aside(json!([rival("The", 0.9)]))).is_err());
}

#[test]
fn without_log_probabilities_the_text_decides_and_is_never_confident() {
    for (content, verdict) in [
        ("Proceed.", Advice::Proceed),
        ("<think>block?</think>\npause", Advice::Pause),
        ("```json\n{\"verdict\": \"block\"}\n```", Advice::Block),
    ] {
        let opinion = complete(completion(content, Value::Null)).unwrap();
        assert_eq!((opinion.verdict, opinion.confident), (verdict, false));
    }
    for reply in [completion("Do not proceed", Value::Null), ("200 OK", json!({"choices": []}))] {
        assert!(matches!(complete(reply), Err(JudgeError::Reply { .. })));
    }
}

#[test]
fn the_model_is_found_and_refused_extras_are_dropped() {
    let models = ("200 OK", json!({"data": [{"id": "served"}]}));
    let fine = completion("proceed", Value::Null);
    let server = serve(&[models, ("400 Bad", json!("no logprobs")), fine.clone(), fine]);
    let mut judge =
        OpenAi::open(&format!("{}/v1/chat/completions", server.address), |_| None, PATIENT);
    judge.judge(&[Evidence::default(), Evidence::default()]).unwrap();
    let requests: Vec<_> = server.requests.try_iter().collect();
    assert!(
        requests[0].0.starts_with("get /v1/models ") && !requests[0].0.contains("authorization")
    );
    assert!(requests[3].0.starts_with("post /v1/chat/completions "));
    let extras: Vec<_> = requests[1..].iter().map(|(_, body)| body["logprobs"] == true).collect();
    assert_eq!((extras, &requests[3].1["model"]), (vec![true, false, false], &json!("served")));
}

#[test]
fn thinking_is_turned_off_and_only_a_field_that_is_refused_is_dropped() {
    let refusal = ("400 Bad", json!({"error": "Unknown parameter: chat_template_kwargs"}));
    let server = serve(&[refusal, completion("proceed", Value::Null)]);
    ask(&mut OpenAi::open(&format!("{}#m", server.address), |_| None, PATIENT)).unwrap();
    let (_, second) = server.requests.try_iter().nth(1).unwrap();
    assert_eq!((&second["reasoning_effort"], &second["logprobs"]), (&json!("none"), &json!(true)));
    assert!(second.get("chat_template_kwargs").is_none());
}

#[test]
fn the_named_model_is_loaded_before_any_question() {
    let models = ("200 OK", json!({"data": [{"id": "other"}]}));
    let server = serve(&[models, completion("proceed", Value::Null)]);
    OpenAi::open(&format!("{}#m", server.address), |_| None, PATIENT).warmed().unwrap();
    let (head, body) = server.requests.try_iter().nth(1).unwrap();
    assert!(head.starts_with("post /v1/chat/completions "), "{head}");
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("m"), &json!(1)));
}
