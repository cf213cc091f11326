-- A digest of each entry of the task's metadata, with a space after it.
ALTER TABLE cases ADD COLUMN metadata TEXT;

-- `event` is the number of the erasure's own event.
CREATE TABLE erased (
    event INTEGER PRIMARY KEY, task TEXT NOT NULL UNIQUE, at REAL NOT NULL, pending INTEGER NOT NULL
);
CREATE INDEX pending_erasures ON erased (event) WHERE pending = 1;
