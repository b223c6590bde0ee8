//! Reading what rows hold now.

use std::collections::HashSet;

use tokio_postgres::types::Type;

use crate::database::Database;
use crate::error::{Cause, Error};
use crate::pair::name_here;

/// The most bytes of bodies in one read, and so in one write. A larger row goes alone.
const MOST_BYTES: i64 = 4 << 20;

/// What the source has for some ids. Each of them is in one of the lists.
#[derive(Default)]
pub struct Rows {
    /// A body can be null.
    pub found: Vec<(i64, Option<String>)>,
    pub gone: Vec<i64>,
    /// These did not fit. At least one id is in another list.
    pub unread: Vec<i64>,
}

pub fn read(source: &Database, pair: &str, ids: &[i64]) -> Result<Rows, Error> {
    // A row that is missing gets deleted. So the same statement checks that this is still the paired
    // table, and not one that has taken its name.
    let select = format!(
        "select id, fits, case when fits then body end from (
            select id, body,
                row_number() over so_far = 1
                    or coalesce(sum(octet_length(body)) over so_far, 0) <= $2 as fits
            from documents where id = any($1) window so_far as (order by id)
        ) as sized
        union all select null, null, null where $3 is distinct from {}",
        name_here(source.name)
    );
    let rows = source.with(async |client| {
        let mut rows = Rows { gone: ids.to_vec(), ..Rows::default() };
        let parameters = [
            (&ids as _, Type::INT8_ARRAY),
            (&MOST_BYTES as _, Type::INT8),
            (&pair as _, Type::TEXT),
        ];
        let mut present = HashSet::new();
        for row in client.query_typed(&select, &parameters).await? {
            let Some(id) = row.try_get(0)? else {
                return Ok(None);
            };
            present.insert(id);
            if row.try_get(1)? {
                rows.found.push((id, row.try_get(2)?));
            } else {
                rows.unread.push(id);
            }
        }
        rows.gone.retain(|id| !present.contains(id));
        Ok(Some(rows))
    })?;
    let why = "the table documents is not the paired one";
    rows.ok_or_else(|| Error::of(Cause::Mismatch, source.name, why))
}
