-- Who changed or decided what. Ids sort by time.
CREATE TABLE audit (
    id BLOB NOT NULL PRIMARY KEY,
    key_id BLOB,
    kind BLOB NOT NULL,
    entry BLOB NOT NULL
);
CREATE INDEX audit_by_key ON audit (key_id, id);
CREATE INDEX audit_by_kind ON audit (kind, id);
