"""Age progression: AGR-GAN as published, and a variant that edits the photo."""
