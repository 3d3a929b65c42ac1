-- Today's format, for a new SQLite store. The migrations, which PostgreSQL uses, lead here too.
-- Each `data` is a record of kuntur.model, in msgpack.

CREATE TABLE alembic_version (
    version_num VARCHAR(32) NOT NULL PRIMARY KEY
);

-- One row. Each manager raises the epoch, and so deposes the one before.
CREATE TABLE pool (
    epoch INTEGER NOT NULL PRIMARY KEY,
    last_cluster BIGINT NOT NULL,
    last_run BIGINT NOT NULL,
    last_errand BIGINT NOT NULL
);
INSERT INTO pool VALUES (0, 0, 0, 0);

CREATE TABLE descriptions (
    id INTEGER NOT NULL PRIMARY KEY,
    data BLOB NOT NULL
);

CREATE TABLE clusters (
    id INTEGER NOT NULL PRIMARY KEY,
    ended BIGINT, -- When its last job left the queue.
    data BLOB NOT NULL
);
CREATE INDEX ix_clusters_ended ON clusters (ended);

-- Only the jobs that have changed since they were submitted.
CREATE TABLE jobs (
    cluster INTEGER NOT NULL,
    proc INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (cluster, proc)
);

-- Jobs that changed together: `count` of them, from `proc` on. What a row says of a job is
-- overruled by a row with a higher id, by a row of `jobs`, and by history.
CREATE TABLE stretches (
    id INTEGER NOT NULL PRIMARY KEY,
    cluster BIGINT NOT NULL,
    proc BIGINT NOT NULL,
    count BIGINT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX ix_stretches_cluster ON stretches (cluster, proc);

-- A row's jobs have the positions from its id on, in the order in which they left the queue.
CREATE TABLE history (
    id INTEGER NOT NULL PRIMARY KEY,
    cluster BIGINT NOT NULL,
    proc BIGINT NOT NULL,
    data BLOB NOT NULL,
    count BIGINT NOT NULL DEFAULT 1,
    CONSTRAINT one_result_per_job UNIQUE (cluster, proc)
);
CREATE INDEX ix_history_stretches ON history (cluster, proc, count) WHERE count > 1;

CREATE TABLE outbox (
    id INTEGER NOT NULL PRIMARY KEY,
    owner VARCHAR NOT NULL,
    data BLOB NOT NULL
);

-- What each request was told, in case it is tried again.
CREATE TABLE answers (
    key VARCHAR NOT NULL PRIMARY KEY,
    time BIGINT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX ix_answers_time ON answers (time);

-- Small facts that outlive the manager. `name` and `body` are JSON; `key` is a digest of the name.
CREATE TABLE ledger (
    kind VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    body VARCHAR NOT NULL,
    PRIMARY KEY (kind, key)
);

-- Usage, for the accounting report. `day` is written as 20270131, the names are JSON, and the times
-- are milliseconds.
CREATE TABLE charges (
    day BIGINT NOT NULL,
    owner VARCHAR NOT NULL,
    accounting_group VARCHAR NOT NULL,
    runs BIGINT NOT NULL,
    cores BIGINT NOT NULL,
    gpus BIGINT NOT NULL,
    wasted_cores BIGINT NOT NULL,
    wasted_gpus BIGINT NOT NULL,
    PRIMARY KEY (day, owner, accounting_group)
);
