-- A run, with its descendants, that can go on after its caller or its node is lost. `id` is the first run's.
CREATE TABLE families (
    id BLOB NOT NULL PRIMARY KEY,
    -- The node that drives it; null while none does.
    node BIGINT,
    epoch BIGINT NOT NULL DEFAULT 0,
    -- These three are 0 or 1.
    background BIGINT NOT NULL DEFAULT 0,
    attended BIGINT NOT NULL DEFAULT 0,
    cancelled BIGINT NOT NULL DEFAULT 0,
    -- The node that has the callback token in its memory.
    holder BIGINT,
    -- When a node should look at it next, in milliseconds.
    due_at BIGINT,
    -- Of the request that started it, until that request has had its reply.
    fingerprint BLOB,
    retry_seconds BIGINT NOT NULL DEFAULT 0,
    -- When the row is deleted. Null while the family goes on.
    expires BIGINT
);
CREATE INDEX families_due ON families (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX families_by_node ON families (node) WHERE node IS NOT NULL;
CREATE INDEX families_by_fingerprint ON families (fingerprint) WHERE fingerprint IS NOT NULL;
CREATE INDEX families_by_expiry ON families (expires) WHERE expires IS NOT NULL;

-- A run's whole state, files included: a snapshot, and then each outcome. They are deleted with their family.
CREATE TABLE steps (
    family BLOB NOT NULL,
    run_id BLOB NOT NULL,
    number BIGINT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (family, run_id, number)
);
CREATE INDEX steps_by_run ON steps (run_id) WHERE number = 0;

CREATE TABLE waits (
    family BLOB NOT NULL,
    call_id BLOB NOT NULL,
    run_id BLOB NOT NULL,
    -- 0 an approval, 1 a result, 2 the callback token.
    kind BIGINT NOT NULL,
    -- 0 open, 1 answered, 2 closed.
    state BIGINT NOT NULL,
    needs_admin BIGINT NOT NULL,
    -- In milliseconds.
    expires BIGINT NOT NULL,
    -- Encrypted, because its secrets are masked only when the run reads it. Null once closed, and if it expired.
    answer BLOB,
    -- Tells a repeat of the answer from a contrary one.
    verdict BLOB,
    PRIMARY KEY (family, call_id, run_id, kind)
);
CREATE INDEX waits_by_run ON waits (run_id);

-- What readers of a background run are sent. They stay for as long as the run does.
CREATE TABLE events (
    run_id BLOB NOT NULL,
    number BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (run_id, number)
);

-- The node of the run that has the key. Null once the key must stay taken, whatever becomes of that run.
ALTER TABLE claims ADD COLUMN node BIGINT;
