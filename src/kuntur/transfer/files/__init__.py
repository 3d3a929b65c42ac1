"""Reading, listing and writing files."""
