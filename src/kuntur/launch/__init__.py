"""Sets a host up, and starts and stops its daemons."""
