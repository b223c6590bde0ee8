//! An editor's background analyser. It pauses while a project loads, favours the visible file,
//! restarts on an edit, and lets a request wait for a fresh result.
//!
//! Each key carries its file's text. Of several edits, the newest is the one that is analysed.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use requeue::{AddOptions, BoxError, Keyed, Outcome, Queue, ThreadPool};

const VISIBLE: i32 = 1;

/// A file's name and its text. Each run clones this, so the text is in an `Arc`.
type File = Keyed<&'static str, Arc<str>>;

fn main() -> Result<(), BoxError> {
    let queue = Queue::<File>::new();
    let ((began, has_begun), (publish, results)) = (mpsc::channel(), mpsc::channel());
    let pool = ThreadPool::builder(&queue)
        .workers(1)
        .on_finish(|run| match run.outcome {
            Outcome::Succeeded => println!("{}: analysed", run.key.key),
            Outcome::Interrupted(_) => println!("{}: out of date, starting again", run.key.key),
            other => println!("{}: {other:?}", run.key.key),
        })
        .spawn(move |Keyed { key: name, value: text }, ctx| {
            let words = text.split_whitespace().count();
            began.send(words)?;
            for _ in 0..words {
                // This stands for slow work. It fails at once if the run is interrupted.
                ctx.sleep(Duration::from_millis(1))?;
            }
            Ok(publish.send(format!("{name} has {words} words"))?)
        })?;

    // Nothing starts during the pause, so the visible file goes first although it is loaded last.
    queue.pause();
    for name in ["notes.md", "todo.md", "story.md"] {
        queue.add(File::new(name, "a first draft".into()))?;
    }
    queue.set_priority(&"story.md", VISIBLE);
    println!("loaded {} files", queue.stats().ready);
    queue.resume();
    queue.wait_idle()?;

    let edit = |name, text: &str| {
        let options = AddOptions::new().priority(VISIBLE).interrupt();
        queue.add_tracked(File::new(name, text.into()), options)
    };

    // The user pastes far too much, and undoes that once its long analysis has begun.
    edit("story.md", &"word ".repeat(100_000))?;
    while has_begun.recv()? != 100_000 {}
    let last_edit = edit("story.md", "a much better second draft")?;

    // A request waits for the last edit. No run that began before that edit can answer it.
    last_edit.wait()?;
    println!("{}", results.try_iter().last().ok_or("there is no result")?);

    let stats = pool.shutdown()?.stats;
    println!("{} analysed, {} interrupted", stats.succeeded, stats.cancelled);
    Ok(())
}
