"""The courier's side of file transfer."""
