-- Columns are integers or bytes, so any text fits and both databases sort it alike. Times are seconds since 1970.

-- Tools, flows, keys and settings, as JSON. A deleted one keeps its row, without a body, for other nodes to see.
CREATE TABLE documents (
    kind BLOB NOT NULL,
    name BLOB NOT NULL,
    body BLOB,
    revision BIGINT NOT NULL,
    PRIMARY KEY (kind, name)
);
CREATE INDEX documents_by_revision ON documents (revision);

-- Writing to a row here holds it until the transaction ends.
CREATE TABLE locks (id BIGINT NOT NULL PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE nodes (id BIGINT NOT NULL PRIMARY KEY, expires BIGINT NOT NULL) WITHOUT ROWID;

-- Each combination of the values that all runs have. One index on it serves any filter on any of them.
CREATE TABLE series (
    id BIGINT NOT NULL PRIMARY KEY,
    status BLOB NOT NULL,
    key_id BLOB NOT NULL,
    model BLOB,
    provider BLOB,
    model_name BLOB,
    flow BLOB,
    environment BLOB
) WITHOUT ROWID;

CREATE TABLE customers (id BIGINT NOT NULL PRIMARY KEY, name BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE runs (
    id BLOB NOT NULL PRIMARY KEY,
    series BIGINT NOT NULL,
    -- The node that is running it; null once it has ended.
    node BIGINT,
    -- The labels of its rows in `facets`, eight bytes each.
    facets BLOB NOT NULL,
    -- What lists show of a record that is too large to read for them.
    summary BLOB,
    record BLOB NOT NULL
);
CREATE INDEX runs_by_series ON runs (series, id);
CREATE INDEX runs_pending ON runs (node) WHERE node IS NOT NULL;

-- The values that only some runs have: tags, tools, origin sources, a customer, a parent.
CREATE TABLE facets (
    label BIGINT NOT NULL,
    run_id BLOB NOT NULL,
    series BIGINT NOT NULL,
    PRIMARY KEY (label, run_id)
) WITHOUT ROWID;

CREATE TABLE log_size (bytes BIGINT NOT NULL);
INSERT INTO log_size VALUES (0);

-- Sums over the runs that started in an hour or a day. `grain` says which, and whether `owner` and `series` are in use.
CREATE TABLE rollups (
    grain BIGINT NOT NULL,
    since BIGINT NOT NULL,
    owner BIGINT NOT NULL,
    series BIGINT NOT NULL,
    runs BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    nano_usd BIGINT NOT NULL,
    unpriced_runs BIGINT NOT NULL,
    milliseconds BIGINT NOT NULL,
    tool_calls BIGINT NOT NULL,
    tool_failures BIGINT NOT NULL,
    PRIMARY KEY (grain, since, owner, series)
) WITHOUT ROWID;
CREATE INDEX rollups_by_owner ON rollups (owner, grain, since) WHERE owner <> 0;

-- In billionths of a dollar: what a run under way has spent, and the most that its present request can add.
CREATE TABLE reservations (
    run_id BLOB NOT NULL,
    owner BIGINT NOT NULL,
    node BIGINT NOT NULL,
    spent BIGINT NOT NULL,
    held BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (run_id, owner)
) WITHOUT ROWID;
CREATE INDEX reservations_by_owner ON reservations (owner);

-- How many runs a key with a rate limit started in one second, and when the last did, in milliseconds.
CREATE TABLE starts (
    owner BIGINT NOT NULL,
    since BIGINT NOT NULL,
    runs BIGINT NOT NULL,
    latest BIGINT NOT NULL,
    PRIMARY KEY (owner, since)
) WITHOUT ROWID;

CREATE TABLE claims (
    id BLOB NOT NULL PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    run_id BLOB NOT NULL,
    expires BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX claims_by_expiry ON claims (expires);
