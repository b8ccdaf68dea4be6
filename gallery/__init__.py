"""Cases, templates, matching, calibration, sightings and the audit log."""
