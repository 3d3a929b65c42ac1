"""The submit commands by subject: their rows of the table, and the rules that relate them."""
