"""The durable store. All SQL lives here."""
