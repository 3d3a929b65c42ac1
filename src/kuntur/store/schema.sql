-- Today's format, from which a new store is made. A test checks that the migrations lead here too.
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
    live INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX ix_clusters_live ON clusters (live);

-- Only the jobs that have changed since they were submitted.
CREATE TABLE jobs (
    cluster INTEGER NOT NULL,
    proc INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (cluster, proc)
);

CREATE TABLE history (
    id INTEGER NOT NULL PRIMARY KEY,
    cluster BIGINT NOT NULL,
    proc BIGINT NOT NULL,
    data BLOB NOT NULL,
    CONSTRAINT one_result_per_job UNIQUE (cluster, proc)
);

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

-- Small facts that outlive the manager. Each `body` is JSON.
CREATE TABLE ledger (
    kind VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    body VARCHAR NOT NULL,
    PRIMARY KEY (kind, name)
);
