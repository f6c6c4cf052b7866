CREATE TABLE accounts (
    limit_key TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    record TEXT NOT NULL,
    full_at_ms INTEGER,
    PRIMARY KEY (limit_key, partition_key)
  ) WITHOUT ROWID;
INSERT INTO accounts VALUES ('tokens:tokens', '', '{"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":86400000},"capacity":1000000,"delayMsMax":0},"atMs":1741608061298,"state":1200}', 1741651200000);
CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL);
INSERT INTO audit VALUES (1, 1, '{"action":"upstream.update","target":"api","before":{"paused":false,"capacity":{"concurrent":10},"overridden":false,"breaker":"closed"},"after":{"paused":false,"capacity":{"tokens":"1M/day","concurrent":4},"overridden":true,"breaker":"closed"},"id":1,"atMs":1741608000166,"actor":"operator"}');
CREATE TABLE holds (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE kept_tickets (
    is_expired INTEGER NOT NULL,
    id TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (is_expired, id)
  ) WITHOUT ROWID;
INSERT INTO kept_tickets VALUES (0, 'e51dcb03-ff77-4508-b17d-07ed5ad71228', '{"request":{"tenant":"globex","weight":1,"requests":1,"slots":1,"reserve":{"tokens":500,"spend":1000000000},"isRetry":false,"lifetimeMs":3601000},"receipt":{"amounts":[{"limit":{"name":"tokens","meter":"tokens","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":86400000},"capacity":1000000,"delayMsMax":0}},"partition":"","amount":500}],"atMs":1741608061298},"id":"e51dcb03-ff77-4508-b17d-07ed5ad71228","expiresAtMs":1741611661298}');
INSERT INTO kept_tickets VALUES (1, '04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a', '{"request":{"tenant":"globex","weight":1,"requests":1,"slots":1,"reserve":{"tokens":500,"spend":1000000000},"isRetry":false,"lifetimeMs":3601000},"receipt":{"amounts":[{"limit":{"name":"tokens","meter":"tokens","shadow":false,"rate":{"algorithm":"fixed-window","amount":1000000,"period":{"ms":86400000},"capacity":1000000,"delayMsMax":0}},"partition":"","amount":500}],"atMs":1741608001251},"id":"04df6e3a-d7e6-49e3-bfbc-5a0ae2e83e7a","expiresAtMs":1741608031252}');
