"""One module for each family of operations of the HTTP API."""
