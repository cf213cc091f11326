CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE seen (kind TEXT, id TEXT, PRIMARY KEY (kind, id)) WITHOUT ROWID;
CREATE TABLE learner (after_event INTEGER NOT NULL, state BLOB NOT NULL);
CREATE TABLE lessons (number INTEGER PRIMARY KEY, after_event INTEGER NOT NULL, body BLOB NOT NULL);

CREATE TABLE events (
    number INTEGER PRIMARY KEY, at REAL NOT NULL, type TEXT NOT NULL, domain TEXT, task TEXT,
    body BLOB NOT NULL
);

-- `request` and `outcome` are numbers of events, and `id` is that of the case's first event.
CREATE TABLE cases (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL UNIQUE, domain TEXT NOT NULL, request INTEGER,
    outcome INTEGER, audit_asked_at REAL, closed_at REAL, since REAL NOT NULL,
    revision INTEGER NOT NULL, changed_at REAL NOT NULL, type TEXT, reasons TEXT, source TEXT,
    audited INTEGER
);
CREATE INDEX open_cases ON cases (request) WHERE outcome IS NULL;

CREATE TABLE verdicts (task TEXT NOT NULL, id TEXT, at REAL NOT NULL, body BLOB NOT NULL);
CREATE UNIQUE INDEX verdicts_by_task ON verdicts (task, id);
CREATE INDEX verdicts_by_time ON verdicts (at);
CREATE TABLE claim_verdicts (task TEXT NOT NULL, id TEXT, at REAL NOT NULL, body BLOB NOT NULL);
CREATE UNIQUE INDEX claim_verdicts_by_task ON claim_verdicts (task, id);
CREATE TABLE rejects (event INTEGER PRIMARY KEY, task TEXT, digest BLOB NOT NULL UNIQUE);
CREATE INDEX rejects_by_task ON rejects (task);

-- The engine's own answer is not here, as it can be read from the decision.
CREATE TABLE answers (
    task TEXT, revision INTEGER, body BLOB NOT NULL, PRIMARY KEY (task, revision)
) WITHOUT ROWID;

-- `audited` labels are the fair sample: drawn at random and given blind. Decisions have `wrong`.
CREATE TABLE labels (
    task TEXT PRIMARY KEY, domain TEXT NOT NULL, closed_at REAL NOT NULL, body BLOB NOT NULL,
    audited INTEGER NOT NULL, wrong INTEGER, audit_probability REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX audits ON labels (domain, closed_at, wrong, audit_probability) WHERE audited;

CREATE TABLE queue (
    task TEXT PRIMARY KEY, domain TEXT NOT NULL, lane TEXT NOT NULL, blind INTEGER NOT NULL,
    priority INTEGER NOT NULL, queued_at REAL NOT NULL, due_at REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX queue_by_turn ON queue (lane, priority DESC, queued_at, task, domain);
CREATE INDEX queue_of_audits ON queue (queued_at, task, domain) WHERE blind;
CREATE INDEX queue_by_age ON queue (domain, queued_at);
CREATE INDEX queue_by_due ON queue (due_at);
CREATE TABLE marks (
    task TEXT, reviewer TEXT, mark TEXT, PRIMARY KEY (task, reviewer, mark)
) WITHOUT ROWID;

CREATE TABLE tallies (
    minute INTEGER, domain TEXT, name TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (minute, domain, name)
) WITHOUT ROWID;
