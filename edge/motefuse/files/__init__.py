"""Reading and writing files safely: atomic writes, SQLite and TOML."""
