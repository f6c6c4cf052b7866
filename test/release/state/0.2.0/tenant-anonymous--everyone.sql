CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
INSERT INTO accounts VALUES ('requests:everyone', '', '{"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":2592000000,"months":1},"capacity":1000000,"delayMsMax":0},"atMs":1741608062158,"state":16}', 1743465600000);
INSERT INTO accounts VALUES ('spend:outlay', '', '{"rate":{"algorithm":"fixed-window","amount":100000000000,"period":{"ms":2592000000,"months":1},"capacity":100000000000,"delayMsMax":0},"atMs":1741608031587,"state":2900000000}', 1743465600000);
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
INSERT INTO holds VALUES (0, '86593051-d9d8-4270-93a0-40de3c5ca338', '{"id":"86593051-d9d8-4270-93a0-40de3c5ca338","amounts":[{"limit":{"name":"outlay","meter":"spend","shadow":false,"rate":{"algorithm":"fixed-window","amount":100000000000,"period":{"ms":2592000000,"months":1},"capacity":100000000000,"delayMsMax":0}},"partition":"","amount":1000000000}],"ifExpired":{"id":"86593051-d9d8-4270-93a0-40de3c5ca338","tenant":"anonymous:\teveryone","requestId":"c52f6f2b-7f48-44ee-a430-2ca92fba989a","route":"api","upstream":"api","tokens":500,"spend":1000000000,"basis":"estimated"},"expiresAtMs":1741611661629,"ttlMs":3600000,"slots":[]}');
INSERT INTO holds VALUES (1, 'cfd4e6f5-f17b-4d7d-8f0c-3258cb576095', '{"id":"cfd4e6f5-f17b-4d7d-8f0c-3258cb576095","amounts":[{"limit":{"name":"outlay","meter":"spend","shadow":false,"rate":{"algorithm":"fixed-window","amount":100000000000,"period":{"ms":2592000000,"months":1},"capacity":100000000000,"delayMsMax":0}},"partition":"","amount":0}],"ifExpired":{"id":"cfd4e6f5-f17b-4d7d-8f0c-3258cb576095","tenant":"anonymous:\teveryone","requestId":"6f337f3f-cfc5-4ca7-ad7f-87fb2869291c","route":"api","upstream":"api","tokens":500,"spend":1000000000,"basis":"estimated"},"expiresAtMs":1741608031587,"ttlMs":30000,"charged":{"tokens":500,"spend":1000000000,"atMs":1741608031587}}');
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
