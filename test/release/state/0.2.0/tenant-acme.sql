CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
INSERT INTO accounts VALUES ('requests:bucket', '', '{"rate":{"algorithm":"token-bucket","amount":40,"period":{"ms":2592000000,"months":1},"capacity":40,"delayMsMax":0},"atMs":1741608062013,"state":"23325889972"}', 1742191209263);
INSERT INTO accounts VALUES ('requests:leaky', '', '{"rate":{"algorithm":"leaky-bucket","amount":10,"period":{"ms":2592000000,"months":1},"capacity":10,"delayMsMax":10000},"atMs":1741608000323,"state":"2592000000"}', 1741867200323);
INSERT INTO accounts VALUES ('requests:own/own', '["ann"]', '{"rate":{"algorithm":"fixed-window","amount":1,"period":{"ms":86400000},"capacity":1,"delayMsMax":0},"atMs":1741608000307,"state":1}', 1741651200000);
INSERT INTO accounts VALUES ('requests:sliding', '["ann"]', '{"rate":{"algorithm":"sliding-window","amount":50,"period":{"ms":864000000},"capacity":50,"delayMsMax":0},"atMs":1741608062013,"state":[[1741608000307,1741608062013,8]]}', 1742472062013);
INSERT INTO accounts VALUES ('requests:sliding', '["ci"]', '{"rate":{"algorithm":"sliding-window","amount":50,"period":{"ms":864000000},"capacity":50,"delayMsMax":0},"atMs":1741608000265,"state":[[1741608000265,1741608000265,1]]}', 1742472000265);
INSERT INTO accounts VALUES ('spend:credit', '', '{"rate":{"algorithm":"balance","amount":25000000000,"period":{"ms":0},"capacity":25000000000,"delayMsMax":0},"atMs":1741608000318,"state":500000000}', NULL);
INSERT INTO accounts VALUES ('tokens:daily', '', '{"rate":{"algorithm":"fixed-window","amount":20000,"period":{"ms":86400000},"capacity":20000,"delayMsMax":0},"atMs":1741608000319,"state":200}', 1741651200000);
CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL);
INSERT INTO settings VALUES (1, '{"overrides":[{"name":"daily","definition":{"tokens":"20k/day"},"expiresAtMs":1744200000098}],"ownLimits":[{"name":"own","definition":{"requests":"1/day","per":"user","when":{"method":"PUT"}}}],"topUps":[{"name":"credit","meter":"spend","amount":20000000000}],"assignedPlan":"pro"}');
CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    expires_at_ms INTEGER,
    record TEXT NOT NULL
  ) WITHOUT ROWID;
INSERT INTO keys VALUES ('key_0m830fphzfd94ed700e13', 'OYbMoWcOw8AeGyk1DHe_5KkV', 1744200000215, '{"id":"key_0m830fphzfd94ed700e13","plan":"free","user":"ci","manage":false,"name":"ключ","expiresAtMs":1744200000215,"createdAtMs":1741608000218,"createdBy":"user:ann"}');
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
INSERT INTO audit VALUES (1, 1, '{"action":"tenant.plan","after":"pro","id":1,"atMs":1741608000111,"actor":"operator"}');
INSERT INTO audit VALUES (2, 1, '{"action":"override.set","target":"daily","after":{"tokens":"20k/day","expires_at":"2025-04-09T12:00:00.098Z"},"id":2,"atMs":1741608000111,"actor":"operator"}');
INSERT INTO audit VALUES (3, 1, '{"action":"top_up.set","target":"credit","after":20,"id":3,"atMs":1741608000111,"actor":"operator"}');
INSERT INTO audit VALUES (4, 0, '{"action":"key.create","target":"key_0m830fphzfd94ed700e13","after":{"name":"ключ","user":"ci","manage":false,"expires_at":"2025-04-09T12:00:00.215Z"},"id":4,"atMs":1741608000218,"actor":"user:ann"}');
INSERT INTO audit VALUES (5, 0, '{"action":"key.create","target":"key_0m830fpie27626c31fa9c","after":{"name":"leaked","manage":false},"id":5,"atMs":1741608000230,"actor":"user:ann"}');
INSERT INTO audit VALUES (6, 0, '{"action":"key.revoke","target":"key_0m830fpie27626c31fa9c","before":{"name":"leaked","manage":false},"id":6,"atMs":1741608000239,"actor":"user:ann"}');
INSERT INTO audit VALUES (7, 0, '{"action":"limit.set","target":"own","after":{"requests":"1/day","per":"user","when":{"method":"PUT"}},"id":7,"atMs":1741608000251,"actor":"user:ann"}');
CREATE TABLE charges (
    position INTEGER PRIMARY KEY,
    hold_id TEXT,
    request_id TEXT NOT NULL,
    user TEXT,
    record TEXT NOT NULL
  );
INSERT INTO charges VALUES (1741608000300000, NULL, '9616748c-07bd-4df4-9bd1-c505bde5115c', 'ci', '{"key":"key_0m830fphzfd94ed700e13","route":"api","upstream":"api","tokens":100,"spend":250000000,"basis":"reported"}');
INSERT INTO charges VALUES (1741608000314000, NULL, '0f2d799f-b7d3-46bc-a79e-e48796e5bde7', 'ann', '{"route":"api","upstream":"api","tokens":100,"spend":250000000,"basis":"reported"}');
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
INSERT INTO usage_pages VALUES (0, 1741608000000, 1741608060000, '["600eaccd-6eed-4586-87fe-c0e0e4e707d7","4b6b3209-e465-4de7-bd73-f31d03383a3b","9afd316f-8277-475e-ac6d-106b576e74dd"]', '[[1741608000000,{"requests":4,"refused":1,"refusals":[["own",1]],"successes":2,"tokens":0,"spend":0}],[1741608060000,{"requests":4,"refused":0,"refusals":[],"successes":1,"tokens":0,"spend":0}]]', '[{"all":[["[\"api\",\"\",\"\",\"ann\",\"\",\"\"]",{"requests":1,"refused":1,"refusals":[["own",1]],"successes":0,"tokens":0,"spend":0}],["[\"broken\",\"\",\"\",\"ann\",\"\",\"\"]",{"requests":1,"refused":0,"refusals":[],"successes":0,"tokens":0,"spend":0}],["[\"paced\",\"\",\"\",\"ann\",\"\",\"\"]",{"requests":1,"refused":0,"refusals":[],"successes":1,"tokens":0,"spend":0}],["[\"scarce\",\"\",\"\",\"ann\",\"\",\"\"]",{"requests":1,"refused":0,"refusals":[],"successes":1,"tokens":0,"spend":0}]]},{"all":[["[\"reports\",\"\",\"\",\"ann\",\"\",\"\"]",{"requests":4,"refused":0,"refusals":[],"successes":1,"tokens":0,"spend":0}]]}]');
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
INSERT INTO charge_sums VALUES ('hour', 1741608000000, 'api', '', '', 'ann', '', '', '[1,1,100,0,250000000]', '{"0":[1,1,100,0,250000000]}');
INSERT INTO charge_sums VALUES ('hour', 1741608000000, 'api', '', '', 'ci', 'key_0m830fphzfd94ed700e13', '', '[1,1,100,0,250000000]', '{"0":[1,1,100,0,250000000]}');
INSERT INTO charge_sums VALUES ('month', 1740787200000, 'api', '', '', 'ann', '', '', '[1,1,100,0,250000000]', '{"9":[1,1,100,0,250000000]}');
INSERT INTO charge_sums VALUES ('month', 1740787200000, 'api', '', '', 'ci', 'key_0m830fphzfd94ed700e13', '', '[1,1,100,0,250000000]', '{"9":[1,1,100,0,250000000]}');
