-- When SQLite moves rows between pages it may leave copies that no deletion overwrites. `padding` pushes what follows
-- it out to overflow pages, which never move. `Gallery.scrub` writes the tables of small rows anew instead.
CREATE TABLE padded_photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    case_id INTEGER NOT NULL REFERENCES cases ON DELETE CASCADE,
    added_at TEXT NOT NULL,
    padding BLOB NOT NULL DEFAULT (zeroblob(4096)),
    origin TEXT NOT NULL,  -- the SHA-256 of the enrolled file, a slash, and the number of the face
    taken TEXT,
    estimated_age REAL,
    from_sighting INTEGER,  -- if it is a confirmed view
    png BLOB NOT NULL  -- the face in the middle, other faces blurred
);
UPDATE sqlite_sequence SET name = 'padded_photos' WHERE name = 'photos';
INSERT INTO padded_photos (id, case_id, added_at, origin, taken, estimated_age, png)
    SELECT id, case_id, added_at, origin, taken, estimated_age, png FROM photos;
DROP TABLE photos;
ALTER TABLE padded_photos RENAME TO photos;
CREATE INDEX photos_of_case ON photos (case_id);

CREATE TABLE padded_evidence (
    id INTEGER PRIMARY KEY,
    sighting_id INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    kind TEXT NOT NULL,  -- 'face', 'scene' and 'restored' are JPEG; 'clip' is as `clips.py` packs it; 'embedding'
    weights TEXT,  -- that made an embedding
    padding BLOB NOT NULL DEFAULT (zeroblob(4096)),
    content BLOB NOT NULL
);
INSERT INTO padded_evidence (id, sighting_id, kind, content) SELECT * FROM evidence;
DROP TABLE evidence;
ALTER TABLE padded_evidence RENAME TO evidence;
CREATE INDEX evidence_of_sighting ON evidence (sighting_id, kind);

ALTER TABLE sightings ADD COLUMN state TEXT NOT NULL DEFAULT 'new';
ALTER TABLE sightings ADD COLUMN grouped_under INTEGER;  -- a rejected sighting of the same look-alike
ALTER TABLE sightings ADD COLUMN stored_at TEXT;
ALTER TABLE sightings ADD COLUMN decided_at TEXT;
UPDATE sightings SET stored_at = strftime('%Y-%m-%dT%H:%M:%S+00:00', 'now');
CREATE INDEX sightings_by_state ON sightings (state);
CREATE INDEX sightings_waiting ON sightings (id) WHERE state IN ('new', 'awaiting', 'unsure', 'disputed');
CREATE INDEX sightings_by_age ON sightings (state, coalesce(decided_at, stored_at));
CREATE INDEX sightings_rejected ON sightings (case_id, state) WHERE state = 'rejected';
CREATE INDEX sightings_in_group ON sightings (grouped_under) WHERE grouped_under IS NOT NULL;
CREATE INDEX sightings_in_time ON sightings (case_id, julianday(coalesce(seen_at, stored_at)));
CREATE INDEX cases_by_expiry ON cases (expires) WHERE closed_at IS NULL;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    sighting_id INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    reviewer TEXT NOT NULL,
    verdict TEXT NOT NULL,
    note TEXT NOT NULL,
    at TEXT NOT NULL
);
CREATE INDEX decisions_of_sighting ON decisions (sighting_id);

CREATE TABLE chained_audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    case_ref TEXT,
    detail TEXT NOT NULL,  -- JSON: ids and counts, never names, notes or paths
    hash TEXT NOT NULL  -- `database.link` of the row before and this one
);
UPDATE sqlite_sequence SET name = 'chained_audit' WHERE name = 'audit';
WITH RECURSIVE chain (id, hash) AS (
    SELECT 0, ''
    UNION ALL
    SELECT audit.id, link(chain.hash, audit.id, at, actor, action, case_ref, detail)
    FROM chain JOIN audit ON audit.id = (SELECT min(id) FROM audit WHERE id > chain.id)
) INSERT INTO chained_audit SELECT audit.*, hash FROM chain JOIN audit USING (id);
DROP TABLE audit;
ALTER TABLE chained_audit RENAME TO audit;
CREATE INDEX audit_of_case ON audit (case_ref);
CREATE INDEX audit_of_actor ON audit (actor);
CREATE INDEX audit_of_action ON audit (action);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    type TEXT NOT NULL,
    case_ref TEXT,
    sighting_id INTEGER,
    detail TEXT NOT NULL  -- JSON, with nothing that closing a case would have to erase
);
CREATE INDEX events_of_case ON events (case_ref, type);
CREATE TABLE receivers (
    name TEXT PRIMARY KEY,
    delivered INTEGER NOT NULL  -- the last event that it took
);

CREATE TABLE cameras (
    name TEXT PRIMARY KEY,
    status TEXT NOT NULL,  -- JSON
    updated REAL NOT NULL,  -- Unix time, as is the next
    preview_asked REAL NOT NULL DEFAULT 0,
    preview BLOB
);

-- What unfinished searches found in each piece of footage. Erasing a photo or a case empties it.
CREATE TABLE pieces (
    key TEXT PRIMARY KEY,
    at TEXT NOT NULL,
    content BLOB NOT NULL
);

CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    folded TEXT NOT NULL UNIQUE,  -- the name as it is looked up
    role TEXT NOT NULL,
    password TEXT NOT NULL,  -- argon2
    disabled INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE keys (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    hash TEXT NOT NULL UNIQUE,  -- SHA-256 of a session's cookie, or of an API token
    account TEXT NOT NULL REFERENCES accounts,
    label TEXT,  -- NULL for a session
    made_at TEXT NOT NULL,
    expires_at TEXT
);
