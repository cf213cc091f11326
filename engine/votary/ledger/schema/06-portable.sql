-- The last script for SQLite alone. PostgreSQL starts from `postgres/06-portable.sql`.

-- PostgreSQL takes no number for a truth value, and an index must match its queries' words.
DROP INDEX audits;
CREATE INDEX audits ON labels (domain, closed_at, wrong, audit_probability, max_error)
WHERE audited = 1;
DROP INDEX model_labels;
CREATE INDEX model_labels ON labels (domain, closed_at, by_model, model_wrong)
WHERE by_model = 1 OR model_wrong IS NOT NULL;
DROP INDEX queue_of_audits;
CREATE INDEX queue_of_audits ON queue (queued_at, task, domain) WHERE blind = 1;

CREATE TABLE depths (
    domain TEXT, lane TEXT, count INTEGER NOT NULL, PRIMARY KEY (domain, lane)
) WITHOUT ROWID;
INSERT INTO depths SELECT domain, lane, count(*) FROM queue GROUP BY 1, 2;

CREATE TABLE positions (input TEXT PRIMARY KEY, reached INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO positions SELECT key, value
FROM json_each((SELECT CAST(value AS TEXT) FROM state WHERE name = 'positions'));
DELETE FROM state WHERE name = 'positions';
