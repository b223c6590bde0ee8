//! A pool that is dropped or joined on one of its own threads, which it cannot wait for.

use std::sync::Arc;

use crossbeam_channel::bounded;
use requeue::{PoolErrorKind, ThreadPool};

use crate::key::Key;
use crate::scene::{Site, scenario};

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Handler,
    Hook,
    Routine,
    Check,
    Init,
    KeyDrop,
}

const PLACES: [Place; 6] =
    [Place::Handler, Place::Hook, Place::Routine, Place::Check, Place::Init, Place::KeyDrop];

/// Hands a pool to its own code at `place`, which ends it. The shutdown must run to its end.
fn end_at(
    place: Place,
    end: fn(ThreadPool<Key>) -> Option<PoolErrorKind>,
) -> Option<PoolErrorKind> {
    scenario(move |scene| {
        let queue = scene.queue(5);
        let (give_pool, given_pool) = bounded(1);
        let (give_result, result) = bounded(1);
        let reach = Arc::new(move |reached: Place| {
            // The first to arrive gets the pool, and the others find the channel closed.
            if let Some(Ok(pool)) = (reached == place).then(|| given_pool.recv()) {
                give_result.send(end(pool)).unwrap();
            }
        });
        let at = |reached| {
            let reach = Arc::clone(&reach);
            move || reach(reached)
        };
        let [handler, hook, routine, check, init, key_drop] = PLACES.map(at);
        scene.at(Site::Drop, key_drop);

        let succeed = scene.handler();
        let pool = ThreadPool::builder(&queue)
            .workers(2)
            .on_finish(move |_| hook())
            .routine("own", move |_| {
                routine();
                Ok(())
            })
            .wait_for("own", move || {
                check();
                true
            })
            .spawn_init(
                move |_| {
                    init();
                    Ok(())
                },
                move |(), key, context| {
                    handler();
                    succeed(key, context)
                },
            );
        give_pool.send(pool.unwrap()).unwrap();
        drop(give_pool);

        let result = result.recv().unwrap();
        // Afterwards, only the delay thread of the queue stays.
        queue.wait_idle().expect("a shutdown runs the ready keys");
        scene.await_threads(1);
        assert!(queue.is_closed());
        result
    })
}

#[test]
fn dropping_a_pool_on_its_own_thread_shuts_it_down_without_waiting() {
    for place in PLACES {
        end_at(place, |pool| {
            drop(pool);
            None
        });
    }
}

#[test]
fn joining_a_pool_on_its_own_thread_is_an_error() {
    for place in PLACES {
        for result in [
            end_at(place, |pool| Some(pool.join().err()?.kind())),
            end_at(place, |pool| Some(pool.finish().err()?.kind())),
            end_at(place, |pool| Some(pool.shutdown().err()?.kind())),
        ] {
            assert_eq!(result, Some(PoolErrorKind::WouldDeadlock));
        }
    }
}

#[test]
fn a_detached_pool_may_hold_the_last_handle_of_its_queue() {
    scenario(|scene| {
        let queue = scene.queue(5);
        let (release, released) = bounded::<()>(0);
        let handler = scene.handler_after(move |_, context| {
            released.recv().expect_err("nothing is sent");
            context.queue().close();
            Ok(())
        });
        let pool = ThreadPool::builder(&queue).workers(2).spawn(handler);
        pool.unwrap().detach();
        // The workers, the pool's own thread and the delay thread.
        scene.await_threads(4);
        drop(queue);
        drop(release);
    });
}
