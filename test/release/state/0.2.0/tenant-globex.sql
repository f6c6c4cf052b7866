CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
INSERT INTO accounts VALUES ('messages:talk', '', '{"rate":{"algorithm":"fixed-window","amount":100,"period":{"ms":2592000000,"months":1},"capacity":100,"delayMsMax":0},"atMs":1741608000446,"state":3}', 1743465600000);
INSERT INTO accounts VALUES ('requests:own/bot', '', '{"rate":{"algorithm":"fixed-window","amount":9,"period":{"ms":2592000000,"months":1},"capacity":9,"delayMsMax":0},"atMs":1741608000420,"state":2}', 1743465600000);
INSERT INTO accounts VALUES ('requests:own/intern', '', '{"rate":{"algorithm":"fixed-window","amount":1,"period":{"ms":2592000000,"months":1},"capacity":1,"delayMsMax":0},"atMs":1741608000456,"state":1}', 1743465600000);
INSERT INTO accounts VALUES ('spend:allowance', '', '{"rate":{"algorithm":"fixed-window","amount":1000000000,"period":{"ms":2592000000,"months":1},"capacity":1000000000,"delayMsMax":0},"atMs":1741608031252,"state":1000000000}', 1743465600000);
INSERT INTO accounts VALUES ('spend:own/science', '', '{"rate":{"algorithm":"fixed-window","amount":8000000000,"period":{"ms":2592000000,"months":1},"capacity":8000000000,"delayMsMax":0},"atMs":1741608000424,"state":1400000000}', 1743465600000);
INSERT INTO accounts VALUES ('spend:wallet', '', '{"rate":{"algorithm":"balance","amount":10000000000,"period":{"ms":0},"capacity":10000000000,"delayMsMax":0},"atMs":1741608031252,"state":1400000000}', NULL);
INSERT INTO accounts VALUES ('tokens:teams', '["ops"]', '{"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":2592000000,"months":1},"capacity":1000000,"delayMsMax":0},"atMs":1741608031252,"state":500}', 1743465600000);
INSERT INTO accounts VALUES ('tokens:teams', '["наука"]', '{"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":2592000000,"months":1},"capacity":1000000,"delayMsMax":0},"atMs":1741608000424,"state":1200}', 1743465600000);
CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL);
INSERT INTO settings VALUES (1, '{"overrides":[],"ownLimits":[],"topUps":[{"name":"wallet","meter":"spend","amount":10000000000}],"seenPlan":"business"}');
CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    expires_at_ms INTEGER,
    record TEXT NOT NULL
  ) WITHOUT ROWID;
INSERT INTO keys VALUES ('key_0m830fpmg2b5674a4a0ef', 'OQh14CuADSdFd59uqjMdfcEg', NULL, '{"id":"key_0m830fpmg2b5674a4a0ef","plan":"business","user":"lab","team":"наука","manage":true,"createdAtMs":1741608000376,"createdBy":"user:gil"}');
INSERT INTO keys VALUES ('key_0m830fpmk95aa1f5b3e21', 'rrNzBuV2beZFtwRXFkws9HzH', NULL, '{"id":"key_0m830fpmk95aa1f5b3e21","plan":"business","user":"bot","team":"наука","manage":false,"createdAtMs":1741608000380,"createdBy":"key:key_0m830fpmg2b5674a4a0ef"}');
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
INSERT INTO audit VALUES (1, 1, '{"action":"top_up.set","target":"wallet","after":10,"idempotencyKey":"payment-1","id":1,"atMs":1741608000356,"actor":"operator"}');
INSERT INTO audit VALUES (2, 0, '{"action":"key.create","target":"key_0m830fpmg2b5674a4a0ef","after":{"user":"lab","team":"наука","manage":true},"id":2,"atMs":1741608000376,"actor":"user:gil"}');
INSERT INTO audit VALUES (3, 0, '{"action":"key.create","target":"key_0m830fpmk95aa1f5b3e21","after":{"user":"bot","team":"наука","manage":false},"id":3,"atMs":1741608000381,"actor":"key:key_0m830fpmg2b5674a4a0ef"}');
INSERT INTO audit VALUES (4, 0, '{"action":"limit.set","target":"science","after":{"spend":"8/month","when":{"team":"наука"}},"id":4,"atMs":1741608000385,"actor":"user:gil"}');
INSERT INTO audit VALUES (5, 0, '{"action":"limit.set","target":"bot","after":{"requests":"9/month","when":{"key":"key_0m830fpmk95aa1f5b3e21"}},"id":5,"atMs":1741608000391,"actor":"user:gil"}');
INSERT INTO audit VALUES (6, 0, '{"action":"limit.set","target":"intern","after":{"requests":"1/month","when":{"user":"intern"}},"id":6,"atMs":1741608000396,"actor":"user:gil"}');
CREATE TABLE charges (
    position INTEGER PRIMARY KEY,
    hold_id TEXT,
    request_id TEXT NOT NULL,
    user TEXT,
    record TEXT NOT NULL
  );
INSERT INTO charges VALUES (1741608000413000, NULL, 'c716c505-7be3-4a32-bd47-485d9d82037b', 'bot', '{"team":"наука","key":"key_0m830fpmk95aa1f5b3e21","route":"chat","upstream":"model","model":"big","tokens":600,"spend":700000000,"counts":{"input":500,"cached":0,"output":100},"basis":"reported"}');
INSERT INTO charges VALUES (1741608000424000, NULL, 'c6f151bc-a64e-46ef-860a-ccebbf3f60c4', 'bot', '{"team":"наука","key":"key_0m830fpmk95aa1f5b3e21","route":"chat","upstream":"model","model":"big","tokens":600,"spend":700000000,"counts":{"input":500,"cached":0,"output":100},"basis":"reported"}');
INSERT INTO charges VALUES (1741608031252000, '04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a', '41474b60-5534-43dd-b262-a90a829f8b4b', 'batch', '{"team":"ops","route":"api","upstream":"api","tokens":500,"spend":1000000000,"basis":"estimated"}');
CREATE INDEX provisional_charges ON charges (hold_id) WHERE hold_id IS NOT NULL;
CREATE TABLE provider_ids (
  generation INTEGER NOT NULL, upstream TEXT NOT NULL, stem TEXT NOT NULL,
  first TEXT NOT NULL, rest TEXT NOT NULL,
  PRIMARY KEY (generation, upstream, stem, first)
) WITHOUT ROWID;
INSERT INTO provider_ids VALUES (1741608000414, 'model', '0123456789abcdef', 'response:resp_0123456789abcdef0123456789abcdef', '

');
CREATE TABLE receipts (key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, at_ms INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO receipts VALUES ('payment-1', 'SMCgeccISkqWUM_-O7VRLhCf', 1741608000354);
CREATE INDEX receipts_by_time ON receipts (at_ms);
CREATE TABLE holds (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID;
INSERT INTO holds VALUES (0, 'e51dcb03-ff77-4508-b17d-07ed5ad71228', '{"id":"e51dcb03-ff77-4508-b17d-07ed5ad71228","amounts":[{"limit":{"name":"teams","meter":"tokens","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":2592000000,"months":1},"capacity":1000000,"delayMsMax":0}},"partition":"[\"ops\"]","amount":500},{"limit":{"name":"wallet","meter":"spend","shadow":false,"rate":{"algorithm":"balance","amount":10000000000,"period":{"ms":0},"capacity":10000000000,"delayMsMax":0}},"partition":"","amount":1000000000,"allowances":[{"limit":{"name":"allowance","meter":"spend","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000000,"period":{"ms":2592000000,"months":1},"capacity":1000000000,"delayMsMax":0}},"partition":"","amount":0}]}],"ifExpired":{"id":"e51dcb03-ff77-4508-b17d-07ed5ad71228","tenant":"globex","requestId":"b7e88fb1-b279-49db-8f7b-d8ea574fe682","user":"batch","team":"ops","route":"api","upstream":"api","tokens":500,"spend":1000000000,"basis":"estimated"},"expiresAtMs":1741611661298,"ttlMs":3600000,"slots":[{"limit":{"name":"slots","meter":"concurrent","shadow":false,"slots":5},"partition":"","amount":1}]}');
INSERT INTO holds VALUES (1, '04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a', '{"id":"04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a","amounts":[{"limit":{"name":"teams","meter":"tokens","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":2592000000,"months":1},"capacity":1000000,"delayMsMax":0}},"partition":"[\"ops\"]","amount":0},{"limit":{"name":"wallet","meter":"spend","shadow":false,"rate":{"algorithm":"balance","amount":10000000000,"period":{"ms":0},"capacity":10000000000,"delayMsMax":0}},"partition":"","amount":0,"allowances":[{"limit":{"name":"allowance","meter":"spend","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000000,"period":{"ms":2592000000,"months":1},"capacity":1000000000,"delayMsMax":0}},"partition":"","amount":0,"paid":0}],"paid":1000000000}],"ifExpired":{"id":"04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a","tenant":"globex","requestId":"41474b60-5534-43dd-b262-a90a829f8b4b","user":"batch","team":"ops","route":"api","upstream":"api","tokens":500,"spend":1000000000,"basis":"estimated"},"expiresAtMs":1741608031252,"ttlMs":30000,"charged":{"tokens":500,"spend":1000000000},"refundable":[{"partitionKey":"tokens:teams [\"ops\"]","amount":500,"atMs":1741608031252},{"partitionKey":"spend:wallet ","amount":1000000000,"atMs":1741608031252}]}');
CREATE TABLE usage_pages (
    page INTEGER PRIMARY KEY,
    first_ms INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    batch_ids TEXT NOT NULL,
    totals TEXT NOT NULL,
    breakdowns TEXT NOT NULL
  );
INSERT INTO usage_pages VALUES (0, 1741608000000, 1741608000000, '["4fd959d3-a045-4066-9365-b8a21122b5ef"]', '[[1741608000000,{"requests":502,"refused":500,"refusals":[["intern",500]],"successes":2,"tokens":0,"spend":0}]]', '[{"all":[["[\"plain\",\"\",\"\",\"gil\",\"\",\"\"]",{"requests":1,"refused":0,"refusals":[],"successes":1,"tokens":0,"spend":0}],["[\"plain\",\"\",\"\",\"intern\",\"\",\"\"]",{"requests":501,"refused":500,"refusals":[["intern",500]],"successes":1,"tokens":0,"spend":0}]]}]');
CREATE TABLE targeted_limits (
    name TEXT PRIMARY KEY,
    fact TEXT NOT NULL,
    target TEXT NOT NULL,
    shape TEXT,
    record TEXT NOT NULL
  ) WITHOUT ROWID;
INSERT INTO targeted_limits VALUES ('bot', 'key', 'key_0m830fpmk95aa1f5b3e21', '{"per":["key"],"when":{}}', '{"name":"bot","definition":{"requests":"9/month","when":{"key":"key_0m830fpmk95aa1f5b3e21"}}}');
INSERT INTO targeted_limits VALUES ('intern', 'user', 'intern', '{"per":["user"],"when":{}}', '{"name":"intern","definition":{"requests":"1/month","when":{"user":"intern"}}}');
INSERT INTO targeted_limits VALUES ('science', 'team', 'наука', NULL, '{"name":"science","definition":{"spend":"8/month","when":{"team":"наука"}}}');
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
INSERT INTO charge_sums VALUES ('hour', 1741608000000, 'api', '', '', 'batch', '', 'ops', '[1,1,0,0,0]', '{"0":[1,1,0,0,0]}');
INSERT INTO charge_sums VALUES ('hour', 1741608000000, 'chat', 'big', '', 'bot', 'key_0m830fpmk95aa1f5b3e21', 'наука', '[2,2,1200,1,400000000]', '{"0":[2,2,1200,1,400000000]}');
INSERT INTO charge_sums VALUES ('month', 1740787200000, 'api', '', '', 'batch', '', 'ops', '[1,1,0,0,0]', '{"9":[1,1,0,0,0]}');
INSERT INTO charge_sums VALUES ('month', 1740787200000, 'chat', 'big', '', 'bot', 'key_0m830fpmk95aa1f5b3e21', 'наука', '[2,2,1200,1,400000000]', '{"9":[2,2,1200,1,400000000]}');
