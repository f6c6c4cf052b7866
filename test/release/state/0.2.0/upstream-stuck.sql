CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
CREATE TABLE holds (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO holds VALUES ('1741608077278-0', '{"amounts":[{"limit":{"name":"tokens","meter":"tokens","shadow":false,"rate":{"algorithm":"fixed-window","amount":100000,"period":{"ms":86400000},"capacity":100000,"delayMsMax":0}},"partition":"","amount":155}],"reserve":{"tokens":105,"spend":205000000},"expiresAtMs":1741611708278,"id":"1741608077278-0"}');
CREATE TABLE kept_tickets (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID;
