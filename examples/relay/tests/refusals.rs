//! Rows that the target refuses or that are large, and a target that refuses every write.

use crate::relay::{self, LONG_LEASE, OVERWRITE};
use crate::server::two_databases;

/// The multiples of 1021 are all in one shard.
const ONE_SHARD: &str =
    "insert into documents select n * 1021, 'a' from generate_series(1, 100) n;";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_is_named_and_the_rest_goes_through_whatever_the_code_of_its_refusal() {
    let (_server, source, target) = two_databases();
    target.run(
        "create function check_body() returns trigger language plpgsql as $$ begin
             if new.body = 'secret' then raise insufficient_privilege; end if;
             if new.body = 'huge' then raise disk_full; end if;
             return new;
         end $$;
         create trigger check_body before insert on documents for each row execute function check_body();
         create index on documents (to_tsquery('simple', body))",
    );
    source.run(ONE_SHARD);
    let bad = [(1021, "secret"), (10_210, "huge"), (102_100, "two words")];
    for (id, body) in bad {
        source.run(&format!("update documents set body = '{body}' where id = {id}"));
    }
    let relay = relay::start(source, target, LONG_LEASE);
    for (id, _) in bad {
        relay.line_after(&format!("row {id} is refused by the target"));
    }
    target.wait_until("(select count(*) from documents) = 97");
    source.run("update documents set body = 'b'");
    target.wait_to_equal(source);
    // No other row had to wait for a retry.
    for line in relay::stop(relay).lines().filter(|line| line.contains("WARN")) {
        let is_alone = |id| {
            line.contains(&format!("a batch of 1 key(s) failed (1 will be retried): row {id} is"))
        };
        let is_about = |id| line.contains(&format!(": {id} failed")) || is_alone(id);
        assert!(bad.iter().any(|&(id, _)| is_about(id)), "{line}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_row_is_blamed_while_the_target_refuses_every_write() {
    let (_server, source, target) = two_databases();
    let relay = relay::start(source, target, LONG_LEASE);
    source.wait_for_shares("16");
    target.run(
        "create function refuse() returns trigger language plpgsql as $$ begin
             raise 'closed for repairs';
         end $$;
         create trigger refuse before insert on documents execute function refuse()",
    );
    source.run(ONE_SHARD);
    relay.line_after("the target: closed for repairs");
    target.run("drop trigger refuse on documents");
    target.wait_to_equal(source);
    let output = relay::stop(relay);
    assert!(!output.contains("is refused"), "{output}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_holds_at_most_four_mebibytes_or_one_row() {
    let (_server, source, target) = two_databases();
    target.run(
        "create table writes (count bigint, bytes bigint);
         create function measure() returns trigger language plpgsql as $$ begin
             insert into writes select count(*), sum(octet_length(body)) from written;
             return null;
         end $$;
         create trigger measure after insert on documents referencing new table as written
             execute function measure();
         insert into documents values (101 * 1021, 'only here'); truncate writes",
    );
    source.run(&format!(
        "{ONE_SHARD}
         update documents set body = repeat('b', 1000000) where id <= 20 * 1021;
         update documents set body = repeat('c', 5000000) where id = 7 * 1021;
         update documents set body = null where id in (1021, 8 * 1021)"
    ));
    let _relay = relay::start_with(source, target, OVERWRITE);
    target.wait_until("(select sum(count) from writes) = 100");
    target.wait_to_equal(source);
    let most: i64 = target.value("select max(bytes) from writes where count > 1");
    assert!((4_000_000..=4 << 20).contains(&most), "{most}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_target_with_a_further_column_that_gets_no_value_is_refused() {
    let (_server, source, target) = two_databases();
    source.run(ONE_SHARD);
    target.run(
        "create domain label as text not null;
         alter table documents add made date not null default now(),
             add number int generated always as identity, add owner text not null, add kind label",
    );
    relay::assert_refused_harmlessly(source, target, &[], "on the column(s) owner, kind");

    let fill = |statement: &str| {
        target.run(&format!(
            "create or replace function fill() returns trigger language plpgsql as $$ begin
                 {statement}; return new;
             end $$;
             create or replace trigger fill before insert on documents
                 for each row execute function fill()"
        ));
    };
    target.run("alter domain label set default 'plain'; alter table documents drop number");
    fill("new.made = now()");
    relay::assert_refused_harmlessly(source, target, &[], "on the column(s) owner");
    fill("new.owner = upper(new.body)");
    relay::copy(source, target, &[]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_running_relay_waits_while_a_new_column_gets_no_value() {
    let (_server, source, target) = two_databases();
    let relay = relay::start(source, target, LONG_LEASE);
    relay.line_after("holding 16 shard(s)");
    target.run("alter table documents add owner text not null");
    relay.line_after("waiting for the target: no row can be written");
    relay.line_after("holding 0 shard(s)");
    source.run(ONE_SHARD);
    target.run("alter table documents alter owner set default 'me'");
    target.wait_to_equal(source);
    assert!(!relay::stop(relay).contains("is refused"));
}
