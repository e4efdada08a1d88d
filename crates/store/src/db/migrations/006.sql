-- Which listener has each of a key's tunnel names.
CREATE TABLE tunnels (
    key_id BLOB NOT NULL,
    name BLOB NOT NULL,
    listener BIGINT NOT NULL,
    -- The origin that the listener calls, as it reports it.
    target BLOB NOT NULL,
    -- Both in milliseconds, by the database's clock.
    opened BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    PRIMARY KEY (key_id, name)
);

-- Other nodes encrypt their messages to it. The private key never leaves the node's memory.
ALTER TABLE nodes ADD COLUMN public_key BLOB;
