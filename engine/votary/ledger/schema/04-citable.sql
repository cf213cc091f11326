-- The fingerprints of checked claims, oldest first, with the id of the key that vouched, or ''.
CREATE TABLE citable (
    number INTEGER PRIMARY KEY, fingerprint TEXT NOT NULL, key TEXT NOT NULL,
    UNIQUE (fingerprint, key)
);
INSERT INTO citable (fingerprint, key) SELECT id, '' FROM seen WHERE kind = 'claim';
DELETE FROM seen WHERE kind = 'claim';
