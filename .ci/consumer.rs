//! A user's first program, built by package.sh with nothing but `requeue`.

use requeue::{BoxError, Failure, Queue, ThreadPool};

fn main() -> Result<(), BoxError> {
    let queue = Queue::new();
    queue.add_all(["a", "b", "a", "bad"])?;
    let pool = ThreadPool::builder(&queue).spawn(|&key, ctx| match (key, ctx.retries()) {
        ("bad", _) => Err(Failure::permanent("never")),
        (_, 0) => Err("not yet".into()),
        _ => Ok(()),
    })?;
    assert_eq!(pool.finish().unwrap_err().to_string(), r#"1 key(s) failed: "bad": never"#);
    let stats = queue.stats();
    assert_eq!((stats.merged, stats.retried, stats.succeeded), (1, 2, 2));
    println!("{stats:?}");
    Ok(())
}
