CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
INSERT INTO audit VALUES (1, 1, '{"action":"upstream.update","target":"paused","before":{"paused":false,"capacity":{},"overridden":false,"breaker":"closed"},"after":{"paused":true,"capacity":{},"overridden":false,"breaker":"closed"},"id":1,"atMs":1741608000187,"actor":"operator"}');
CREATE TABLE holds (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE kept_tickets (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID;
