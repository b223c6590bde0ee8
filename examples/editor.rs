//! An editor's background analyser. It pauses while a project loads, favours the visible file,
//! restarts on an edit, and lets a request wait for a fresh result.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use requeue::{AddOptions, BoxError, Outcome, Queue, ThreadPool};

const VISIBLE: i32 = 1;

#[derive(Default)]
struct Project {
    texts: Mutex<HashMap<&'static str, String>>,
    word_counts: Mutex<HashMap<&'static str, usize>>,
}

fn main() -> Result<(), BoxError> {
    let (queue, project) = (Queue::new(), Arc::new(Project::default()));
    let (began, has_begun) = mpsc::channel();
    let analysed = Arc::clone(&project);
    let pool = ThreadPool::builder(&queue)
        .workers(1)
        .on_finish(|run| match run.outcome {
            Outcome::Succeeded => println!("{}: analysed", run.key),
            Outcome::Interrupted(_) => println!("{}: out of date, starting again", run.key),
            other => println!("{}: {other:?}", run.key),
        })
        .spawn(move |&file, ctx| {
            let words = analysed.texts.lock()[file].split_whitespace().count();
            began.send(words)?;
            for _ in 0..words {
                // This stands for slow work. It fails at once if the run is interrupted.
                ctx.sleep(Duration::from_millis(1))?;
            }
            analysed.word_counts.lock().insert(file, words);
            Ok(())
        })?;

    // Nothing starts during the pause, so the visible file goes first although it is loaded last.
    queue.pause();
    for file in ["notes.md", "todo.md", "story.md"] {
        project.texts.lock().insert(file, "a first draft".to_owned());
        queue.add(file)?;
    }
    queue.set_priority(&"story.md", VISIBLE);
    println!("loaded {} files", queue.stats().ready);
    queue.resume();
    queue.wait_idle()?;

    // The text changes before the add, so the run that serves the add reads the new text.
    let edit = |file, text: &str| {
        project.texts.lock().insert(file, text.to_owned());
        queue.add_tracked(file, AddOptions::new().priority(VISIBLE).interrupt())
    };

    // The user pastes far too much, and undoes that once its long analysis has begun.
    edit("story.md", &"word ".repeat(100_000))?;
    while has_begun.recv()? != 100_000 {}
    let last_edit = edit("story.md", "a much better second draft")?;

    // A request waits for the last edit. No run that began before that edit can answer it.
    last_edit.wait()?;
    println!("story.md has {} words", project.word_counts.lock()["story.md"]);

    let stats = pool.shutdown()?.stats;
    println!("{} analysed, {} interrupted", stats.succeeded, stats.cancelled);
    Ok(())
}
