-- A stretch of a conversation, a tool list, or a part of a provider's request. `id` is a keyed hash of its content, and
-- of all that comes before it.
CREATE TABLE chunks (
    id BLOB NOT NULL PRIMARY KEY,
    -- The chunk that it continues, and how many items come before it.
    parent BLOB,
    start BIGINT NOT NULL,
    -- How many chunks and rows of `transcripts` need it.
    holders BIGINT NOT NULL,
    body BIGINT NOT NULL,
    bytes BIGINT NOT NULL
) WITHOUT ROWID;

-- Apart from `chunks`, so that counting a holder does not write the body again.
CREATE TABLE chunk_bodies (id BIGINT NOT NULL PRIMARY KEY, body BLOB NOT NULL);

-- What one write of a run added to its transcript. `written_at` is in microseconds.
CREATE TABLE transcripts (
    run_id BLOB NOT NULL,
    written_at BIGINT NOT NULL,
    -- The ids of the chunks that `pieces` names, sixteen bytes each.
    chunks BLOB NOT NULL,
    pieces BLOB NOT NULL,
    PRIMARY KEY (run_id, written_at)
);

ALTER TABLE log_size ADD COLUMN last_chunk_body BIGINT NOT NULL DEFAULT 0;
ALTER TABLE log_size ADD COLUMN hash_secret BLOB;
