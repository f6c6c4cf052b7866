CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
INSERT INTO accounts VALUES ('requests:everyone', '', '{"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":2592000000,"months":1},"capacity":1000000,"delayMsMax":0},"atMs":1741608062013,"state":16}', 1743465600000);
INSERT INTO accounts VALUES ('spend:outlay', '', '{"rate":{"algorithm":"fixed-window","amount":100000000000,"period":{"ms":2592000000,"months":1},"capacity":100000000000,"delayMsMax":0},"atMs":1741608031253,"state":2900000000}', 1743465600000);
CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL);
CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    expires_at_ms INTEGER,
    record TEXT NOT NULL
  ) WITHOUT ROWID;
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
CREATE TABLE charges (
    position INTEGER PRIMARY KEY,
    hold_id TEXT,
    request_id TEXT NOT NULL,
    user TEXT,
    record TEXT NOT NULL
  );
CREATE INDEX provisional_charges ON charges (hold_id) WHERE hold_id IS NOT NULL;
CREATE TABLE provider_ids (
  generation INTEGER NOT NULL, upstream TEXT NOT NULL, stem TEXT NOT NULL,
  first TEXT NOT NULL, rest TEXT NOT NULL,
  PRIMARY KEY (generation, upstream, stem, first)
) WITHOUT ROWID;
CREATE TABLE receipts (key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, at_ms INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX receipts_by_time ON receipts (at_ms);
CREATE TABLE holds (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID;
INSERT INTO holds VALUES (0, 'e51dcb03-ff77-4508-b17d-07ed5ad71228', '{"id":"e51dcb03-ff77-4508-b17d-07ed5ad71228","amounts":[{"limit":{"name":"outlay","meter":"spend","shadow":false,"rate":{"algorithm":"fixed-window","amount":100000000000,"period":{"ms":2592000000,"months":1},"capacity":100000000000,"delayMsMax":0}},"partition":"","amount":1000000000}],"ifExpired":{"id":"e51dcb03-ff77-4508-b17d-07ed5ad71228","tenant":"anonymous:\teveryone","requestId":"b7e88fb1-b279-49db-8f7b-d8ea574fe682","route":"api","upstream":"api","tokens":500,"spend":1000000000,"basis":"estimated"},"expiresAtMs":1741611661299,"ttlMs":3600000,"slots":[]}');
INSERT INTO holds VALUES (1, '04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a', '{"id":"04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a","amounts":[{"limit":{"name":"outlay","meter":"spend","shadow":false,"rate":{"algorithm":"fixed-window","amount":100000000000,"period":{"ms":2592000000,"months":1},"capacity":100000000000,"delayMsMax":0}},"partition":"","amount":0}],"ifExpired":{"id":"04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a","tenant":"anonymous:\teveryone","requestId":"41474b60-5534-43dd-b262-a90a829f8b4b","route":"api","upstream":"api","tokens":500,"spend":1000000000,"basis":"estimated"},"expiresAtMs":1741608031253,"ttlMs":30000,"charged":{"tokens":500,"spend":1000000000},"refundable":[{"partitionKey":"spend:outlay ","amount":1000000000,"atMs":1741608031253}]}');
CREATE TABLE usage_pages (
    page INTEGER PRIMARY KEY,
    first_ms INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    batch_ids TEXT NOT NULL,
    totals TEXT NOT NULL,
    breakdowns TEXT NOT NULL
  );
CREATE TABLE targeted_limits (
    name TEXT PRIMARY KEY,
    fact TEXT NOT NULL,
    target TEXT NOT NULL,
    shape TEXT,
    record TEXT NOT NULL
  ) WITHOUT ROWID;
CREATE INDEX limits_by_target ON targeted_limits (fact, target);
CREATE TABLE charge_sums (
    period TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    by_route TEXT NOT NULL,
    by_model TEXT NOT NULL,
    by_tool TEXT NOT NULL,
    by_user TEXT NOT NULL,
    by_key TEXT NOT NULL,
    by_team TEXT NOT NULL,
    total TEXT NOT NULL,
    parts TEXT NOT NULL,
    PRIMARY KEY (period, start_ms, by_route, by_model, by_tool, by_user, by_key, by_team)
  ) WITHOUT ROWID;
