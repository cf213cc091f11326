CREATE TABLE leases (task TEXT PRIMARY KEY, reviewer TEXT NOT NULL, ends_at REAL NOT NULL);

-- What reviewers wrote on cases that they left to others.
CREATE TABLE notes (task TEXT NOT NULL, at REAL NOT NULL, body BLOB NOT NULL);
CREATE INDEX notes_by_task ON notes (task, at);

CREATE INDEX cases_by_close ON cases (domain, closed_at) WHERE closed_at IS NOT NULL;

-- The target that the outcome came under.
ALTER TABLE labels ADD COLUMN max_error REAL;
DROP INDEX audits;
CREATE INDEX audits ON labels (domain, closed_at, wrong, audit_probability, max_error) WHERE audited;
