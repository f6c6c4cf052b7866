CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL);
INSERT INTO settings VALUES (1, '{"overrides":[],"ownLimits":[],"topUps":[],"seenPlan":"business"}');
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
INSERT INTO holds VALUES (0, '376b4860-abc7-4a89-990f-2bdf08eff488', '{"id":"376b4860-abc7-4a89-990f-2bdf08eff488","amounts":[{"limit":{"name":"teams","meter":"tokens","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":2592000000,"months":1},"capacity":1000000,"delayMsMax":0}},"partition":"[null]","amount":155},{"limit":{"name":"wallet","meter":"spend","shadow":false,"rate":{"algorithm":"balance","amount":0,"period":{"ms":0},"capacity":0,"delayMsMax":0}},"partition":"","amount":255000000,"allowances":[{"limit":{"name":"allowance","meter":"spend","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000000,"period":{"ms":2592000000,"months":1},"capacity":1000000000,"delayMsMax":0}},"partition":"","amount":0}]}],"ifExpired":{"id":"376b4860-abc7-4a89-990f-2bdf08eff488","tenant":"cut-off","requestId":"b66e2614-f889-42a9-8142-428cad01eb74","user":"cy","route":"stuck","upstream":"stuck","model":"big","tokens":5,"spend":5000000,"counts":{"input":5,"cached":0,"output":0},"basis":"estimated"},"expiresAtMs":1741608107274}');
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
