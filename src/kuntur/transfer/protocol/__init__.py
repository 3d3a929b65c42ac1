"""The protocol between a courier and its clients."""
