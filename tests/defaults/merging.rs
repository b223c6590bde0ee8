//! Which run sees which values under `merge_with`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use requeue::{Failure, KeyInfo, Keyed, RunContext};

use crate::rig::{ms, secs};
use crate::scene::{Notes, Scene, crash};

/// Its letters show what was merged, and in which order. A merge with "!" panics.
type Text = Keyed<(), String>;

fn text(letters: &str) -> Text {
    Keyed::new((), letters.to_owned())
}

fn appending() -> Scene<Text> {
    Scene::with(|queue| {
        queue.merge_with(|older: &mut Text, newer| {
            if newer.value == "!" {
                crash();
            }
            older.value += &newer.value;
        })
    })
}

/// Adds "a" and "b", and then does `first_run`. Returns what each run saw, and the values that failed.
fn runs_after(first_run: fn(&RunContext<Text>) -> Result<(), Failure>) -> [String; 2] {
    let (scene, (note, seen)) = (appending(), Notes::pair());
    scene.add_all(["a", "b"].map(text)).unwrap();
    let pool = scene.pool().spawn(move |key, ctx| match note.push(key.value.clone()) {
        0 => first_run(ctx),
        _ => Ok(()),
    });
    let _pool = pool.unwrap();
    scene.pass_all_retries();
    let failed = Vec::from_iter(scene.take_failed().into_iter().map(|failed| failed.key.value));
    [seen.all().join(" "), failed.join(" ")]
}

fn add_two(ctx: &RunContext<Text>) {
    ctx.queue().add_all(["c", "d"].map(text)).unwrap();
}

#[test]
fn what_comes_during_a_run_that_succeeds_starts_afresh() {
    let runs = runs_after(|ctx| {
        add_two(ctx);
        Ok(())
    });
    assert_eq!(runs, ["ab cd", ""]);
}

#[test]
fn what_comes_during_a_run_that_is_tried_again_is_merged_with_its_own() {
    let retried = runs_after(|ctx| {
        add_two(ctx);
        Err("down".into())
    });
    let postponed = runs_after(|ctx| {
        add_two(ctx);
        Err(Failure::postpone("429", secs(1)))
    });
    assert_eq!([retried, postponed], [["ab abcd", ""]; 2]);
}

#[test]
fn a_value_that_is_given_up_is_listed_although_its_key_stays() {
    let runs = runs_after(|ctx| {
        add_two(ctx);
        Err(Failure::permanent("refused"))
    });
    assert_eq!(runs, ["ab cd", "ab"]);
}

#[test]
fn a_value_that_is_removed_during_its_run_does_not_come_back() {
    let runs = runs_after(|ctx| {
        ctx.queue().add(text("x"))?;
        ctx.queue().remove(&());
        add_two(ctx);
        Err("down".into())
    });
    assert_eq!(runs, ["ab cd", ""]);
}

#[test]
fn no_later_add_takes_a_value_off_the_failed_list() {
    let scene = appending();
    let _pool = scene.pool().spawn(|_, _| Err(Failure::permanent("refused"))).unwrap();
    for letter in ["a", "b"] {
        scene.add(text(letter)).unwrap();
        scene.settle();
    }

    assert_eq!(
        Vec::from_iter(scene.take_failed().iter().map(|failed| &failed.key.value)),
        ["a", "b"]
    );
}

#[test]
fn a_repeat_shows_the_same_value_until_an_add_replaces_it() {
    let (scene, (note, seen)) = (appending(), Notes::pair());
    let pool = scene.pool().spawn(move |key, ctx| {
        note.push(key.value.clone());
        ctx.repeat_every(ms(10));
        Ok(())
    });
    let _pool = pool.unwrap();
    scene.add(text("a")).unwrap();
    scene.pass(ms(10));
    scene.pause();
    scene.add_all(["b", "c"].map(text)).unwrap();
    scene.resume();
    scene.pass(ms(10));

    assert_eq!(seen.all(), ["a", "a", "bc", "bc"]);
}

#[test]
fn a_restored_value_is_the_older_and_add_ref_is_a_full_add() {
    let scene = appending();
    scene.add(text("b")).unwrap();
    scene.restore(KeyInfo::new(text("a"))).unwrap();
    scene.add_ref(&text("c")).unwrap();

    assert_eq!(scene.try_take().unwrap().key().value, "abc");
}

#[test]
fn an_add_passes_on_the_panic_of_a_merge_and_the_queue_stays_whole() {
    let scene = appending();
    scene.add(text("a")).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| scene.add(text("!")))).is_err());
    scene.add(text("b")).unwrap();

    assert_eq!(scene.try_take().unwrap().key().value, "ab");
}

#[test]
fn the_older_value_stays_if_a_merge_panics_at_the_end_of_a_run() {
    let runs = runs_after(|ctx| {
        ctx.queue().add(text("!"))?;
        Err("down".into())
    });
    assert_eq!(runs, ["ab ab", ""]);
}
