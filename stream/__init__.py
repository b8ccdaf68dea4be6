"""From files and cameras to sightings: the stages, and the processes around them."""
