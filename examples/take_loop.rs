//! A queue with no pool: your own thread takes each key, and says how its run ended.

use requeue::{BoxError, Queue};

fn main() -> Result<(), BoxError> {
    let queue = Queue::new();
    for file in ["a.txt", "b.txt", "c.exe"] {
        queue.add(file)?;
    }

    std::thread::scope(|scope| {
        scope.spawn(|| {
            // `take` blocks until a key is ready, and returns `None` after the close.
            while let Some(task) = queue.take() {
                let file = *task.key();
                if file.ends_with(".exe") {
                    println!("{file}: refused");
                    task.give_up();
                } else if file == "b.txt" && task.retries() == 0 {
                    println!("{file}: timed out, will retry");
                    task.retry();
                } else {
                    println!("{file}: sent");
                    task.done();
                }
            }
        });
        queue.wait_idle().expect("the queue is open"); // Waits for the retry too.
        queue.close();
    });
    println!("{} sent, {} given up", queue.stats().succeeded, queue.stats().given_up);
    Ok(())
}
