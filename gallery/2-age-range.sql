ALTER TABLE sightings ADD COLUMN age_low REAL;
ALTER TABLE sightings ADD COLUMN age_high REAL;
-- From this format on, evidence may also be of the kind 'restored'.
