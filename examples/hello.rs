//! The smallest tour: duplicates merge, a failure is retried, and the report says what happened.

use requeue::{BoxError, Queue, ThreadPool};

fn main() -> Result<(), BoxError> {
    let queue = Queue::new();
    for name in ["Ada", "Grace", "Ada"] {
        queue.add(name)?; // Ada is already waiting the second time, so she is greeted once.
    }

    let pool = ThreadPool::builder(&queue).spawn(|&name, ctx| {
        if name == "Grace" && ctx.retries() == 0 {
            println!("{name} is busy");
            return Err("no answer".into()); // The key runs again after a short wait.
        }
        println!("hello, {name}");
        Ok(())
    })?;

    // This waits for the retry too. Had a key failed for good, it would be an error that names it.
    let report = pool.finish()?;
    let (stats, left) = (report.stats, report.unfinished.len());
    let (greeted, merged, retried) = (stats.succeeded, stats.merged, stats.retried);
    println!("{greeted} greeted, {merged} merged, {retried} retried, {left} left");
    Ok(())
}
