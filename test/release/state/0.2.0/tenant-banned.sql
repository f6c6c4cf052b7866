CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL);
INSERT INTO settings VALUES (1, '{"overrides":[],"ownLimits":[],"topUps":[],"isSuspended":true}');
CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    expires_at_ms INTEGER,
    record TEXT NOT NULL
  ) WITHOUT ROWID;
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
INSERT INTO audit VALUES (1, 1, '{"action":"tenant.suspended","before":false,"after":true,"id":1,"atMs":1741608000134,"actor":"operator"}');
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
