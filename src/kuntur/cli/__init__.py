"""The command-line tools. Their modules import lazily, to keep start-up fast."""
