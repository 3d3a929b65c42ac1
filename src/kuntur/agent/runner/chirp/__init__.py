"""The server to which a job with want_io_proxy talks. Other jobs never import it."""
