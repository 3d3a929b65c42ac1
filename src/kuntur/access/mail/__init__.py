"""Mail about jobs. The access point sends it, since no user may read the relay's password."""
