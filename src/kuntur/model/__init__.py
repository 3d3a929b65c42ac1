"""The messages, records and codes that Kuntur's processes share."""
