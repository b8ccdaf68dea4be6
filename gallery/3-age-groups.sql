ALTER TABLE cases ADD COLUMN gender TEXT;  -- 'female' or 'male'
ALTER TABLE photos ADD COLUMN estimated_age REAL;
-- NULL for the photo's own template. An age group's has the hash of the ageing that made it in `weights`.
ALTER TABLE templates ADD COLUMN age_group INTEGER;
