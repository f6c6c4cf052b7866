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
INSERT INTO jobs VALUES (1, 'a38610bb-e2e8-4d08-b4ee-08dbb7aca203', 'ann', 'reports', 'Lhql29a8ksFWkFrXFSjEfpQj', 'YjZtMYdluIKt-Vibj1YLlgLz', NULL, 'running', 0, 1741608091327, '{"id":"a38610bb-e2e8-4d08-b4ee-08dbb7aca203","tenant":"busy","plan":"free","user":"ann","owner":"ann","route":"reports","lane":"reports","queue":"Lhql29a8ksFWkFrXFSjEfpQj","isOrdered":true,"attemptsMax":2,"backoffMs":1,"lifetimeMs":86400000,"idempotencyKey":"YjZtMYdluIKt-Vibj1YLlgLz","fingerprint":"8BGPQQm0i1COsLikJVg-0tse","sequence":1,"countKeys":["jobs:backlog "],"requestBytes":356,"bodyBytes":33,"origin":{"policyVersion":"yvbl8e","objectVersion":"yvbl8e","atMs":1741608061312,"callDigest":"HPUpDrqXvqj_MHlrW1SJiXwB","hasOtherReceiver":false},"failures":0,"losses":0,"dueAtMs":1741608061312,"deadlineAtMs":1741694461312,"checkAtMs":1741608091327,"status":"running","revision":2,"isClaimed":true,"run":1,"attempts":0,"createdAtMs":1741608061312,"claimByMs":1741608151312,"trustedPolicies":["yvbl8e"],"startedAtMs":1741608061319}');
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
INSERT INTO chunks VALUES (1, 'head', 0, CAST('{"method":"POST","url":"http://127.0.0.1:45149/reports/running","headers":[["accept","*/*"],["accept-encoding","identity"],["accept-language","*"],["cf-connecting-ip","127.0.0.1"],["content-type","text/plain;charset=UTF-8"],["idempotency-key","running"],["sec-fetch-mode","cors"],["user-agent","node"],["x-job","running"]]}' AS BLOB));
INSERT INTO chunks VALUES (1, 'body', 0, CAST('{"job":"running","in":"Київ"}' AS BLOB));
CREATE TABLE counts (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (kind, key)
  ) WITHOUT ROWID;
INSERT INTO counts VALUES ('bytes', '', 2404);
INSERT INTO counts VALUES ('limit', 'jobs:backlog ', 1);
INSERT INTO counts VALUES ('queues', 'reports', 1);
INSERT INTO counts VALUES ('running', 'reports', 1);
CREATE TABLE queues (
    key TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    pending INTEGER NOT NULL,
    running INTEGER NOT NULL,
    not_before_ms INTEGER NOT NULL,
    due_at_ms INTEGER
  ) WITHOUT ROWID;
INSERT INTO queues VALUES ('Lhql29a8ksFWkFrXFSjEfpQj', 'reports', 0, 1, 1741608061312, NULL);
CREATE INDEX queues_by_turn ON queues (lane, due_at_ms) WHERE due_at_ms IS NOT NULL;
CREATE TABLE notices (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL,
    due_at_ms INTEGER NOT NULL
  , parked_under TEXT);
CREATE INDEX notices_by_due ON notices (due_at_ms);
CREATE INDEX notices_parked ON notices (parked_under) WHERE parked_under IS NOT NULL;
CREATE TABLE receiver_pauses (
    route TEXT PRIMARY KEY,
    policy_version TEXT NOT NULL,
    until_ms INTEGER NOT NULL,
    is_gone INTEGER NOT NULL
  ) WITHOUT ROWID;
