CREATE TABLE settings (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
-- Counts the changes to what is searched for, so that running cameras notice them.
INSERT INTO settings VALUES ('revision', '0');

CREATE TABLE cases (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    ref TEXT NOT NULL UNIQUE,
    name TEXT,
    born TEXT,  -- YYYY-MM-DD, or YYYY
    opened_at TEXT NOT NULL,
    expires TEXT NOT NULL,  -- the last day on which it is searched for
    closed_at TEXT
);

CREATE TABLE photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    case_id INTEGER NOT NULL REFERENCES cases ON DELETE CASCADE,
    origin TEXT NOT NULL,  -- the SHA-256 of the file that was enrolled, a slash, and the number of the face
    taken TEXT,
    added_at TEXT NOT NULL,
    png BLOB NOT NULL  -- the face in the middle, other faces blurred
);
CREATE INDEX photos_of_case ON photos (case_id);

CREATE TABLE templates (
    id INTEGER PRIMARY KEY,
    photo_id INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
    weights TEXT NOT NULL,
    embedding BLOB NOT NULL  -- little-endian float32, unit length
);
CREATE INDEX templates_of_photo ON templates (photo_id);

CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    case_id INTEGER NOT NULL REFERENCES cases ON DELETE CASCADE,
    photo_id INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
    footage TEXT,  -- the same for the same file, so that searching it again doubles nothing; NULL for cameras
    source TEXT NOT NULL,
    camera TEXT,
    place TEXT,
    seen_at TEXT,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    score REAL NOT NULL,
    chance REAL NOT NULL,
    box TEXT NOT NULL,  -- JSON
    age REAL,
    occluded REAL
);
CREATE INDEX sightings_of_case ON sightings (case_id, footage);
CREATE INDEX sightings_of_photo ON sightings (photo_id);

CREATE TABLE evidence (
    id INTEGER PRIMARY KEY,
    sighting_id INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    kind TEXT NOT NULL,  -- 'scene' or 'face'
    content BLOB NOT NULL  -- JPEG
);
CREATE INDEX evidence_of_sighting ON evidence (sighting_id);

CREATE TABLE calibrations (
    weights TEXT PRIMARY KEY,
    content BLOB NOT NULL
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    case_ref TEXT,
    detail TEXT NOT NULL  -- JSON: ids and counts, never names, notes or paths
);
CREATE INDEX audit_of_case ON audit (case_ref);
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
