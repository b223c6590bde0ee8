//! "namespace/name" keys.

use std::collections::HashSet;

use requeue::ObjectKey;

fn key(text: &str) -> ObjectKey {
    text.parse().unwrap()
}

#[test]
fn text_and_parts_make_the_same_key() {
    for (text, namespace, name) in [
        ("default/web", Some("default"), "web"),
        ("node-1", None, "node-1"),
        ("größe/ a b", Some("größe"), " a b"),
    ] {
        let built = ObjectKey::new(namespace, name).unwrap();
        assert_eq!((built.namespace(), built.name()), (namespace, name));
        assert_eq!(built.to_string(), text);
        assert_eq!(built, key(text));
    }
}

#[test]
fn text_with_an_empty_part_or_two_slashes_is_refused_and_quoted() {
    for text in ["", "/", "/web", "default/", "a/b/c", "a//b"] {
        let message = text.parse::<ObjectKey>().unwrap_err().to_string();
        assert!(message.contains(&format!("{text:?}")), "{message}");
    }
}

#[test]
fn a_part_that_is_empty_or_has_a_slash_is_refused_with_the_cause() {
    for (namespace, name, cause) in [
        (None, "", "empty"),
        (Some("a"), "", "empty"),
        (Some(""), "b", "empty"),
        (None, "a/b", "slash"),
        (Some("a"), "b/c", "slash"),
        (Some("a/b"), "c", "slash"),
    ] {
        let message = ObjectKey::new(namespace, name).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn keys_differ_by_either_part() {
    let keys = ["a/b", "a/b", "b/a", "a/c", "b", "ab"].map(key);
    assert_eq!(HashSet::from(keys).len(), 5);
}

#[test]
fn keys_sort_by_namespace_and_then_name() {
    assert!(["a/a", "a/z", "b/a"].map(key).is_sorted_by(|a, b| a < b));
}
