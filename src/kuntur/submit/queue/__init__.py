"""The `queue` statement: its count, its items, and the tables that items come from."""
