CREATE TABLE jobs (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    route TEXT NOT NULL,
    queue TEXT NOT NULL,
    idempotency_key TEXT,
    supersede_key TEXT,
    status TEXT NOT NULL,
    rank INTEGER NOT NULL,
    check_at_ms INTEGER NOT NULL,
    record TEXT NOT NULL
  );
INSERT INTO jobs VALUES (1, '74b2c967-338f-463a-be88-b1bec2264b7b', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', '9fhzZCprvU8MIu5u0pHiCl21', NULL, 'completed', 0, 1742212861354, '{"id":"74b2c967-338f-463a-be88-b1bec2264b7b","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"9fhzZCprvU8MIu5u0pHiCl21","fingerprint":"UbP9QJYx3gA2VpTlXzcSRwrn","sequence":1,"countKeys":["jobs:backlog "],"requestBytes":364,"bodyBytes":35,"origin":{"policyVersion":"yvbl8e","objectVersion":"yvbl8e","atMs":1741608061335,"callDigest":"2uTTr2Sef3n1fUAqDSag_aPG","hasOtherReceiver":false},"failures":0,"losses":0,"dueAtMs":1741608061335,"deadlineAtMs":1741694461335,"checkAtMs":1742212861354,"status":"completed","revision":3,"isClaimed":true,"run":1,"attempts":1,"createdAtMs":1741608061335,"claimByMs":1741608151335,"trustedPolicies":["yvbl8e"],"startedAtMs":1741608061347,"result":{"status":200,"contentType":"text/plain","bytes":23},"finishedAtMs":1741608061354}');
INSERT INTO jobs VALUES (2, '972d09c3-a37e-408f-9930-d2dbe9c28aaf', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', 'HAHimUy_up6yeQanRm2_1dyD', NULL, 'dead', 0, 1742212861589, '{"id":"972d09c3-a37e-408f-9930-d2dbe9c28aaf","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"HAHimUy_up6yeQanRm2_1dyD","fingerprint":"j5Xzn_Ea1hmv6ix47lbLhgjQ","sequence":2,"countKeys":["jobs:backlog "],"requestBytes":344,"bodyBytes":30,"origin":{"policyVersion":"yvbl8e","objectVersion":"yvbl8e","atMs":1741608061565,"callDigest":"3H9qNKvAkMgsDowUkwuPPo97","hasOtherReceiver":false},"failures":2,"losses":0,"dueAtMs":1741608061581,"deadlineAtMs":1741694461565,"checkAtMs":1742212861589,"status":"dead","revision":5,"isClaimed":true,"run":2,"attempts":2,"createdAtMs":1741608061565,"claimByMs":1741608151581,"trustedPolicies":["yvbl8e"],"startedAtMs":1741608061586,"lastError":{"code":"upstream_status","message":"The upstream answered 500."},"result":{"status":500,"bytes":23},"finishedAtMs":1741608061589}');
INSERT INTO jobs VALUES (3, '9cb7b672-fa88-4877-8b05-0bcdb14715fd', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', 'cWn8ATnwzc0f9LgFwVww1_QV', NULL, 'pending', 0, 1741694461786, '{"id":"9cb7b672-fa88-4877-8b05-0bcdb14715fd","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"cWn8ATnwzc0f9LgFwVww1_QV","fingerprint":"pfEq3rarkNN1Wk7IgIQjOCId","sequence":3,"countKeys":["jobs:backlog "],"requestBytes":356,"bodyBytes":33,"origin":{"policyVersion":"yvbl8e","objectVersion":"yvbl8e","atMs":1741608061786,"callDigest":"yUFfe8VZMqJH8_J9VaEnvC8i","hasOtherReceiver":false},"failures":1,"losses":0,"dueAtMs":1741611661797,"deadlineAtMs":1741694461786,"checkAtMs":1741694461786,"status":"pending","revision":3,"isClaimed":true,"run":1,"attempts":1,"createdAtMs":1741608061786,"claimByMs":1741608151786,"trustedPolicies":["yvbl8e"],"startedAtMs":1741608061791,"result":{"status":503,"bytes":23},"lastError":{"code":"upstream_status","message":"The upstream answered 503."}}');
INSERT INTO jobs VALUES (4, '98b1b22f-77ec-4593-a455-2dcdd5d2abc2', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', 'wMh8nfmUV0iK8cu_nrZubS0B', NULL, 'pending', 0, 1741694462014, '{"id":"98b1b22f-77ec-4593-a455-2dcdd5d2abc2","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"wMh8nfmUV0iK8cu_nrZubS0B","fingerprint":"_EH-07sI2bjXS9lrjc0eddvY","sequence":4,"countKeys":["jobs:backlog "],"requestBytes":356,"bodyBytes":33,"origin":{"policyVersion":"yvbl8e","objectVersion":"yvbl8e","atMs":1741608062014,"callDigest":"oFwAoEBHym0QBG9sHWuZEZfq","hasOtherReceiver":false},"failures":0,"losses":0,"dueAtMs":1741608062014,"deadlineAtMs":1741694462014,"checkAtMs":1741694462014,"status":"pending","revision":1,"isClaimed":false,"run":0,"attempts":0,"createdAtMs":1741608062014}');
CREATE INDEX jobs_by_owner ON jobs (owner);
CREATE INDEX jobs_by_status ON jobs (status);
CREATE INDEX jobs_by_check ON jobs (check_at_ms);
CREATE INDEX jobs_in_queue ON jobs (queue, rank) WHERE status = 'pending';
CREATE UNIQUE INDEX jobs_by_key ON jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX jobs_to_supersede ON jobs (supersede_key) WHERE supersede_key IS NOT NULL AND status IN ('pending', 'running');
CREATE TABLE chunks (
    job INTEGER NOT NULL,
    part TEXT NOT NULL,
    position INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, part, position)
  );
INSERT INTO chunks VALUES (1, 'result', 0, CAST('Привіт, it''s done' AS BLOB));
INSERT INTO chunks VALUES (2, 'head', 0, CAST('{"method":"POST","url":"http://127.0.0.1:45149/reports/dead","headers":[["accept","*/*"],["accept-encoding","identity"],["accept-language","*"],["cf-connecting-ip","127.0.0.1"],["content-type","text/plain;charset=UTF-8"],["idempotency-key","dead"],["sec-fetch-mode","cors"],["user-agent","node"],["x-job","dead"]]}' AS BLOB));
INSERT INTO chunks VALUES (2, 'body', 0, CAST('{"job":"dead","in":"Київ"}' AS BLOB));
INSERT INTO chunks VALUES (2, 'result', 0, CAST('Привіт, it''s done' AS BLOB));
INSERT INTO chunks VALUES (3, 'head', 0, CAST('{"method":"POST","url":"http://127.0.0.1:45149/reports/pending","headers":[["accept","*/*"],["accept-encoding","identity"],["accept-language","*"],["cf-connecting-ip","127.0.0.1"],["content-type","text/plain;charset=UTF-8"],["idempotency-key","pending"],["sec-fetch-mode","cors"],["user-agent","node"],["x-job","pending"]]}' AS BLOB));
INSERT INTO chunks VALUES (3, 'body', 0, CAST('{"job":"pending","in":"Київ"}' AS BLOB));
INSERT INTO chunks VALUES (3, 'result', 0, CAST('Привіт, it''s done' AS BLOB));
INSERT INTO chunks VALUES (4, 'head', 0, CAST('{"method":"POST","url":"http://127.0.0.1:45149/reports/waiting","headers":[["accept","*/*"],["accept-encoding","identity"],["accept-language","*"],["cf-connecting-ip","127.0.0.1"],["content-type","text/plain;charset=UTF-8"],["idempotency-key","waiting"],["sec-fetch-mode","cors"],["user-agent","node"],["x-job","waiting"]]}' AS BLOB));
INSERT INTO chunks VALUES (4, 'body', 0, CAST('{"job":"waiting","in":"Київ"}' AS BLOB));
CREATE TABLE counts (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
  ) WITHOUT ROWID;
INSERT INTO counts VALUES ('bytes', '', 9317);
INSERT INTO counts VALUES ('limit', 'jobs:backlog ', 2);
INSERT INTO counts VALUES ('pending', 'reports', 2);
INSERT INTO counts VALUES ('queues', 'reports', 1);
CREATE TABLE queues (
    key TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    pending INTEGER NOT NULL,
    running INTEGER NOT NULL,
    not_before_ms INTEGER NOT NULL,
    due_at_ms INTEGER
  ) WITHOUT ROWID;
INSERT INTO queues VALUES ('odKPFw2hCUNb4QaL5MiIPnMv', 'reports', 2, 0, 1741608061786, 1741611661797);
CREATE INDEX queues_by_turn ON queues (lane, due_at_ms) WHERE due_at_ms IS NOT NULL;
CREATE TABLE notices (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL,
    due_at_ms INTEGER NOT NULL
  , parked_under TEXT);
INSERT INTO notices VALUES ('msg_74b2c967-338f-463a-be88-b1bec2264b7b_3', 'reports', '{"type":"job.completed","timestamp":"2025-03-10T12:01:01.354Z","data":{"id":"74b2c967-338f-463a-be88-b1bec2264b7b","status":"completed","route":"reports","user":"ann","attempts":1,"created_at":"2025-03-10T12:01:01.335Z","deadline":"2025-03-11T12:01:01.335Z","started_at":"2025-03-10T12:01:01.347Z","finished_at":"2025-03-10T12:01:01.354Z","expires_at":"2025-03-17T12:01:01.354Z","result":{"status":200,"content_type":"text/plain","bytes":23},"tenant":"acme"}}', 1, 1741611661356, NULL);
INSERT INTO notices VALUES ('msg_972d09c3-a37e-408f-9930-d2dbe9c28aaf_5', 'reports', '{"type":"job.dead","timestamp":"2025-03-10T12:01:01.589Z","data":{"id":"972d09c3-a37e-408f-9930-d2dbe9c28aaf","status":"dead","route":"reports","user":"ann","attempts":2,"created_at":"2025-03-10T12:01:01.565Z","deadline":"2025-03-11T12:01:01.565Z","started_at":"2025-03-10T12:01:01.586Z","finished_at":"2025-03-10T12:01:01.589Z","expires_at":"2025-03-17T12:01:01.589Z","last_error":{"code":"upstream_status","message":"The upstream answered 500."},"result":{"status":500,"bytes":23},"tenant":"acme"}}', 0, 1741611661356, NULL);
CREATE INDEX notices_by_due ON notices (due_at_ms);
CREATE INDEX notices_parked ON notices (parked_under) WHERE parked_under IS NOT NULL;
CREATE TABLE receiver_pauses (
    route TEXT PRIMARY KEY,
    policy_version TEXT NOT NULL,
    until_ms INTEGER NOT NULL,
    is_gone INTEGER NOT NULL
  ) WITHOUT ROWID;
INSERT INTO receiver_pauses VALUES ('reports', 'yvbl8e', 1741611661356, 0);
