//! Uploads files to a flaky server, shows the progress, and prints each file's result.
//!
//! `collect` is a parallel map with retries. Each file ends with its URL or with its failure.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Context, ensure};
use requeue::{Failure, Outcome, Queue, ThreadPool};

const FILES: [&str; 6] = ["a.jpg", "b.jpg", "c.jpg", "holiday.mov", "notes.txt", "song.mp3"];

fn main() -> anyhow::Result<()> {
    let (queue, ended) = (Queue::new(), AtomicU32::new(0));
    queue.add_all(FILES)?;
    let results = ThreadPool::builder(&queue)
        .max_retries(5)
        .on_finish(|run| {
            if matches!(run.outcome, Outcome::Succeeded | Outcome::GaveUp(_)) {
                eprintln!("{} of {}", ended.fetch_add(1, Relaxed) + 1, FILES.len());
            }
        })
        .collect(|file, _| match put(file).context("cannot upload it")? {
            Answer::Stored { url } => Ok(url),
            Answer::TooLarge => Err(Failure::permanent("it is too large")), // No retry can help.
        })?;

    let mut failed = Vec::new();
    for file in FILES {
        match &results[file] {
            Ok(url) => println!("{file}: {url}"),
            Err(failure) => {
                println!("{file}: {failure:#}");
                failed.push(file);
            }
        }
    }
    ensure!(failed.is_empty(), "not uploaded: {}", failed.join(", "));
    Ok(())
}

// The world outside.

enum Answer {
    Stored { url: String },
    TooLarge,
}

/// The server drops its first three requests, and never answers for one file.
fn put(file: &str) -> anyhow::Result<Answer> {
    static REQUESTS: AtomicU32 = AtomicU32::new(0);
    ensure!(REQUESTS.fetch_add(1, Relaxed) >= 3, "connection reset");
    ensure!(file != "song.mp3", "timed out");
    Ok(match file {
        "holiday.mov" => Answer::TooLarge,
        _ => Answer::Stored { url: format!("https://files.example/{file}") },
    })
}
