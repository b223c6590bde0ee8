//! A user's first program, built by package.sh with nothing but `requeue`.

use requeue::{BoxError, Queue, ThreadPool};

fn main() -> Result<(), BoxError> {
    let queue = Queue::new();
    for key in ["a", "b", "a"] {
        queue.add(key)?;
    }
    let pool = ThreadPool::builder(&queue).spawn(|_, ctx| match ctx.retries() {
        0 => Err("not yet".into()),
        _ => Ok(()),
    })?;
    let stats = pool.finish()?.stats;
    assert_eq!((stats.merged, stats.retried, stats.succeeded), (1, 2, 2));
    println!("{stats:?}");
    Ok(())
}
