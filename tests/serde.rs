//! Saving keys. A `KeyInfo` as JSON is a stored format, so the fixture must never change.

#[path = "support/rig.rs"]
mod rig;
#[path = "support/watchdog.rs"]
mod watchdog;

use std::collections::BTreeMap;
use std::time::Duration;

use requeue::DelayReason::{Cooldown, Debounce, Postponed, RateLimit, Retry, Timer};
use requeue::{Failure, KeyInfo, Keyed, ObjectKey, Queue, ThreadPool};
use serde_json::{Value, from_str, json, to_string, to_value};

use rig::*;

const FIXTURE: &str = include_str!("fixtures/key_info.json");

fn fixture() -> Vec<KeyInfo<Key>> {
    from_str(FIXTURE).unwrap()
}

#[test]
fn the_fixture_is_read_with_every_field_state_and_reason() {
    let keys = fixture();
    let expected = "running running retries=2 priority=-1, ready ready priority=7, debounce in 1s, \
        cooldown in 2s, limited in 3s, retry in 4s retries=1, postponed in 5s, timer in 6.25s";
    assert_eq!(describe(&keys), expected);
    assert_eq!(keys[0].running_for, ms(1500));
    let reasons: Vec<_> = keys.iter().filter_map(|info| info.delayed_by).collect();
    assert_eq!(reasons, [Debounce, Cooldown, RateLimit, Retry, Postponed, Timer]);
}

#[test]
fn what_is_written_has_every_field_of_the_fixture() {
    let saved: Vec<BTreeMap<String, Value>> = from_str(FIXTURE).unwrap();
    for (info, saved) in fixture().iter().zip(saved) {
        let written = to_value(info).unwrap();
        saved.iter().for_each(|(field, value)| assert_eq!(written.get(field), Some(value)));
    }
}

#[test]
fn only_the_key_is_required_and_unknown_fields_are_ignored() {
    for text in [r#"{"key":"a"}"#, r#"{"key":"a","from_a_later_release":1}"#] {
        assert_eq!(from_str::<KeyInfo<Key>>(text).unwrap(), KeyInfo::new("a"));
    }
    let error = from_str::<KeyInfo<Key>>(r#"{"retries":1}"#).unwrap_err();
    assert!(error.to_string().contains("`key`"), "{error}");
}

#[test]
fn a_reports_keys_come_back_as_they_were() {
    let q = Rig::new();
    q.put_with("fails", priority(-2).retries(3));
    q.put("busy");
    q.put_with("later", after(70));
    q.add_after("never", Duration::MAX).unwrap();
    q.close();
    let report = ThreadPool::builder(&q).run(|key, _| match *key {
        "busy" => Err(Failure::postpone("429", HOUR)),
        _ => Err("boom".into()),
    });
    let unfinished = report.unwrap().unfinished;
    assert_eq!(unfinished.len(), 4);

    let (saved, next) = (to_string(&unfinished).unwrap().leak(), Rig::new());
    for info in from_str::<Vec<KeyInfo<Key>>>(saved).unwrap() {
        next.restore(info).unwrap();
    }
    assert_eq!(next.snapshot(), unfinished);
}

#[test]
fn an_object_key_is_its_text_also_as_the_key_of_a_map() {
    for text in ["default/web", "node-1", "größe/\"a\""] {
        let key: ObjectKey = text.parse().unwrap();
        assert_eq!(to_value(&key).unwrap(), json!(text));
        let map = BTreeMap::from([(key.clone(), KeyInfo::new(key))]);
        assert_eq!(from_str::<BTreeMap<_, _>>(&to_string(&map).unwrap()).unwrap(), map);
    }
}

#[test]
fn a_bad_object_key_is_an_error_that_names_it() {
    for (text, problem) in [(r#""a/b/c""#, "slash"), (r#""""#, "empty"), ("7", "string")] {
        let message = from_str::<ObjectKey>(text).unwrap_err().to_string();
        assert!(message.contains(text) && message.contains(problem), "{message}");
    }
}

#[test]
fn a_keyed_is_an_object_with_its_key_and_its_value() {
    let text = r#"{"key":"a","value":[1,2]}"#;
    assert_eq!(to_string(&Keyed::new("a", [1, 2])).unwrap(), text);
    let Keyed { key, value } = from_str::<Keyed<String, Vec<u8>>>(text).unwrap();
    assert_eq!((key.as_str(), value), ("a", vec![1, 2]));
    let error = from_str::<Keyed<String, u8>>(r#"{"key":"a"}"#).unwrap_err();
    assert!(error.to_string().contains("`value`"), "{error}");
}

#[test]
fn a_saved_key_comes_back_with_its_newest_value() {
    let (old, new) = (Queue::new(), Queue::<Keyed<String, u32>>::new());
    old.add_all([Keyed::new("a", 1), Keyed::new("a", 2)]).unwrap();
    for info in from_str::<Vec<_>>(&to_string(&old.snapshot()).unwrap()).unwrap() {
        new.restore(info).unwrap();
    }
    let task = new.try_take().unwrap();
    assert_eq!((task.key().key.as_str(), task.key().value), ("a", 2));
}
