"""`kuntur backup` and `kuntur restore`: one file with all that a host cannot make again."""
