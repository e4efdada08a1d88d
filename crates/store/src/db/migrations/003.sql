-- The newest revision of `documents` that the node serves.
ALTER TABLE nodes ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;

-- Deletions that a run under way must not undo when it is saved again. `serial` counts up from 1.
CREATE TABLE tombstones (
    serial BIGINT NOT NULL PRIMARY KEY,
    -- The facet label of a run or of a customer.
    label BIGINT NOT NULL,
    -- In microseconds since 1970.
    deleted_at BIGINT NOT NULL
) WITHOUT ROWID;
ALTER TABLE log_size ADD COLUMN last_tombstone BIGINT NOT NULL DEFAULT 0;
