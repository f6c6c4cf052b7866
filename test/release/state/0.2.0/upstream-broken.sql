CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
CREATE TABLE holds (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE kept_tickets (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID;
