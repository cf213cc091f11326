-- A record's label, counted under the domain of each part. The truths are in its row of `labels`
-- alone, so there is no text here to erase.
CREATE TABLE part_labels (
    task TEXT NOT NULL REFERENCES labels ON DELETE CASCADE, domain TEXT NOT NULL,
    closed_at REAL NOT NULL, audited INTEGER NOT NULL, wrong INTEGER,
    audit_probability REAL NOT NULL, max_error REAL, by_model INTEGER NOT NULL, model_wrong INTEGER,
    PRIMARY KEY (task, domain)
) WITHOUT ROWID;
CREATE INDEX part_audits ON part_labels (domain, closed_at, wrong, audit_probability, max_error)
WHERE audited = 1;
CREATE INDEX part_model_labels ON part_labels (domain, closed_at, by_model, model_wrong)
WHERE by_model = 1 OR model_wrong IS NOT NULL;

CREATE VIEW all_audits AS
SELECT domain, closed_at, wrong, audit_probability, max_error FROM labels WHERE audited = 1
UNION ALL
SELECT domain, closed_at, wrong, audit_probability, max_error FROM part_labels WHERE audited = 1;

CREATE VIEW all_model_labels AS
SELECT domain, closed_at, by_model, model_wrong FROM labels
WHERE by_model = 1 OR model_wrong IS NOT NULL
UNION ALL
SELECT domain, closed_at, by_model, model_wrong FROM part_labels
WHERE by_model = 1 OR model_wrong IS NOT NULL;
