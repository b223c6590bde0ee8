//! `Retry-After` in each of its forms.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use service_support::http::{HeaderMap, header, retry_after};

use crate::{FAST, HOUR, Home, PROGRAM, id_of, of_tenant, unfinished};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// A 429 and a 413 with seconds, and a 503 with a date.
const ENDPOINTS: [(&str, u16); 3] = [("busy", 429), ("full", 413), ("maintenance", 503)];

/// Runs `first` and then another tenant's webhook, and returns the delay that `first` is left with.
fn delay_left(first: Value, seconds: u64) -> Duration {
    let second = of_tenant("other", 2, "healthy");
    let home = Home::with_unfinished(SystemTime::now(), &[first.clone(), second]);
    home.run(&format!("{FAST} --workers 1 --retry-after {seconds} --stop-after 1"));
    let [left] = home.saved("unfinished").try_into().unwrap();
    assert_eq!((id_of(&left), &left["retries"]), (1, &first["retries"]));
    serde_json::from_value(left["due_in"].clone()).unwrap()
}

#[test]
fn it_is_honoured_on_a_429_a_413_and_a_503_and_costs_no_retry() {
    for (endpoint, _) in ENDPOINTS {
        let left = delay_left(unfinished(1, endpoint, Duration::ZERO, 0, 3), HOUR.as_secs());
        assert!(HOUR * 3 / 4 < left && left <= HOUR, "{endpoint}: {left:?}");
    }
}

#[test]
fn a_huge_one_is_cut_to_a_day_also_in_a_saved_state() {
    let asked = ENDPOINTS.map(|(endpoint, _)| unfinished(1, endpoint, Duration::ZERO, 0, 0));
    for webhook in asked.into_iter().chain([unfinished(1, "busy", Duration::MAX, 0, 0)]) {
        let left = delay_left(webhook.clone(), u64::MAX);
        assert!(DAY - HOUR < left && left <= DAY, "{webhook}: {left:?}");
    }
}

#[test]
fn zero_or_a_past_date_waits_a_second() {
    for (endpoint, status) in ENDPOINTS {
        let saved = [unfinished(1, endpoint, Duration::ZERO, 0, 3)];
        let home = Home::with_unfinished(SystemTime::now(), &saved);
        LazyLock::force(&PROGRAM);
        let began = Instant::now();
        let log = home.run(&format!("{FAST} --retry-after 0"));
        assert!(began.elapsed() >= Duration::from_secs(1), "{endpoint}");
        assert_eq!(Vec::from_iter(log.iter().map(|request| request.status)), [status, 200]);
    }
}

#[test]
fn forms_that_this_server_never_sends_are_read_too() {
    for (text, wait) in [
        (" 120 ", Some(Duration::from_secs(120))),
        ("99999999999999999999999", Some(DAY)),
        ("Fri, 31 Dec 9999 23:59:59 GMT", Some(DAY)),
        ("Sunday, 06-Nov-94 08:49:37 GMT", Some(Duration::ZERO)),
        ("Sun Nov  6 08:49:37 1994", Some(Duration::ZERO)),
        ("-1", None),
        ("soon", None),
        ("", None),
    ] {
        let headers = HeaderMap::from_iter([(header::RETRY_AFTER, text.parse().unwrap())]);
        assert_eq!(retry_after(&headers, DAY), wait, "{text:?}");
    }
}
