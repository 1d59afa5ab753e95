//! The store's marker, which is the one row of its own table.
//!
//! It has a single count, since only one proxy serves from this store.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::rules::marker::{ShardMarker, Standing};

const SELECT: &str = "SELECT standing, writes FROM marker";
const REPLACE: &str = "REPLACE INTO marker (number, standing, writes) VALUES (1, ?1, ?2)";
const COUNT_WRITE: &str = "UPDATE marker SET writes = writes + 1";

pub fn read(connection: &Connection) -> Result<ShardMarker> {
    let mut statement = connection.prepare_cached(SELECT)?;
    let marker = statement.query_row([], |columns| {
        Ok(ShardMarker {
            standing: Standing::from_text(columns.get_ref(0)?.as_str()?),
            writes: columns.get::<_, i64>(1)?.cast_unsigned(),
        })
    });
    Ok(marker.optional()?.unwrap_or_default())
}

pub fn write(connection: &Connection, marker: &ShardMarker) -> Result<()> {
    let values = params![marker.standing.to_string(), marker.writes.cast_signed()];
    connection.prepare_cached(REPLACE)?.execute(values)?;
    Ok(())
}

pub fn count_write(connection: &Connection) -> Result<()> {
    connection.prepare_cached(COUNT_WRITE)?.execute([])?;
    Ok(())
}
