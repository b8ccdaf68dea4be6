"""The occlusion model: finds the covered pixels of a chip."""
