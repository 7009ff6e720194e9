"""All that the service knows: rows in SQLite or PostgreSQL, and files in the data folder."""
