//! The smallest tour: duplicates merge, a failure is retried, and the report says what happened.

use requeue::{BoxError, Queue, ThreadPool};

fn main() -> Result<(), BoxError> {
    env_logger::init(); // A key that is given up is logged, so without a logger nobody hears of it.
    let queue = Queue::new();
    for name in ["Ada", "Grace", "Ada"] {
        queue.add(name)?; // Ada is already waiting the second time, so she is greeted once.
    }

    let pool = ThreadPool::builder(&queue).workers(2).spawn(|&name, ctx| {
        if name == "Grace" && ctx.retries() == 0 {
            println!("{name} is busy");
            return Err("no answer".into()); // The key runs again after a short wait.
        }
        println!("hello, {name}");
        Ok(())
    })?;

    let report = pool.finish()?; // Waits for the retry too, then joins the workers.
    let (stats, left) = (report.stats, report.unfinished.len());
    let (greeted, merged, retried) = (stats.succeeded, stats.merged, stats.retried);
    println!("{greeted} greeted, {merged} merged, {retried} retried, {left} left");
    Ok(())
}
