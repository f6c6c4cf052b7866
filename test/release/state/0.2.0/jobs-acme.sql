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
INSERT INTO jobs VALUES (1, '0fda03a7-59ea-48cb-8515-7105ae7c92d3', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', '9fhzZCprvU8MIu5u0pHiCl21', NULL, 'completed', 0, 1742212861689, '{"id":"0fda03a7-59ea-48cb-8515-7105ae7c92d3","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"9fhzZCprvU8MIu5u0pHiCl21","fingerprint":"UbP9QJYx3gA2VpTlXzcSRwrn","sequence":1,"countKeys":["jobs:backlog "],"requestBytes":364,"bodyBytes":35,"origin":{"policyVersion":"a5n4m6","objectVersion":"a5n4m6","atMs":1741608061671,"callDigest":"6GFS-UnFeY60MiIEWNH70VFa","hasOtherReceiver":false},"failures":0,"losses":0,"dueAtMs":1741608061671,"deadlineAtMs":1741694461671,"checkAtMs":1742212861689,"status":"completed","revision":3,"isClaimed":true,"run":1,"attempts":1,"createdAtMs":1741608061671,"claimByMs":1741608151671,"trustedPolicies":["a5n4m6"],"startedAtMs":1741608061679,"result":{"status":200,"contentType":"text/plain","bytes":23},"finishedAtMs":1741608061689}');
INSERT INTO jobs VALUES (2, 'c0ae6e03-28fb-4e59-a172-5caa51e9a6dd', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', 'HAHimUy_up6yeQanRm2_1dyD', NULL, 'dead', 0, 1742212861929, '{"id":"c0ae6e03-28fb-4e59-a172-5caa51e9a6dd","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"HAHimUy_up6yeQanRm2_1dyD","fingerprint":"j5Xzn_Ea1hmv6ix47lbLhgjQ","sequence":2,"countKeys":["jobs:backlog "],"requestBytes":344,"bodyBytes":30,"origin":{"policyVersion":"a5n4m6","objectVersion":"a5n4m6","atMs":1741608061900,"callDigest":"e-xEYnzyKcySYJIXw2bPRanx","hasOtherReceiver":false},"failures":2,"losses":0,"dueAtMs":1741608061922,"deadlineAtMs":1741694461900,"checkAtMs":1742212861929,"status":"dead","revision":5,"isClaimed":true,"run":2,"attempts":2,"createdAtMs":1741608061900,"claimByMs":1741608151922,"trustedPolicies":["a5n4m6"],"startedAtMs":1741608061925,"lastError":{"code":"upstream_status","message":"The upstream answered 500."},"result":{"status":500,"bytes":23},"finishedAtMs":1741608061929}');
INSERT INTO jobs VALUES (3, '9c265290-b0d0-4450-82fd-cea0f7a6d157', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', 'cWn8ATnwzc0f9LgFwVww1_QV', NULL, 'pending', 0, 1741694462130, '{"id":"9c265290-b0d0-4450-82fd-cea0f7a6d157","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"cWn8ATnwzc0f9LgFwVww1_QV","fingerprint":"pfEq3rarkNN1Wk7IgIQjOCId","sequence":3,"countKeys":["jobs:backlog "],"requestBytes":356,"bodyBytes":33,"origin":{"policyVersion":"a5n4m6","objectVersion":"a5n4m6","atMs":1741608062130,"callDigest":"UEJ04x5mo7OHqH9Ko2audXgm","hasOtherReceiver":false},"failures":1,"losses":0,"dueAtMs":1741611662149,"deadlineAtMs":1741694462130,"checkAtMs":1741694462130,"status":"pending","revision":3,"isClaimed":true,"run":1,"attempts":1,"createdAtMs":1741608062130,"claimByMs":1741608152130,"trustedPolicies":["a5n4m6"],"startedAtMs":1741608062136,"result":{"status":503,"bytes":23},"lastError":{"code":"upstream_status","message":"The upstream answered 503."}}');
INSERT INTO jobs VALUES (4, '34e9a7ff-204c-4c3a-b783-7c04a96ff43b', 'ann', 'reports', 'odKPFw2hCUNb4QaL5MiIPnMv', 'wMh8nfmUV0iK8cu_nrZubS0B', NULL, 'pending', 0, 1741694462157, '{"id":"34e9a7ff-204c-4c3a-b783-7c04a96ff43b","tenant":"acme","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"odKPFw2hCUNb4QaL5MiIPnMv","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"wMh8nfmUV0iK8cu_nrZubS0B","fingerprint":"_EH-07sI2bjXS9lrjc0eddvY","sequence":4,"countKeys":["jobs:backlog "],"requestBytes":356,"bodyBytes":33,"origin":{"policyVersion":"a5n4m6","objectVersion":"a5n4m6","atMs":1741608062157,"callDigest":"mn3QmAnf9lyH1EEBl3KWv8lp","hasOtherReceiver":false},"failures":0,"losses":0,"dueAtMs":1741608062157,"deadlineAtMs":1741694462157,"checkAtMs":1741694462157,"status":"pending","revision":1,"isClaimed":false,"run":0,"attempts":0,"createdAtMs":1741608062157}');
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
INSERT INTO chunks VALUES (2, 'head', 0, CAST('{"method":"POST","url":"http://127.0.0.1:39941/reports/dead","headers":[["accept","*/*"],["accept-encoding","identity"],["accept-language","*"],["cf-connecting-ip","127.0.0.1"],["content-type","text/plain;charset=UTF-8"],["idempotency-key","dead"],["sec-fetch-mode","cors"],["user-agent","node"],["x-job","dead"]]}' AS BLOB));
INSERT INTO chunks VALUES (2, 'body', 0, CAST('{"job":"dead","in":"Київ"}' AS BLOB));
INSERT INTO chunks VALUES (2, 'result', 0, CAST('Привіт, it''s done' AS BLOB));
INSERT INTO chunks VALUES (3, 'head', 0, CAST('{"method":"POST","url":"http://127.0.0.1:39941/reports/pending","headers":[["accept","*/*"],["accept-encoding","identity"],["accept-language","*"],["cf-connecting-ip","127.0.0.1"],["content-type","text/plain;charset=UTF-8"],["idempotency-key","pending"],["sec-fetch-mode","cors"],["user-agent","node"],["x-job","pending"]]}' AS BLOB));
INSERT INTO chunks VALUES (3, 'body', 0, CAST('{"job":"pending","in":"Київ"}' AS BLOB));
INSERT INTO chunks VALUES (3, 'result', 0, CAST('Привіт, it''s done' AS BLOB));
INSERT INTO chunks VALUES (4, 'head', 0, CAST('{"method":"POST","url":"http://127.0.0.1:39941/reports/waiting","headers":[["accept","*/*"],["accept-encoding","identity"],["accept-language","*"],["cf-connecting-ip","127.0.0.1"],["content-type","text/plain;charset=UTF-8"],["idempotency-key","waiting"],["sec-fetch-mode","cors"],["user-agent","node"],["x-job","waiting"]]}' AS BLOB));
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
INSERT INTO queues VALUES ('odKPFw2hCUNb4QaL5MiIPnMv', 'reports', 2, 0, 1741608062130, 1741611662149);
CREATE INDEX queues_by_turn ON queues (lane, due_at_ms) WHERE due_at_ms IS NOT NULL;
CREATE TABLE notices (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL,
    due_at_ms INTEGER NOT NULL
  , parked_under TEXT);
INSERT INTO notices VALUES ('msg_0fda03a7-59ea-48cb-8515-7105ae7c92d3_3', 'reports', '{"type":"job.completed","timestamp":"2025-03-10T12:01:01.689Z","data":{"id":"0fda03a7-59ea-48cb-8515-7105ae7c92d3","status":"completed","route":"reports","user":"ann","attempts":1,"created_at":"2025-03-10T12:01:01.671Z","deadline":"2025-03-11T12:01:01.671Z","started_at":"2025-03-10T12:01:01.679Z","finished_at":"2025-03-10T12:01:01.689Z","expires_at":"2025-03-17T12:01:01.689Z","result":{"status":200,"content_type":"text/plain","bytes":23},"tenant":"acme"}}', 1, 1741611661692, NULL);
INSERT INTO notices VALUES ('msg_c0ae6e03-28fb-4e59-a172-5caa51e9a6dd_5', 'reports', '{"type":"job.dead","timestamp":"2025-03-10T12:01:01.929Z","data":{"id":"c0ae6e03-28fb-4e59-a172-5caa51e9a6dd","status":"dead","route":"reports","user":"ann","attempts":2,"created_at":"2025-03-10T12:01:01.900Z","deadline":"2025-03-11T12:01:01.900Z","started_at":"2025-03-10T12:01:01.925Z","finished_at":"2025-03-10T12:01:01.929Z","expires_at":"2025-03-17T12:01:01.929Z","last_error":{"code":"upstream_status","message":"The upstream answered 500."},"result":{"status":500,"bytes":23},"tenant":"acme"}}', 0, 1741611661692, NULL);
CREATE INDEX notices_by_due ON notices (due_at_ms);
CREATE INDEX notices_parked ON notices (parked_under) WHERE parked_under IS NOT NULL;
CREATE TABLE receiver_pauses (
    route TEXT PRIMARY KEY,
    policy_version TEXT NOT NULL,
    until_ms INTEGER NOT NULL,
    is_gone INTEGER NOT NULL
  ) WITHOUT ROWID;
INSERT INTO receiver_pauses VALUES ('reports', 'a5n4m6', 1741611661692, 0);
