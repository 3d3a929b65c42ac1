"""The policy of the machine's owner, and what it observes."""
